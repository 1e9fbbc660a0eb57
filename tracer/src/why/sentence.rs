//! A finding in plain words. Each clause stands for something that was observed.

use super::{Cause, Example, Finding};
use crate::base::human::{Nanos, printable};
use crate::syscall;
use crate::syscall::decode;
use crate::trace::{Activity, WakingTask};

/// Below this share of a finding's time, its example's evidence is said to hold "mostly".
const NEARLY_ALL: f64 = 0.9;

impl Finding {
    pub fn text(&self) -> String {
        let example = &self.example;
        let (who, total, times) = (self.who(), Nanos(self.total_ns), self.times());
        let (call, file) = (call_name(example), self.file());
        let on_file = file.as_ref().map_or(String::new(), |file| format!(" on {file}"));
        let what = match self.cause {
            Cause::Deadlock => return self.deadlock(),
            Cause::Lock => format!("waited {total} for a lock{times}"),
            Cause::FileLock => format!("waited {total} for the lock{on_file}{times}"),
            Cause::RetryLoop => {
                format!("spent {total} retrying {call}{on_file}{times}{}", attempts(example))
            }
            Cause::Reply if example.request.is_none() => {
                format!("waited {total} for data from {}{times}", self.peer())
            }
            Cause::Reply => format!("waited {total} for {} to reply{times}", self.peer()),
            Cause::Connect => format!("waited {total} to connect to {}{times}", self.peer()),
            Cause::SocketFull => {
                format!("waited {total} to send to {}, as the socket was full{times}", self.peer())
            }
            Cause::PipeFull => format!("waited {total} to write to a pipe that was full{times}"),
            Cause::PipeEmpty => format!("waited {total} to read from a pipe that was empty{times}"),
            Cause::InRequest => format!(
                "waited {total} in {call}{on_file} between reading a request and answering it{times}"
            ),
            Cause::Blocked => format!("was blocked for {total} in {call}{on_file}{times}"),
            Cause::Disk if example.call.is_none() => {
                format!("waited {total} for the disk between calls{times}")
            }
            Cause::Disk => {
                format!("spent {total} in disk wait in {call}{on_file}{times}")
            }
            Cause::InKernel => format!("spent {total} on a CPU inside {call}{on_file}{times}"),
            Cause::Computing if is_faulting(example) => {
                format!("spent {total} in page faults and computing, with no system call{times}")
            }
            Cause::Computing => format!("computed for {total} with no system call{times}"),
            Cause::Fault => format!("was blocked for {total} between calls{times}"),
            Cause::CpuWait => {
                format!("was runnable but not running for {total}, waiting for a CPU{times}")
            }
            Cause::Throttled => {
                format!("was throttled for {total}, as its cgroup was out of CPU quota{times}")
            }
            Cause::Stopped => format!("was stopped by a signal or a debugger for {total}{times}"),
            Cause::ManyCalls => {
                let (count, each) = (self.count, Nanos(self.total_ns / self.count.max(1)));
                let mostly = if self.has_other_files { "" } else { " mostly" };
                let mostly = file.map_or(String::new(), |file| format!(",{mostly} on {file}"));
                format!(
                    "spent {total} in {count} short calls of {call} ({each} on average){mostly}{}",
                    spent(example)
                )
            }
        };
        let what = if self.threads.len() > 1 {
            what.replacen("was ", "were ", usize::from(what.starts_with("was ")))
        } else {
            what
        };
        format!("{who} {what}{}.{}{}", self.still(), self.other_end(), self.blame())
    }

    fn who(&self) -> String {
        match self.threads.len() {
            0 | 1 => self.example.thread.to_string(),
            2 => format!("{} and 1 other thread", self.example.thread),
            count => format!("{} and {} other threads", self.example.thread, count - 1),
        }
    }

    fn file(&self) -> Option<String> {
        Some(among(printable(self.example.file.as_deref()?), self.has_other_files))
    }

    fn peer(&self) -> String {
        let peer = self.example.peer.as_ref();
        let name = match peer.map_or((None, None), |peer| (peer.process, peer.address)) {
            (Some(process), Some(address)) => format!("{process} at {address}"),
            (Some(process), None) => process.to_string(),
            (None, Some(address)) => address.to_string(),
            (None, None) => return self.file().unwrap_or_else(|| "its peer".to_owned()),
        };
        among(name, self.has_other_peers)
    }

    fn times(&self) -> String {
        match (self.count, self.longest_ns) {
            (count @ 2.., Some(longest))
                if !matches!(self.cause, Cause::CpuWait | Cause::Throttled) =>
            {
                format!(" ({count} times, the longest {})", Nanos(longest))
            }
            (2.., Some(longest)) => format!(" (up to {} at a time)", Nanos(longest)),
            (2.., None) => " (in many short waits)".to_owned(),
            _ => String::new(),
        }
    }

    fn still(&self) -> &'static str {
        match (self.count, self.example.before_attach, self.example.unfinished) {
            (1, true, true) => ", from before the trace to its end",
            (1, true, false) => ", from before the trace began",
            (1, false, true) if self.cause == Cause::RetryLoop => ", without success",
            (1, false, true) => ", until the trace ended",
            _ => "",
        }
    }

    fn other_end(&self) -> String {
        let process = self.example.peer.as_ref().and_then(|peer| peer.process);
        match (self.cause, process, &self.example.request) {
            (Cause::PipeFull, Some(reader), _) => format!(" {reader} reads that pipe."),
            (Cause::PipeEmpty, Some(writer), _) => format!(" {writer} writes to that pipe."),
            (Cause::Reply, _, Some(request)) => {
                let rest = if request.is_cut { "..." } else { "" };
                format!(" It had just sent \"{}\"{rest}.", request.bytes.escape_ascii())
            }
            _ => String::new(),
        }
    }

    fn blame(&self) -> String {
        let Some(culprit) = self.culprit() else { return String::new() };
        let (name, doing) = (culprit.thread, meanwhile(&culprit));
        let mostly = if self.share < NEARLY_ALL { "Most often, " } else { "" };
        let is_peer = self.example.peer.as_ref().is_some_and(|peer| peer.process == Some(name));
        let and_doing = doing.as_ref().map_or(String::new(), |doing| format!(", and {doing}"));
        match self.cause {
            Cause::CpuWait => format!(" {mostly}{name} ran instead."),
            Cause::Lock | Cause::FileLock if self.example.unfinished => {
                format!(" {name} holds it.")
            }
            Cause::Lock | Cause::FileLock => {
                let behind =
                    self.example.why.first_waker.as_ref().filter(|first| first.thread != name);
                let behind =
                    behind.map_or(String::new(), |first| format!(", waiting for {}", first.thread));
                format!(" {mostly}{name} held it{and_doing}{behind}.")
            }
            Cause::RetryLoop => format!(" {name} held the lock."),
            _ if is_peer => doing.map_or(String::new(), |doing| {
                format!(" {} {doing}.", printable(name.comm.as_bytes()))
            }),
            _ if self.example.why.first_waker.is_some() => {
                format!(" {mostly}{name} was behind the wait{and_doing}.")
            }
            _ => format!(" {mostly}{name} ended the wait{and_doing}."),
        }
    }

    fn deadlock(&self) -> String {
        let wait = |(wait, holder): (&Example, &Example)| {
            let lock = match (&wait.file, wait.futex) {
                (Some(file), _) => format!("the lock on {}", printable(file)),
                (_, Some(address)) => format!("the mutex at {address:#x}"),
                _ => "a mutex".to_owned(),
            };
            format!("{} waits for {lock}, which {} holds", wait.thread, holder.thread)
        };
        let waits: Vec<_> =
            self.cycle.iter().zip(self.cycle.iter().cycle().skip(1)).map(wait).collect();
        let shortest = self.cycle.iter().map(|wait| wait.why.times.duration()).min().unwrap_or(0);
        format!("Deadlock, for at least {}: {}.", Nanos(shortest), waits.join("; "))
    }
}

fn call_name(example: &Example) -> String {
    example.call.map_or(String::new(), |(abi, number)| syscall::name(abi, number).to_string())
}

/// The example's file or peer does not stand for all of the time.
fn among(name: String, has_others: bool) -> String {
    if has_others { name + " among others" } else { name }
}

fn attempts(example: &Example) -> String {
    let Some(retry) = example.why.retry else { return String::new() };
    let errno = decode::errno_name(retry.errno).unwrap_or("an error");
    format!(": it got {errno} and slept, {} times in a row", retry.sleeps)
}

fn spent(example: &Example) -> &'static str {
    let times = &example.why.times;
    match times.running.max(times.disk).max(times.sleeping) {
        most if most == times.disk => ", largely waiting for the disk",
        most if most == times.sleeping => ", largely blocked",
        _ => ", largely on a CPU",
    }
}

fn is_faulting(example: &Example) -> bool {
    let frames = example.why.kernel_stack().into_iter().flat_map(|stack| &stack.frames);
    frames.filter_map(|frame| frame.function.as_deref()).any(|name| name.ends_with(b"page_fault"))
}

fn meanwhile(task: &WakingTask) -> Option<String> {
    Some(match task.meanwhile.as_ref()? {
        Activity::Computing(_) => "was computing meanwhile".to_owned(),
        Activity::HeldUp => "was itself kept from running".to_owned(),
        Activity::Calling(abi, number) => {
            format!("was in {} meanwhile", syscall::name(*abi, *number))
        }
    })
}
