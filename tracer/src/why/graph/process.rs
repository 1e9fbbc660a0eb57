//! What is known of a process: what it ran, and who its children are.

use std::sync::Arc;

use super::inputs::Inputs;
use super::wait::ThreadKey;
use crate::base::human::{printable, shortened};
use crate::base::ids::{Pid, Time};
use crate::why::diagnosis::Diagnosis;

const BRIEF_THRESHOLDS: u64 = 3;
const MAX_LATEST: usize = 8;
const MAX_POOL: usize = 128;
const COMMAND_CHARS: usize = 200;
/// A child that executes a program within this long of its fork was made for that.
const EXEC_DELAY_NS: u64 = 50_000_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Command {
    /// Its arguments, joined by spaces, and fit to print.
    pub text: String,
    /// The last part of the first of them.
    pub program: Arc<str>,
    /// A server has written its state over them, which was true only as they were read.
    pub is_title: bool,
}

pub struct Process {
    pub pid: Pid,
    /// It was not asked for, and is followed because some work waited for it.
    pub is_peer: bool,
    pub born: Option<Time>,
    pub ended: Option<Time>,
    /// Its exit status, or else 0.
    pub status: u8,
    /// When it first executed a program, in the trace.
    pub first_exec: Option<Time>,
    /// How long its first thread has waited for a CPU.
    pub runqueue: u64,
    pub threads: usize,
    pub has_had_threads: bool,
    /// An event loop of it has answered a request that another thread had read.
    pub moves_tasks: bool,
    pub parent: Option<ThreadKey>,
    /// Those that are alive, oldest first.
    pub children: Vec<ThreadKey>,
    /// The last few of its threads to have been found computing.
    pub computing: Vec<ThreadKey>,
    /// And to have been in a long call, other than a wait for work.
    pub blocked: Vec<ThreadKey>,
    /// The address of a futex of CPython's GIL, with what showed that.
    pub gil: Option<(u64, Arc<Diagnosis>)>,
    /// The threads that have been seen to be of libuv's pool.
    pub libuv_pool: Vec<ThreadKey>,
    pub inputs: Inputs,
    commands: Vec<(Time, Arc<Command>)>,
}

impl Command {
    /// `arguments` each end in a NUL.
    pub fn new(arguments: &[u8]) -> Option<Self> {
        let words = arguments.split(|&byte| byte == 0).filter(|word| !word.is_empty());
        let words = Vec::from_iter(words.map(printable));
        // A server may have written a title of several words over its first argument.
        let path = words.first()?.split_whitespace().next()?;
        let program = path.rsplit('/').next()?.trim_end_matches(':').into();
        let text = shortened(words.join(" ").trim_end(), COMMAND_CHARS);
        Some(Self { text, program, is_title: path.ends_with(':') })
    }

    pub fn without_directory(&self) -> &str {
        let path = self.text.split(' ').next().unwrap_or_default();
        &self.text[path.rfind('/').map_or(0, |slash| slash + 1)..]
    }
}

fn put_first(latest: &mut Vec<ThreadKey>, thread: ThreadKey) {
    latest.retain(|&other| other != thread);
    latest.insert(0, thread);
    latest.truncate(MAX_LATEST);
}

impl Process {
    pub fn new(pid: Pid, is_peer: bool) -> Self {
        Self {
            pid,
            is_peer,
            born: None,
            ended: None,
            status: 0,
            first_exec: None,
            runqueue: 0,
            threads: 0,
            has_had_threads: false,
            moves_tasks: false,
            parent: None,
            children: Vec::new(),
            computing: Vec::new(),
            blocked: Vec::new(),
            gil: None,
            libuv_pool: Vec::new(),
            inputs: Inputs::default(),
            commands: Vec::new(),
        }
    }

    pub fn execute(&mut self, time: Time, command: Arc<Command>) {
        self.gil = None;
        if self.born.is_some_and(|born| time.since(born) < EXEC_DELAY_NS) {
            self.commands.clear();
        }
        if self.commands.last().is_none_or(|(_, last)| *last != command) {
            self.commands.push((time, command));
        }
    }

    pub fn note_computing(&mut self, thread: ThreadKey) {
        put_first(&mut self.computing, thread);
    }

    pub fn note_blocked(&mut self, thread: ThreadKey) {
        put_first(&mut self.blocked, thread);
    }

    pub fn add_to_libuv_pool(&mut self, thread: ThreadKey) {
        if self.libuv_pool.len() < MAX_POOL && !self.libuv_pool.contains(&thread) {
            self.libuv_pool.push(thread);
        }
    }

    pub fn first_command(&self) -> Option<&Arc<Command>> {
        self.commands.first().map(|(_, command)| command)
    }

    pub fn command_at(&self, time: Time) -> Option<&Arc<Command>> {
        let index = self.commands.partition_point(|(since, _)| *since <= time);
        self.commands.get(index.saturating_sub(1)).map(|(_, command)| command)
    }

    pub fn forget_before(&mut self, time: Time) {
        let old = self.commands.partition_point(|(since, _)| *since < time);
        self.commands.drain(..old.saturating_sub(1));
    }

    /// Whether it began and ended within a few thresholds, or would have on a machine with a CPU for it.
    pub fn is_brief(&self, threshold: u64) -> bool {
        let lifetime = self.ended.zip(self.born).map(|(ended, born)| ended.since(born));
        lifetime.is_some_and(|it| it.saturating_sub(self.runqueue) / BRIEF_THRESHOLDS < threshold)
    }
}
