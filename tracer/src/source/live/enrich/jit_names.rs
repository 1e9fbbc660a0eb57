//! Turns the `perf-PID.map` files in which runtimes name their generated code into records.
//!
//! A process is watched once it maps such code. Its file is read on, at most once a round, when a
//! stack of the process is about to pass, so the names come before the stacks that need them.
//! In a container it is also read at once, because it goes with the container.

use std::time::SystemTime;

use rustc_hash::FxHashMap;
use tracer_ebpf::item::{Exit, kind};

use super::map_file::MapFile;
use crate::base::ids::{Pid, Time};
use crate::format::payload;
use crate::format::perf::{Body, encode};
use crate::source::live::clock;
use crate::stack;

/// The files are looked at every round, unless that leaves less than this for each.
const NS_PER_LOOK: u64 = 4_000_000;

pub struct JitNames {
    files: FxHashMap<Pid, Watched>,
    /// When each process began to run its program, if that was seen.
    execs: FxHashMap<Pid, Time>,
    round: u64,
    began: SystemTime,
    /// The time of the latest record.
    reached: Time,
    next_look: Time,
}

struct Watched {
    file: MapFile,
    read_in_round: u64,
}

impl JitNames {
    pub fn new() -> Self {
        Self {
            files: FxHashMap::default(),
            execs: FxHashMap::default(),
            round: 1,
            began: SystemTime::now(),
            reached: Time(0),
            next_look: Time(0),
        }
    }

    pub fn next_round(&mut self) {
        self.round += 1;
        if !self.files.is_empty() && clock::now() >= self.next_look {
            for watched in self.files.values_mut() {
                watched.file.look(self.reached);
            }
            self.next_look = Time(clock::now().0 + NS_PER_LOOK * self.files.len() as u64);
        }
    }

    pub fn retain(&mut self, is_followed: impl Fn(Pid) -> bool) {
        self.files.retain(|&pid, _| is_followed(pid));
        self.execs.retain(|&pid, _| is_followed(pid));
    }

    /// The records to put in front of this one.
    pub fn before(&mut self, body: &Body<'_>, time: Time) -> Vec<u8> {
        self.reached = time;
        match body {
            Body::Mmap(mmap) if mmap.is_executable() && stack::is_generated(mmap.path) => {
                let is_new = !self.files.contains_key(&mmap.pid);
                if self.watch(mmap.pid).is_in_container() && is_new {
                    return self.records(mmap.pid, time);
                }
            }
            Body::Comm(comm) if comm.exec => {
                self.files.remove(&comm.pid);
                self.execs.insert(comm.pid, time);
            }
            Body::Fork(task) if task.pid != task.parent_pid => {
                self.forget(task.pid);
                if let Some(parent) = self.files.get(&task.parent_pid) {
                    let has_names = parent.file.has_been_read();
                    self.watch(task.pid);
                    // The child inherits them, and never hears of those that were still unread.
                    if has_names {
                        return self.records(task.parent_pid, time);
                    }
                }
            }
            Body::Sample(sample) if !self.files.is_empty() => {
                let item = payload::items(sample.raw.unwrap_or_default()).next().map(|it| it.1);
                let origin = item.map(|item| (item.owner_of_stack(), item.time()));
                let Some((pid, time)) = origin.or(sample.origin.pid.zip(sample.origin.time)) else {
                    return Vec::new();
                };
                if item.is_some_and(|it| it.header.kind == kind::EXIT && it.has(Exit::LAST_THREAD))
                {
                    self.forget(pid);
                } else if sample.regs_user.is_some()
                    || item.is_none_or(|it| it.header.kind == kind::BLOCKED)
                {
                    return self.records(pid, Time(time.0.saturating_sub(1)));
                }
            }
            _ => {}
        }
        Vec::new()
    }

    fn forget(&mut self, pid: Pid) {
        self.files.remove(&pid);
        self.execs.remove(&pid);
    }

    fn watch(&mut self, pid: Pid) -> &MapFile {
        let watched = self.files.entry(pid).or_insert_with(|| {
            let mut file = MapFile::find(pid, self.began);
            file.executed = self.execs.remove(&pid).unwrap_or_default();
            Watched { file, read_in_round: 0 }
        });
        &watched.file
    }

    fn records(&mut self, pid: Pid, time: Time) -> Vec<u8> {
        let mut records = Vec::new();
        if let Some(watched) = self.files.get_mut(&pid)
            && std::mem::replace(&mut watched.read_in_round, self.round) != self.round
        {
            let header = payload::header(payload::kind::JIT_NAMES, pid, pid.leader(), time);
            for text in watched.file.read_on(time).unwrap_or_default() {
                let payload = payload::single(&header, &text);
                let id = encode::SYNTHETIC_ID;
                records.extend(encode::raw_sample(id, pid, pid.leader(), time, &payload));
            }
        }
        records
    }
}
