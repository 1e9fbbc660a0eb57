//! One hop in plain words: who it was, what it did and where.

use crate::base::human::{abridged, printable, shortened};
use crate::syscall;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::{KnownCause, Row};
use crate::why::example::Example;
use crate::why::exchanges::Request;
use crate::why::runtimes::{databases, place, user_code};
use crate::why::walk::{Failure, Hop};

/// This many like round trips for one request are a finding of their own kind.
pub const MANY_TRIPS: u64 = 10;

const COMMAND_CHARS: usize = 60;

/// What a hop's thread did, to follow its name.
pub fn doing(hop: &Hop, next: Option<&Hop>) -> String {
    let (call, example) = (call_name(hop), hop.to_example());
    let file = example.file.as_deref().filter(|it| !it.starts_with(b"anon_inode:")).map(printable);
    let on_file = file.map_or(String::new(), |file| format!(" on {file}"));
    let peer = peer_name(hop, &example);
    match (hop.cause(), hop.label) {
        (Cause::Pause | Cause::Import, _) => format!("was {}", known(hop).title),
        (Cause::Blocked | Cause::Sleep | Cause::SetAside | Cause::Lock, _)
            if let Some(what) = hop.awaited() =>
        {
            format!("waited for {what}")
        }
        _ if hop.waits_through_runtime() => format!("waited for {}", known(hop).awaited),
        (Cause::Computing, _) if hop.diagnosis.is_some() => "lost time between calls".into(),
        (Cause::Computing, _) => "was computing".into(),
        (Cause::InKernel, _) => format!("was on a CPU inside {call}{on_file}"),
        (Cause::Sleep, Label::Idle(Idle::Sleep)) => format!("slept in {call}{}", after(&example)),
        (Cause::Sleep, _) => format!("waited for a timer in {call}{}", timed_out(&example)),
        (Cause::Reply, _) if hop.trips >= MANY_TRIPS => {
            // Those before the peer was traced, and those that it did not sleep for, are not counted.
            format!("made at least {} round trips of {}", hop.trips, awaited(hop, &peer))
        }
        (Cause::Reply, _) => format!("waited for {}", awaited(hop, &peer)),
        (Cause::Connect, _) => format!("waited to connect to {peer}"),
        (Cause::SocketFull, _) => format!("waited to send to {peer}"),
        (Cause::Lock | Cause::Deadlock, _) => "waited for a lock".into(),
        (Cause::FileLock, _) => format!("waited for the lock{on_file}"),
        (Cause::RetryLoop, _) => {
            format!("kept retrying {call}{}", to_peer(&example).unwrap_or(on_file))
        }
        (Cause::PipeFull, _) => "waited to write to a full pipe".into(),
        (Cause::PipeEmpty, _) => "waited to read from an empty pipe".into(),
        (Cause::Disk, _) if hop.call.is_none() => "waited for the disk".into(),
        (Cause::Disk, _) => format!("was in disk wait in {call}{on_file}"),
        (Cause::Fault, _) => "was blocked between calls".into(),
        (Cause::CpuWait, _) => "waited for a CPU".into(),
        (Cause::Throttled, _) => "was out of CPU quota".into(),
        (Cause::Network, _) => "was held up on the network".into(),
        (Cause::Stopped, _) => "was stopped".into(),
        (Cause::SetAside, _) => "had set it aside, and sent no request for it".into(),
        (_, Label::Idle(Idle::NextRequest))
            if example.stack.as_ref().is_some_and(|it| databases::is_replicating(&it.frames)) =>
        {
            format!("waited for its standby at {peer}")
        }
        (_, Label::Idle(Idle::NextRequest)) => {
            let after = after(&example);
            let address = example.peer.and_then(|peer| peer.address);
            let at = address.map_or(String::new(), |address| format!(" at {address}"));
            format!("sat idle{after}, waiting for its own client{at}")
        }
        (_, Label::Idle(Idle::Upload)) => {
            format!("waited for its client at {peer} to send the rest")
        }
        (_, Label::Idle(Idle::Child)) => "waited for a child".into(),
        _ => match next {
            Some(next) if !hop.waits_through_kernel() => {
                format!("waited for {}", another(hop, next))
            }
            _ => format!("waited in {call}{on_file}"),
        },
    }
}

/// The address of the other end, to follow a call's name.
pub fn to_peer(example: &Example) -> Option<String> {
    let peer = example.peer.as_ref().filter(|peer| peer.address.is_some())?;
    Some(format!(" to {}", peer.place()?))
}

pub fn diagnosed(hop: &Hop) -> String {
    let text = hop.diagnosis.as_ref().map(|diagnosis| diagnosis.text()).filter(|it| !it.is_empty());
    text.into_iter()
        .chain(hop.after_failure.as_ref().map(failure))
        .map(|it| format!(" {it}"))
        .collect()
}

fn failure(failure: &Failure) -> String {
    match failure {
        Failure::Request(request) => {
            let at = request.route.server.as_ref().map_or(String::new(), |it| format!(" at {it}"));
            let status = request.failure.unwrap_or_default();
            format!("Just before, {}{at} had failed with {status}.", request.name)
        }
        Failure::Command(command, status) => {
            let command = abridged(command.without_directory(), COMMAND_CHARS);
            format!("Just before, `{command}` had exited with {status}.")
        }
    }
}

/// A hop that is a runtime's doing always has a diagnosis.
pub fn known(hop: &Hop) -> &'static Row {
    hop.known_cause().unwrap_or(KnownCause::StopTheWorld).row()
}

/// Where in the user's own code it was, as a clause to end a sentence with.
pub fn in_user_code(hop: &Hop) -> String {
    let stack = hop.to_example().stack;
    let frame = stack.as_ref().and_then(|stack| user_code(&stack.frames));
    frame.map_or(String::new(), |frame| format!(", in {}", place(frame)))
}

pub fn percent(part: u64, whole: u64) -> u64 {
    (u128::from(part) * 100 / u128::from(whole.max(1))).min(100) as u64
}

/// What a wait that ran out had been for, to follow its call's name.
pub fn timed_out(example: &Example) -> String {
    match (&example.amid, &example.file) {
        (Some(request), _) => {
            let to = request.route.server.as_ref().map_or(String::new(), |it| format!(" to {it}"));
            format!(", before it sent the rest of {}{to}", request.name)
        }
        (_, Some(file)) if example.socket.is_some() || example.is_pipe => {
            format!(", as nothing came on {}", printable(file))
        }
        _ => String::new(),
    }
}

pub fn after(example: &Example) -> String {
    if example.amid.is_some() {
        return timed_out(example);
    }
    let at = example.after_at.as_ref().map_or(String::new(), |server| format!(" at {server}"));
    example.after.as_ref().map_or(String::new(), |name| format!(" after {name}{at}"))
}

pub fn another(hop: &Hop, next: &Hop) -> &'static str {
    match next.cause() {
        _ if next.thread.pid != hop.thread.pid => "another process",
        Cause::Pause => known(next).awaited,
        _ => "another thread",
    }
}

pub fn by_command(hop: &Hop) -> String {
    match hop.command.as_ref().filter(|command| !command.is_title) {
        Some(command) => {
            format!(
                "`{}` (pid {})",
                abridged(command.without_directory(), COMMAND_CHARS),
                hop.thread.pid
            )
        }
        None => hop.thread.to_string(),
    }
}

/// The hop's program, with its command where that says more.
pub fn runs_of(hop: &Hop) -> String {
    let (program, command) = (hop.program(), hop.command.as_ref().filter(|it| !it.is_title));
    match command.map(|it| it.without_directory()).filter(|it| **it != *program) {
        Some(command) => format!("{program}, such as `{}`", abridged(command, COMMAND_CHARS)),
        None => program.to_string(),
    }
}

/// The kernel names a process after the script that it executes, and not after the interpreter.
pub fn script_or_program(hop: &Hop) -> String {
    let name = printable(hop.thread.comm.as_bytes());
    let is_script = |path: &str| path.rsplit('/').next().is_some_and(|it| it.starts_with(&name));
    let arguments = hop.command.iter().flat_map(|it| it.text.split(' ').skip(1).take(2));
    let is_own_name = name.is_empty() || hop.program().starts_with(&name);
    match arguments.filter(|_| !is_own_name).find(|path| is_script(path)) {
        Some(script) => shortened(script, COMMAND_CHARS),
        None => hop.program().to_string(),
    }
}

pub fn awaited(hop: &Hop, peer: &str) -> String {
    match &hop.request {
        Some(_) if hop.known_cause() == Some(KnownCause::DnsSearch) => format!("DNS at {peer}"),
        Some(request) if request.is_named => format!("{} at {peer}", request.name),
        Some(request) => format!("a reply ({})", request.name),
        None if let Some(name) = asked_to_wait(hop) => format!("a message after {name} at {peer}"),
        None if hop.example.as_ref().is_some_and(|it| it.request.is_some()) => {
            format!("{peer} to reply")
        }
        None => format!("data from {peer}"),
    }
}

/// How the hop's request ended, if badly, as a clause. It stands for `count` of them.
pub fn outcome(hop: &Hop, count: u64) -> String {
    match hop.request.as_deref() {
        Some(&Request { failure: Some(status), .. }) if count == 1 => {
            format!(", which failed with {status}")
        }
        Some(&Request { failure: Some(status), .. }) => {
            format!(", which failed with {status} at least once")
        }
        Some(Request { answered_by: None, is_cut: false, .. }) => ", which got no reply".into(),
        _ => String::new(),
    }
}

pub fn asked_to_wait(hop: &Hop) -> Option<&str> {
    hop.example.as_ref()?.asked_to_wait.as_deref()
}

pub fn peer_name(hop: &Hop, example: &Example) -> String {
    let server = hop.request.as_ref().and_then(|request| request.route.server.clone());
    let place = server.or_else(|| example.peer.as_ref()?.place());
    place.or_else(|| example.file.as_deref().map(printable)).unwrap_or_else(|| "its peer".into())
}

pub fn call_name(hop: &Hop) -> String {
    hop.call.map_or(String::new(), |(abi, number)| syscall::name(abi, number).to_string())
}
