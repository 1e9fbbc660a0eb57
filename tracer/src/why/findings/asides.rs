//! The sentences after a finding's chain: who else had a part in it, or was held up.

use super::phrases::{by_command, in_user_code, percent, script_or_program};
use crate::base::human::{Bytes, Nanos, printable, shortened};
use crate::format::payload::{Placement, Reading};
use crate::stack::FrameKind;
use crate::syscall::{self, capture::Abi};
use crate::why::cause::Cause;
use crate::why::graph::{Input, OperationTotal};
use crate::why::report::{Circumstance, Finding, HeldUp, HotSpot, Subject};
use crate::why::runtimes::is_of_runtime;

/// How many other requests are named.
const ALSO_NAMED: usize = 3;
const CROWD: u64 = 3;
const FUNCTION_CHARS: usize = 70;

impl Finding {
    pub fn asides(&self) -> Vec<String> {
        let asides = match &self.subject {
            Subject::Request { name, .. } => {
                let part = self.holding_percent();
                let holding = (part != 0)
                    .then(|| format!("They held it themselves for {part}% of that time."));
                [holding, self.also_held_up(name)]
            }
            _ => [self.pipe_left_open().or_else(|| self.ancestors()), self.waiting_code()],
        };
        let (hot_spot, circumstance) = (self.hot_spot.as_ref(), self.circumstance.as_ref());
        [hot_spot.map(of_hot_spot), circumstance.map(sentence), self.call_to_itself(), self.crowd()]
            .into_iter()
            .chain(asides)
            .flatten()
            .collect()
    }

    pub(super) fn holding_percent(&self) -> u64 {
        let Subject::Request { holding_ns, total_ns, .. } = self.subject else { return 0 };
        percent(holding_ns, total_ns)
    }

    fn call_to_itself(&self) -> Option<String> {
        let (last, earlier) = self.chain.split_last()?;
        let address = last
            .to_example()
            .peer?
            .address
            .filter(|_| matches!(last.cause(), Cause::Reply | Cause::Sleep))?;
        let outer = earlier.last()?.request.as_ref()?;
        (outer.route.remote == Some(address)).then(|| {
            format!("{address} is its own server, which needs another worker to answer it.")
        })
    }

    /// Like requests that a server computes for at the same time slow one another down.
    fn crowd(&self) -> Option<String> {
        let [first, server] = &self.chain[..] else { return None };
        let is_crowd = first.request.is_some()
            && matches!(self.subject, Subject::Request { .. })
            && server.cause() == Cause::Computing
            && !server.is_queue
            && self.at_once >= CROWD;
        is_crowd
            .then(|| format!("About {} such requests were in flight there at once.", self.at_once))
    }

    fn pipe_left_open(&self) -> Option<String> {
        let mut hops = self.lead_in.iter().chain(&self.chain);
        let (reader, writer) = (hops.find(|hop| hop.is_left_open)?, hops.next()?);
        Some(format!(
            "{} ran in the background, but kept a pipe open that {} was reading to its end.",
            by_command(writer),
            by_command(reader)
        ))
    }

    fn ancestors(&self) -> Option<String> {
        let others = self.lead_in.iter().filter(|hop| hop.thread.pid != self.chain[0].thread.pid);
        let mut programs = Vec::from_iter(others.map(script_or_program));
        programs.dedup();
        (programs.len() > 1).then(|| format!("It was waited for by {}.", programs.join(" > ")))
    }

    /// The place in the user's code that is nearest to the cause, of those that only waited for it.
    fn waiting_code(&self) -> Option<String> {
        let mut places = self.lead_in.iter().rev().map(|hop| (hop, in_user_code(hop)));
        let (hop, place) = places.find(|(_, place)| !place.is_empty())?;
        Some(format!("{} waited for that{place}.", hop.thread))
    }

    fn also_held_up(&self, name: &str) -> Option<String> {
        let holder =
            self.chain[1..].iter().find(|hop| !hop.is_peer).and_then(|hop| hop.serving.as_ref());
        let is_other = |held: &&HeldUp| *held.name != *name && Some(&held.name) != holder;
        let others = Vec::from_iter(self.held_up.iter().filter(is_other));
        let named = others.iter().take(ALSO_NAMED).map(|held| match held.count {
            1 => format!("{} (once, {})", held.name, Nanos(held.total_ns)),
            count => {
                let mean = held.total_ns / count;
                let each = if held.spread.is_near(mean) { "each" } else { "on average" };
                format!("{} ({count} times, {} {each})", held.name, Nanos(mean))
            }
        });
        let more = match others.len().saturating_sub(ALSO_NAMED) {
            0 => String::new(),
            count => format!(", and {count} more"),
        };
        let named = Vec::from_iter(named).join(", ");
        let are_queued = others.iter().all(|held| held.queued_ns > held.total_ns / 2);
        let how = if are_queued { ", which no thread was free to read" } else { "" };
        (!others.is_empty()).then(|| format!("This also held up {named}{more}{how}."))
    }
}

fn sentence(circumstance: &Circumstance) -> String {
    match circumstance {
        Circumstance::Input(Input::File(Reading { path, position })) => {
            let (bytes, path) = (Bytes(*position), printable(path));
            format!("Its input was mostly {path}, of which {bytes} or more were read.")
        }
        Circumstance::Input(Input::FilesLike(path)) => {
            format!("Its input was mostly {} and other files of that directory.", printable(path))
        }
        Circumstance::Check(check) => format!("Between its sleeps it {}.", check.text),
        Circumstance::CheckOfParent(shell, check) => {
            format!("Between the sleeps, {shell} {}.", check.text)
        }
        Circumstance::OpenTransactions(sessions) => {
            let sessions = Vec::from_iter(sessions.iter().map(ToString::to_string)).join(", ");
            format!("The holder was not seen. Idle in a transaction since first seen: {sessions}.")
        }
        &Circumstance::Operations(OperationTotal { number, count, total_ns, ref sample }) => {
            let (name, each) = (syscall::name(Abi::NATIVE, number), Nanos(total_ns / count.max(1)));
            let on = sample.as_ref().map_or(String::new(), |sample| {
                let size = sample
                    .moved
                    .map_or(String::new(), |it| format!(", where one moved {}", Bytes(it)));
                format!(", mostly on {}{size}", printable(&sample.file))
            });
            format!("In the whole trace its process had {count} of {name}, at {each} each{on}.")
        }
        Circumstance::Placement(Placement { cpus, nice }) => {
            let cpus =
                cpus.as_ref().map(|it| format!("may run only on CPU {}", printable(it.as_bytes())));
            let nice = (*nice > 0).then(|| format!("has a nice value of {nice}"));
            format!("It {}.", Vec::from_iter(cpus.into_iter().chain(nice)).join(", and "))
        }
    }
}

fn of_hot_spot(HotSpot { stack, depth, percent }: &HotSpot) -> String {
    let frame = &stack.frames[*depth];
    let function = shortened(&frame.title(), FUNCTION_CHARS);
    let file = match &frame.file {
        _ if !is_of_runtime(frame) => format!(", of {}", frame.module_name()),
        Some(file) if frame.kind != FrameKind::Java => format!(", of {}", file.file_name()),
        _ => String::new(),
    };
    format!("{percent}% of that computing was under {function}{file}.")
}
