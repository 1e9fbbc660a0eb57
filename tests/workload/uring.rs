//! Workloads that do their work inside an io_uring.

#![expect(unsafe_code, reason = "the kernel is given pointers, all to memory that is never freed")]

use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{BufRingEntry, CancelBuilder, DestinationSlot, Fd, Fixed, Timespec};
use io_uring::{IoUring, cqueue, opcode};

use crate::{Workload, argument};

pub const WORKLOADS: &[Workload] = &[
    ("uring-files", |arguments| files(IoUring::new(8).expect("a ring"), &arguments[0])),
    ("uring-nops", nops),
    ("uring-pauses", pauses),
    ("uring-pipe", pipe),
    ("uring-polled", |arguments| {
        files(IoUring::builder().setup_sqpoll(1000).build(8).expect("a ring"), &arguments[0])
    }),
    ("uring-retries", retries),
    ("uring-server", server),
    ("uring-stats", stats),
    ("uring-twins", twins),
];

fn leak<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

fn push(ring: &mut IoUring, entry: &Entry) {
    // SAFETY: see above.
    unsafe { ring.submission().push(entry) }.expect("room in the queue");
}

/// Submits the entries, and gives the result of the last of so many completions.
#[inline(never)]
fn submit_and_reap(ring: &mut IoUring, entries: &[Entry], completions: usize) -> i32 {
    // SAFETY: see above. They are pushed at once, or a kernel that polls could break a link.
    unsafe { ring.submission().push_multiple(entries) }.expect("room in the queue");
    ring.submit_and_wait(completions).expect("io_uring_enter");
    std::hint::black_box(ring.completion().last().map_or(0, |completion| completion.result()))
}

/// `uring-files FOLDER`, and `uring-polled FOLDER` with `SQPOLL`: makes the file `f` there, in many ways.
fn files(mut ring: IoUring, folder: &str) {
    let path = |name| CString::new(format!("{folder}/{name}")).expect("a path").into_raw();
    let open = |name, flags| opcode::OpenAt::new(Fd(libc::AT_FDCWD), path(name)).flags(flags);
    let (text, room) = (b"through the ring", leak([0u8; 100]).cast::<u8>());
    ring.submitter().register_files_sparse(4).expect("a table of files");
    let mut run = |entries: &[Entry], count| submit_and_reap(&mut ring, entries, count);

    let file = Fd(run(&[open("f", libc::O_RDWR | libc::O_CREAT).mode(0o600).build()], 1));
    let write = opcode::Write::new(file, text.as_ptr(), text.len() as u32).build();
    let sync = opcode::Fsync::new(file).build().user_data(2);
    run(&[write.clone().flags(Flags::IO_LINK).user_data(1), sync], 2);
    run(&[opcode::Read::new(file, room, 100).offset(8).build().flags(Flags::ASYNC)], 1);
    let list =
        leak([3, 50].map(|len| libc::iovec { iov_base: leak([0u8; 50]).cast(), iov_len: len }));
    run(&[opcode::Readv::new(file, list.cast(), 2).build()], 1);
    let long = libc::iovec { iov_base: leak([b'x'; 30]).cast(), iov_len: 30 };
    run(&[opcode::Writev::new(file, leak([long; 20]).cast(), 20).offset(100).build()], 1);

    let slot = DestinationSlot::try_from_slot_target(3).ok();
    let direct = open("f", libc::O_RDONLY).file_index(slot).build().flags(Flags::IO_LINK);
    run(&[direct, opcode::Read::new(Fixed(3), room, 7).build()], 2);

    run(&[open("missing", libc::O_RDONLY).build()], 1);
    run(&[opcode::Fsync::new(file).build().personality(77).user_data(3)], 1);
    let unseen = write.flags(Flags::SKIP_SUCCESS | Flags::IO_LINK);
    run(&[unseen, opcode::Close::new(file).build()], 1);
}

/// `uring-nops BATCHES`: of 32 operations each.
fn nops(arguments: &[String]) {
    let (mut ring, batch) =
        (IoUring::new(32).expect("a ring"), vec![opcode::Nop::new().build(); 32]);
    (0..argument(arguments, 0)).for_each(|_: u32| _ = submit_and_reap(&mut ring, &batch, 32));
}

/// `uring-stats COUNT`: one after another, each awaited on an epoll set as an event loop does.
fn stats(arguments: &[String]) {
    let mut ring = IoUring::builder().setup_sqpoll(1000).build(2).expect("a ring");
    let event = leak(libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 });
    // SAFETY: see above.
    let set = unsafe { libc::epoll_create1(0) };
    // SAFETY: see above.
    assert_eq!(unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, ring.as_raw_fd(), event) }, 0);
    let stat = opcode::Statx::new(Fd(libc::AT_FDCWD), c"/".as_ptr(), leak([0u64; 32]).cast());
    let stat = stat.build();
    for _ in 0..argument::<u32>(arguments, 0) {
        push(&mut ring, &stat);
        ring.submit().expect("io_uring_enter");
        while ring.completion().next().is_none() {
            // SAFETY: see above.
            unsafe { libc::epoll_wait(set, event, 1, -1) };
        }
    }
}

/// A read of what a child writes after so long.
#[expect(
    clippy::zombie_processes,
    reason = "a wait for the child would be what it waited for last"
)]
fn read_from_child(seconds: f64) -> Entry {
    let (reader, writer) = std::io::pipe().expect("a pipe");
    let script = format!("sleep {seconds}; printf done");
    Command::new("sh").args(["-c", &script]).stdout(writer).spawn().expect("a shell");
    opcode::Read::new(Fd(reader.into_raw_fd()), leak([0u8; 4]).cast(), 4).build()
}

/// `uring-pipe SECONDS`: makes such a read, and then submits a quick operation.
fn pipe(arguments: &[String]) {
    let mut ring = IoUring::new(2).expect("a ring");
    submit_and_reap(&mut ring, &[read_from_child(argument(arguments, 0))], 1);
    submit_and_reap(&mut ring, &[opcode::Nop::new().build()], 1);
}

fn pause(ring: &mut IoUring, milliseconds: u64) {
    let length = leak(Timespec::from(Duration::from_millis(milliseconds)));
    submit_and_reap(ring, &[opcode::Timeout::new(length).build()], 1);
}

/// `uring-pauses COUNT MILLISECONDS`
fn pauses(arguments: &[String]) {
    let mut ring = IoUring::new(2).expect("a ring");
    (0..argument(arguments, 0)).for_each(|_: u32| pause(&mut ring, argument(arguments, 1)));
}

/// `uring-retries COUNT MILLISECONDS`: connects to a port of its own that does not listen, with a pause
/// after each attempt.
fn retries(arguments: &[String]) {
    let mut ring = IoUring::new(2).expect("a ring");
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let holder = TcpStream::connect(listener.local_addr().expect("an address")).expect("a socket");
    let port = holder.local_addr().expect("an address").port();
    println!("address 127.0.0.1:{port}");
    let address = leak(libc::sockaddr_in {
        sin_family: libc::AF_INET as _,
        sin_port: port.to_be(),
        sin_addr: libc::in_addr { s_addr: libc::INADDR_LOOPBACK.to_be() },
        sin_zero: [0; _],
    });
    for _ in 0..argument::<u32>(arguments, 0) {
        let socket = opcode::Socket::new(libc::AF_INET, libc::SOCK_STREAM, 0).build();
        let socket = Fd(submit_and_reap(&mut ring, &[socket], 1));
        let connect =
            opcode::Connect::new(socket, address.cast(), size_of::<libc::sockaddr_in>() as u32);
        assert_eq!(submit_and_reap(&mut ring, &[connect.build()], 1), -libc::ECONNREFUSED);
        submit_and_reap(&mut ring, &[opcode::Close::new(socket).build()], 1);
        pause(&mut ring, argument(arguments, 1));
    }
}

/// `uring-twins`: three multishots with one `user_data` each poll a pipe. The first pipe is written to, and
/// again each time that one of the others is gone.
fn twins(_: &[String]) {
    let mut ring = IoUring::new(8).expect("a ring");
    let pipes = [(); 3].map(|()| std::io::pipe().expect("a pipe"));
    let files = pipes.each_ref().map(|(reader, _)| Fd(reader.as_raw_fd()));
    let poll = |file| opcode::PollAdd::new(file, libc::POLLIN as u32).multi(true).build();
    submit_and_reap(&mut ring, &files.map(poll), 0);
    for cancelled in [None, Some(files[1]), Some(files[2])] {
        if let Some(file) = cancelled {
            let cancel = opcode::AsyncCancel2::new(CancelBuilder::fd(file));
            submit_and_reap(&mut ring, &[cancel.build().user_data(1)], 2);
        }
        (&pipes[0].1).write_all(b"x").expect("a write");
        submit_and_reap(&mut ring, &[], 1);
    }
}

const BUFFERS: u16 = 16;
const BUFFER_BYTES: usize = 512;
const GROUP: u16 = 70;

#[repr(C, align(65536))]
struct Provided {
    entries: [BufRingEntry; BUFFERS as usize],
    buffers: [[u8; BUFFER_BYTES]; BUFFERS as usize],
    tail: u16,
}

impl Provided {
    fn register(ring: &IoUring) -> &'static mut Self {
        // SAFETY: zeros are valid for all its fields.
        let provided = Box::leak(unsafe { Box::<Self>::new_zeroed().assume_init() });
        let address = provided.entries.as_ptr() as u64;
        // SAFETY: see above.
        unsafe { ring.submitter().register_buf_ring_with_flags(address, BUFFERS, GROUP, 0) }
            .expect("a ring of buffers");
        (0..BUFFERS).for_each(|id| provided.give(id));
        provided
    }

    fn give(&mut self, id: u16) {
        let entry = &mut self.entries[usize::from(self.tail % BUFFERS)];
        entry.set_addr(self.buffers[usize::from(id)].as_ptr() as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the ring's tail lies in its first entry.
        let shared =
            unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries.as_ptr()).cast_mut()) };
        shared.store(self.tail, Ordering::Release);
    }
}

/// The upper half of `user_data`. The lower is the connection.
const ACCEPTED: u64 = 1 << 32;
const RECEIVED: u64 = 2 << 32;
const READY: u64 = 3 << 32;

/// `uring-server`: an HTTP server of one thread, with multishots, provided buffers and registered sockets.
/// It answers `/timer/MILLISECONDS` after that long, `/child/MILLISECONDS` once a child has slept that
/// long, `/log` once it has written to the FIFO that may be its
/// argument, and anything else at once.
fn server(arguments: &[String]) {
    let log = arguments.first().map(|it| File::options().write(true).open(it).expect("a FIFO"));
    const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    let mut ring = IoUring::new(64).expect("a ring");
    let (listener, provided) =
        (TcpListener::bind("127.0.0.1:0").expect("a port"), Provided::register(&ring));
    ring.submitter().register_files_sparse(64).expect("a table of files");
    let accept = opcode::AcceptMulti::new(Fd(listener.as_raw_fd())).allocate_file_index(true);
    push(&mut ring, &accept.build().user_data(ACCEPTED));
    ring.submit().expect("io_uring_enter");
    println!("address {}", listener.local_addr().expect("an address"));
    loop {
        ring.submit_and_wait(1).expect("io_uring_enter");
        for done in Vec::from_iter(ring.completion()) {
            let (result, connection) = (done.result(), done.user_data() as u32);
            let reply =
                opcode::Send::new(Fixed(connection), REPLY.as_ptr(), REPLY.len() as u32).build();
            let next = match (
                done.user_data() & !u64::from(u32::MAX),
                cqueue::buffer_select(done.flags()),
            ) {
                (ACCEPTED, _) => {
                    let receive = opcode::RecvMulti::new(Fixed(result as u32), GROUP);
                    receive.build().user_data(RECEIVED | result as u64)
                }
                (RECEIVED, Some(id)) => {
                    let head =
                        String::from_utf8_lossy(&provided.buffers[usize::from(id)]).into_owned();
                    provided.give(id);
                    let words = Vec::from_iter(head.split([' ', '/']).skip(2).take(2));
                    let duration = Duration::from_millis(words[1].parse().unwrap_or(0));
                    if words[0] == "timer" {
                        let timer = opcode::Timeout::new(leak(Timespec::from(duration)));
                        timer.build().user_data(READY | u64::from(connection))
                    } else if words[0] == "child" {
                        read_from_child(duration.as_secs_f64())
                            .user_data(READY | u64::from(connection))
                    } else if let Some(log) = log.as_ref().filter(|_| words[0] == "log") {
                        static PAGE: [u8; 4096] = [b'x'; _];
                        let write = opcode::Write::new(
                            Fd(log.as_raw_fd()),
                            PAGE.as_ptr(),
                            PAGE.len() as u32,
                        );
                        write.build().user_data(READY | u64::from(connection))
                    } else {
                        reply
                    }
                }
                (RECEIVED, None) => opcode::Close::new(Fixed(connection)).build(),
                (READY, _) => reply,
                _ => continue,
            };
            push(&mut ring, &next);
        }
    }
}
