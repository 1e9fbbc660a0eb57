//! An HTTP server that does what the path says, and the clients and peers that go with it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::{self, sleep};
use std::time::Duration;

use tracer_tests::cue;
use tracer_tests::http::Client;

use crate::incidents::{crunch, spawn};
use crate::{Workload, argument};

pub const WORKLOADS: &[Workload] = &[
    ("get", |arguments| Client::to(&arguments[0]).get(&arguments[1])),
    ("http-server", |arguments| serve_tcp(arguments, true)),
    ("leave-threads", leave_threads),
    ("many-connections", many_connections),
    ("name-server", name_server),
    ("resolve", resolve),
    ("serial-server", |arguments| serve_tcp(arguments, false)),
    ("unix-server", unix_server),
];

static UPSTREAM: OnceLock<String> = OnceLock::new();

/// `http-server [UPSTREAM]` has a thread for each connection, and `serial-server` takes them in turn.
fn serve_tcp(arguments: &[String], has_threads: bool) {
    UPSTREAM.get_or_init(|| arguments.first().cloned().unwrap_or_default());
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    println!("address {}", listener.local_addr().expect("an address"));
    for connection in listener.incoming().flatten() {
        match has_threads {
            true => spawn("handler", move || converse(connection)),
            false => converse(connection),
        }
    }
}

/// `unix-server PATH` forks for each connection, so the process that listens serves nobody.
#[expect(unsafe_code, reason = "the standard library has no fork")]
fn unix_server(arguments: &[String]) {
    let listener = UnixListener::bind(&arguments[0]).expect("a path");
    println!("address {}", arguments[0]);
    for connection in listener.incoming().flatten() {
        // SAFETY: the process has one thread.
        if unsafe { libc::fork() } == 0 {
            println!("backend {}", std::process::id());
            return converse(connection);
        }
    }
}

fn converse(connection: impl Read + Write) {
    let mut connection = BufReader::new(connection);
    loop {
        let lines = connection.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else {
            return;
        };
        handle(path);
        if connection.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").is_err()
        {
            return;
        }
    }
}

/// The first word of a path says what to do with the rest: `/locked/via/sleep/300`.
fn handle(path: &str) {
    static LOCK: Mutex<()> = Mutex::new(());
    let (word, rest) = path[1..].split_at(path[1..].find('/').unwrap_or(path.len() - 1));
    let number = || rest[1..].parse::<u64>().expect("a number");
    let upstream = || Client::to(UPSTREAM.get().expect("an upstream"));
    match word {
        "sleep" => sleep(Duration::from_millis(number())),
        "compute" => crunch(Duration::from_millis(number())),
        "via" => upstream().get(rest),
        "rows" => {
            let mut upstream = upstream();
            (0..number()).for_each(|row| upstream.get(&format!("/row/{row}")));
        }
        "row" => sleep(Duration::from_micros(500)),
        "locked" => {
            let _held = LOCK.lock().expect("the lock");
            handle(rest);
        }
        "twice" => (0..2).for_each(|_| handle(rest)),
        "worker" => hand_over(rest),
        "child" => {
            let seconds = (number() as f64 / 1000.0).to_string();
            Command::new("sleep").arg(seconds).status().expect("sleep");
        }
        _ => {}
    }
}

fn hand_over(path: &str) {
    static JOBS: OnceLock<mpsc::Sender<(String, mpsc::Sender<()>)>> = OnceLock::new();
    let jobs = JOBS.get_or_init(|| {
        let (jobs, queue) = mpsc::channel::<(String, mpsc::Sender<()>)>();
        spawn("worker", move || {
            for (path, done) in queue {
                handle(&path);
                done.send(()).expect("a handler");
            }
        });
        jobs
    });
    let (done, outcome) = mpsc::channel();
    jobs.send((path.into(), done)).expect("the worker");
    outcome.recv().expect("an outcome");
}

/// `leave-threads MS` sleeps, and exits while other threads are there.
fn leave_threads(arguments: &[String]) {
    (0..16).for_each(|_| spawn("left", thread::park));
    sleep(Duration::from_millis(argument(arguments, 0)));
}

/// `name-server MS` answers each query after that long, with no records.
fn name_server(arguments: &[String]) {
    const IS_RESPONSE: u8 = 0x80;
    let socket = UdpSocket::bind("127.0.0.1:0").expect("a port");
    println!("address {}", socket.local_addr().expect("an address"));
    let mut message = [0; 512];
    while let Ok((len, client)) = socket.recv_from(&mut message) {
        sleep(Duration::from_millis(argument(arguments, 0)));
        message[2] |= IS_RESPONSE;
        socket.send_to(&message[..len], client).expect("a reply");
    }
}

/// `resolve ADDRESS` asks that server for the address of billing.example.test.
fn resolve(arguments: &[String]) {
    const QUERY: &[u8] =
        b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x07billing\x07example\x04test\0\0\x01\0\x01";
    let socket = UdpSocket::bind("127.0.0.1:0").expect("a port");
    socket.connect(&arguments[0]).expect("the server");
    socket.send(QUERY).expect("a query");
    socket.recv(&mut [0; 512]).expect("a reply");
}

/// `many-connections COUNT`: each child process holds some of that many connections to itself, all
/// with a request that is never answered.
fn many_connections(arguments: &[String]) {
    const EACH: usize = 5000;
    let count: usize = argument(arguments, 0);
    if count > EACH {
        let share = ["many-connections", &EACH.to_string()];
        let start = || {
            let mut child = Command::new(std::env::current_exe().expect("this program"));
            child.args(share).spawn().expect("a child")
        };
        let children = Vec::from_iter((0..count / EACH).map(|_| start()));
        return children.into_iter().for_each(|mut child| _ = child.wait());
    }
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let limit = rustix::process::Rlimit { current: most, maximum: most };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).expect("descriptors");
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let ask = |_| {
        let mut client =
            TcpStream::connect(listener.local_addr().expect("an address")).expect("a connection");
        client.write_all(b"GET /held HTTP/1.1\r\n\r\n").expect("a request");
        let (mut server, _) = listener.accept().expect("a connection");
        assert!(server.read(&mut [0; 64]).expect("a request") > 0);
        (client, server)
    };
    let _held = Vec::from_iter((0..count).map(ask));
    cue::ready();
    thread::park();
}
