//! Programs that are slow, each for a reason of its own. They use glibc's locks, as C programs do.

#![expect(unsafe_code, reason = "calls the C library's threads and locks")]

use std::cell::UnsafeCell;
use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Barrier;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use libc::*;
use rustix::fs::{FlockOperation, flock};
use tracer_tests::arch::number;
use tracer_tests::cue;

use crate::{Workload, argument, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("compute", |arguments| crunch(milliseconds(argument(arguments, 0)))),
    ("contended-mutex", contended_mutex),
    ("deadlock", deadlock),
    ("event-loop", event_loop),
    ("hold-lock", hold_lock),
    ("idle-pool", idle_pool),
    ("poll-lock", poll_lock),
    ("slow-consumer", slow_consumer),
    ("slow-upstream", slow_upstream),
    ("ticker", ticker),
];

const STALL: Duration = milliseconds(200);

const fn milliseconds(count: u64) -> Duration {
    Duration::from_millis(count)
}

struct Shared<T>(UnsafeCell<T>);

// SAFETY: it holds only the C library's locks, which are made to be shared.
unsafe impl<T> Sync for Shared<T> {}

type Mutex = Shared<pthread_mutex_t>;

impl Mutex {
    const fn new() -> Self {
        Self(UnsafeCell::new(PTHREAD_MUTEX_INITIALIZER))
    }

    #[inline(always)]
    fn with(&'static self, work: impl FnOnce()) {
        // SAFETY: the mutex is initialised, and never moves.
        assert_eq!(unsafe { pthread_mutex_lock(self.0.get()) }, 0);
        work();
        // SAFETY: this thread holds it.
        assert_eq!(unsafe { pthread_mutex_unlock(self.0.get()) }, 0);
    }
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.into()).spawn(work).expect("a thread");
}

/// Computes without a call, and nearly all of the time in this very function.
#[inline(never)]
pub fn crunch(duration: Duration) {
    let (start, mut state) = (Instant::now(), 1u64);
    while start.elapsed() < duration {
        let mut round = 0;
        while round < 100_000 {
            (state, round) = (state ^ state << 13 ^ state >> 7 ^ round, round + 1);
        }
        black_box(state);
    }
}

/// Threads that wait for work which never comes, half of them with a timeout.
fn start_pool() {
    static QUEUE: Mutex = Mutex::new();
    static WORK: Shared<pthread_cond_t> = Shared(UnsafeCell::new(PTHREAD_COND_INITIALIZER));
    let wait = |has_timeout: bool| loop {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
        let nanoseconds = now.tv_nsec + 50_000_000;
        let until = timespec {
            tv_sec: now.tv_sec + nanoseconds / 1_000_000_000,
            tv_nsec: nanoseconds % 1_000_000_000,
        };
        // SAFETY: both are initialised and never move, and this thread holds the mutex.
        QUEUE.with(|| unsafe {
            if has_timeout {
                pthread_cond_timedwait(WORK.0.get(), QUEUE.0.get(), &until);
            } else {
                pthread_cond_wait(WORK.0.get(), QUEUE.0.get());
            }
        });
    };
    (0..8).for_each(|index| spawn("pool", move || wait(index % 2 == 0)));
}

fn idle_pool(_: &[String]) {
    start_pool();
    cue::ready();
    cue::wait();
}

static INDEX: Mutex = Mutex::new();

#[inline(never)]
fn rebuild_index() {
    INDEX.with(|| crunch(STALL));
}

#[inline(never)]
fn look_up() {
    INDEX.with(|| ());
}

/// One thread computes with the mutex held, and three others want it.
fn contended_mutex(arguments: &[String]) {
    let repeat = |work: fn(), pause| loop {
        work();
        sleep(milliseconds(pause));
    };
    spawn("indexer", move || repeat(rebuild_index, 30));
    (0..3).for_each(|_| spawn("worker", move || repeat(look_up, 3)));
    idle_pool(arguments);
}

/// `deadlock FILE`: two threads that each hold what the other wants, and one that wants the file.
fn deadlock(arguments: &[String]) {
    static ACCOUNTS: [Mutex; 2] = [Mutex::new(), Mutex::new()];
    static BOTH_HOLD_ONE: Barrier = Barrier::new(2);
    #[inline(never)]
    fn transfer(from: usize) {
        ACCOUNTS[from].with(|| {
            BOTH_HOLD_ONE.wait();
            println!("holding {from}");
            ACCOUNTS[1 - from].with(|| ());
        });
    }
    spawn("debit", || transfer(0));
    spawn("credit", || transfer(1));
    cue::ready();
    flock(File::create(&arguments[0]).expect("the file"), FlockOperation::LockExclusive)
        .expect("flock");
}

/// `hold-lock FILE`: holds the file's lock until it is released.
fn hold_lock(arguments: &[String]) {
    let file = File::create(&arguments[0]).expect("the file");
    flock(&file, FlockOperation::LockExclusive).expect("flock");
    cue::ready();
    cue::wait();
}

/// `poll-lock FILE`: tries for the file's lock until it has it, and says so after 100 tries. It
/// sleeps in a `poll` of an empty array.
fn poll_lock(arguments: &[String]) {
    let (file, mut tries) = (File::create(&arguments[0]).expect("the file"), 0);
    while flock(&file, FlockOperation::NonBlockingLockExclusive).is_err() {
        // SAFETY: of an array with no elements, nothing is read.
        unsafe { poll(std::ptr::dangling_mut(), 0, 5) };
        tries += 1;
        if tries == 100 {
            println!("still trying");
        }
    }
}

#[inline(never)]
fn on_timer() {
    crunch(STALL);
    black_box(());
}

/// Waits for events that never come, and now and then computes.
fn event_loop(_: &[String]) {
    let (set, mut event) = (syscall!(SYS_epoll_create1, 0), [0u64; 2]);
    for turn in 1..=20 {
        syscall!(number::EPOLL_WAIT, set, event.as_mut_ptr(), 1, 50);
        if turn % 5 == 0 {
            on_timer();
        }
    }
}

/// Takes a pipe's worth of its input at a time, six times.
fn slow_consumer(_: &[String]) {
    for _ in 0..6 {
        std::io::stdin().read_exact(&mut [0; 64 << 10]).expect("input");
        sleep(STALL);
    }
}

/// Prints its port, and answers each connection's line. It is slow if the line says so.
fn slow_upstream(_: &[String]) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    println!("port {}", listener.local_addr().expect("an address").port());
    for mut connection in listener.incoming().flatten() {
        let mut request = String::new();
        BufReader::new(&connection).read_line(&mut request).expect("a request");
        sleep(milliseconds(if request.contains("report") { 300 } else { 1 }));
        connection.write_all(b"done\n").expect("a reply");
    }
}

/// Sleeps and works by turns, a little of each.
fn ticker(_: &[String]) {
    cue::ready();
    loop {
        sleep(milliseconds(1));
        crunch(milliseconds(1));
    }
}
