//! The programs of very many threads or processes that the benchmarks trace. All are alive at once
//! and take turns, so ten times as many also run ten times as long.

use std::{
    hint::black_box,
    io,
    os::unix::process::parent_id,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};

const CALLS_PER_THREAD: u32 = 100;
/// After each turn, so that a cost for each thread and each second shows too.
const PAUSE: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Members {
    Threads,
    Processes,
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
