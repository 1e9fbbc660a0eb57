//! Workloads of very many threads, processes or calls.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Barrier;
use std::{io, thread};

use libc::{SYS_epoll_create1, SYS_epoll_pwait, epoll_event};
use tracer_tests::case::place;
use tracer_tests::{case, cue};

use crate::{Workload, argument, run, syscall};

pub const WORKLOADS: &[Workload] = &[
    ("at-each-cue", at_each_cue),
    ("crowd", crowd),
    ("steady", steady),
    ("storm", storm),
    ("unknown-calls", unknown_calls),
    ("write-noise", write_noise),
];

/// A storm has no more children at a time.
const CHILDREN: usize = 8;

/// `at-each-cue WORKLOAD…`: gets ready, and runs the workload at each cue until its input is closed.
/// It says `done N` after each.
fn at_each_cue(arguments: &[String]) {
    cue::ready();
    for round in (1..).take_while(|_| rustix::io::read(io::stdin(), &mut [0u8]) == Ok(1)) {
        run(arguments);
        println!("done {round}");
    }
}

/// `crowd COUNT WORKLOAD…`: gets ready with so many more threads, all blocked. At the cue each runs
/// the workload.
fn crowd(arguments: &[String]) {
    let count = argument::<usize>(arguments, 0);
    let barrier = Barrier::new(count + 1);
    thread::scope(|scope| {
        for _ in 0..count {
            let spawned = thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, || {
                (0..2).for_each(|_| _ = barrier.wait());
                run(&arguments[1..]);
            });
            // A panic would wait for the others.
            if let Err(error) = spawned {
                eprintln!("cannot start {count} threads: {error}");
                std::process::exit(1);
            }
        }
        barrier.wait();
        cue::ready();
        cue::wait();
        barrier.wait();
    });
}

/// `steady FILE`: until the file exists, makes calls that would show a disturbance, and checks them.
/// A stop or a signal would interrupt the wait.
fn steady(arguments: &[String]) {
    let (reader, writer) = rustix::pipe::pipe().expect("pipe");
    let (epoll, event) = (syscall!(SYS_epoll_create1, 0), place(epoll_event { events: 0, u64: 0 }));
    let mut rounds = 0u64;
    while !std::path::Path::new(&arguments[0]).exists() {
        assert_eq!(syscall!(SYS_epoll_pwait, epoll, event, 1, 5, 0, 0), 0, "a wait was disturbed");
        let mut bytes = [0; 8];
        assert_eq!(rustix::io::write(&writer, &rounds.to_ne_bytes()), Ok(8));
        assert_eq!((rustix::io::read(&reader, &mut bytes), bytes), (Ok(8), rounds.to_ne_bytes()));
        rounds += 1;
    }
    println!("{rounds} rounds");
}

/// `storm COUNT WORKLOAD…`: runs the workload in so many children, a few at a time.
fn storm(arguments: &[String]) {
    let mut children = VecDeque::new();
    let reap = |child| assert_eq!(case::wait_for(child), 0, "a child failed");
    for _ in 0..argument::<u32>(arguments, 0) {
        children.push_back(case::start_child(|| run(&arguments[1..])));
        children.drain(..children.len().saturating_sub(CHILDREN - 1)).for_each(reap);
    }
    children.into_iter().for_each(reap);
}

/// `unknown-calls COUNT`: makes so many different calls that do not exist.
fn unknown_calls(arguments: &[String]) {
    (0..argument::<u32>(arguments, 0)).for_each(|index| _ = syscall!(2000 + index));
}

/// `write-noise COUNT`: a `pwrite64` of 4 KiB of random bytes to `/dev/null`, so many times.
fn write_noise(arguments: &[String]) {
    use std::io::Read;
    use std::os::unix::fs::FileExt;
    let mut random = File::open("/dev/urandom").expect("open");
    let null = File::create("/dev/null").expect("open");
    let mut block = [0; 4096];
    for _ in 0..argument::<u64>(arguments, 0) {
        random.read_exact(&mut block).expect("read");
        null.write_all_at(&block, 0).expect("pwrite");
    }
}
