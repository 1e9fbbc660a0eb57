//! The programs of very many threads, processes, connections or requests that the benchmarks trace. The
//! first three are all alive at once and take turns, so ten times as many also run ten times as long.

use std::{
    hint::black_box,
    io::{self, Read, Write},
    os::unix::{
        net::{UnixListener, UnixStream},
        process::parent_id,
    },
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const CALLS_PER_THREAD: u32 = 100;
const REQUESTS_PER_CONNECTION: usize = 10;
/// After each turn, so that a cost for each thread and each second shows too.
const PAUSE: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Members {
    Threads,
    Processes,
    Connections,
    Requests,
}

#[derive(clap::Args)]
pub struct Options {
    members: Members,
    count: usize,
}

pub fn main(Options { members, count }: Options) -> Result<()> {
    match members {
        Members::Threads => threads(count),
        Members::Processes => processes(count),
        Members::Connections => requests(count, count * REQUESTS_PER_CONNECTION),
        Members::Requests => requests(1, count),
    }
}

fn threads(count: usize) -> Result<()> {
    let mut threads = Vec::new();
    for _ in 0..count {
        let (turn, turns) = mpsc::channel();
        let work = move || {
            for () in turns {
                (0..CALLS_PER_THREAD).for_each(|_| _ = black_box(parent_id()));
            }
        };
        threads.push((turn, thread::Builder::new().stack_size(64 << 10).spawn(work)?));
    }
    for (turn, _) in &threads {
        turn.send(())?;
        thread::sleep(PAUSE);
    }
    for (turn, thread) in threads {
        drop(turn);
        ensure!(thread.join().is_ok(), "a thread panicked");
    }
    Ok(())
}

/// The process is its own client.
fn requests(connections: usize, requests: usize) -> Result<()> {
    const SOCKET: &str = "crowd.sock";
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let listener = UnixListener::bind(SOCKET)?;
    let connect = |_| Ok((UnixStream::connect(SOCKET)?, listener.accept()?.0));
    let ends = (0..connections).map(connect).collect::<io::Result<Vec<_>>>()?;
    let pass = |mut from: &UnixStream, mut to: &UnixStream, message: &str| {
        from.write_all(message.as_bytes())?;
        to.read_exact(&mut vec![0; message.len()])
    };
    for (number, (client, server)) in ends.iter().cycle().take(requests).enumerate() {
        pass(client, server, &format!("GET /orders/{number} HTTP/1.1\r\nHost: shop\r\n\r\n"))?;
        pass(server, client, "HTTP/1.1 204 No Content\r\n\r\n")?;
    }
    Ok(())
}

fn processes(count: usize) -> Result<()> {
    // They end with this process, whatever becomes of it.
    let (input, _held) = io::pipe()?;
    let start = |_| Command::new("cat").stdin(input.try_clone()?).stdout(Stdio::null()).spawn();
    for mut child in (0..count).map(start).collect::<io::Result<Vec<_>>>()? {
        child.kill()?;
        child.wait()?;
        thread::sleep(PAUSE);
    }
    Ok(())
}
