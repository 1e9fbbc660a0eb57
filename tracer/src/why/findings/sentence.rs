//! A finding in plain words. Each clause stands for something that was observed.

use super::phrases::{
    MANY_TRIPS, after, another, asked_to_wait, awaited, by_command, call_name, diagnosed, doing,
    in_user_code, known, outcome, peer_name, percent, runs_of, timed_out, to_peer,
};
use crate::base::human::{Nanos, printable};
use crate::syscall::decode;
use crate::why::cause::{Cause, Idle, Label};
use crate::why::diagnosis::KnownCause;
use crate::why::example::Example;
use crate::why::report::{Finding, Subject};
use crate::why::runtimes::{place, user_code};
use crate::why::walk::{Hop, Startup};

/// Below this share of a finding's time, its example's evidence is said to hold "most often".
const NEARLY_ALL: f64 = 0.9;

impl Finding {
    pub fn text(&self) -> String {
        let hops = (1..self.chain.len()).filter_map(|place| self.hop_text(place));
        let further = self.further.as_ref().map(|diagnosis| diagnosis.text());
        let sentences =
            [self.headline()].into_iter().chain(hops).chain(further).chain(self.asides());
        Vec::from_iter(sentences).join(" ")
    }

    /// What was held up, for how long, and by what it waited for itself.
    pub fn headline(&self) -> String {
        if self.cause == Cause::Deadlock {
            return self.deadlock();
        }
        let first = &self.chain[0];
        let mut in_queue = String::new();
        let (who, total, times) = match &self.subject {
            Subject::Request {
                name,
                count,
                total_ns,
                queued_ns,
                whole_ns,
                spread,
                own_count,
                own_spread,
                ..
            } => {
                // A pause or the lack of a CPU stops the queue too, so nobody is behind another.
                let is_own = !first.is_queue
                    && self.chain.last().is_none_or(|last| last.cause() != Cause::Pause)
                    && !matches!(first.cause(), Cause::CpuWait | Cause::Throttled)
                    && !first.is_unowned
                    && first.serving.as_ref().is_none_or(|it| it == name);
                let queued_ns = if is_own && *queued_ns > total_ns / 5 { *queued_ns } else { 0 };
                let own_count = own_count.clamp(&1, count.max(&1));
                if queued_ns != 0 {
                    let (each, part) =
                        (Nanos(queued_ns / count.max(&1)), percent(queued_ns, *whole_ns));
                    in_queue = match count.saturating_sub(*own_count) {
                        others if others > count / 4 => format!(
                            " {others} more of that name were only queued behind that. Queueing took {part}% of the time."
                        ),
                        _ => format!(
                            " It was also queued for {each} ({part}%), behind others that did so."
                        ),
                    };
                }
                let count = if queued_ns == 0 { count } else { own_count };
                let total_ns = total_ns.saturating_sub(queued_ns);
                let part = percent(total_ns, *whole_ns);
                let mean = total_ns / count.max(&1);
                let spread = if queued_ns == 0 { spread } else { own_spread };
                let times = match count {
                    1 => format!(" (once, {part}% of its time)"),
                    _ if spread.is_near(mean) => {
                        format!(" each time ({count} times, {part}% of its time)")
                    }
                    _ => format!(
                        " on average ({count} times, up to {}, {part}% of its time)",
                        Nanos(spread.most)
                    ),
                };
                (name.to_string(), mean, times)
            }
            Subject::Command { wall_ns } => {
                let part = percent(self.total_ns, *wall_ns);
                let runs = match self.cause {
                    Cause::ManyCommands | Cause::ManyRequests | Cause::Pause | Cause::Import => {
                        String::new()
                    }
                    // The stretches in which it ran, or wanted to, are no events that could be counted.
                    Cause::Computing | Cause::InKernel | Cause::CpuWait => String::new(),
                    _ if self.count < 2 || self.summed_ns != 0 => String::new(),
                    _ if self.runs == Some(self.count) => String::new(),
                    _ => format!("{} times, ", self.count),
                };
                // The time is that of all the threads and processes which met the cause in turn.
                let others = match self.runs {
                    Some(runs) => format!(", run {runs} times,"),
                    None => if self.is_plural() { " and others" } else { "" }.into(),
                };
                (
                    by_command(first) + &others,
                    self.total_ns,
                    format!(" ({runs}{part}% of the time)"),
                )
            }
            Subject::Threads => (self.who(), self.total_ns, self.times()),
        };
        let total = Nanos(total);
        let is_another = |name: &&std::sync::Arc<str>| ***name != *who;
        let behind = first.serving.as_ref().filter(is_another);
        let mut text = match &self.subject {
            Subject::Request { .. } if first.is_queue || first.is_unowned || behind.is_some() => {
                let other = behind.map_or(String::new(), |name| format!(", serving {name},"));
                let verb = if first.is_queue { "was queued for" } else { "was held up for" };
                let others = if first.has_others { " and others" } else { "" };
                let did = agreeing(doing(first, self.chain.get(1)), first.has_others);
                let (when, other) = match first.startup {
                    Some(Startup::Pending) => ("until a process was started for it, while", other),
                    Some(Startup::Begun) => ("while", ", which had only just been started,".into()),
                    None => ("while", other),
                };
                format!("{who} {verb} {total}{times}, {when} {}{others}{other} {did}", first.thread)
            }
            _ if self.cause == Cause::ManyCommands => {
                let program = runs_of(&self.chain[self.edge]);
                let runs = match &self.subject {
                    Subject::Request { trips, .. } => *trips,
                    _ => self.count,
                };
                let who = if let Subject::Command { .. } = self.subject { "It" } else { &who };
                let runs =
                    if runs == 1 { "a short run".into() } else { format!("{runs} short runs") };
                format!("{who} spent {total}{times} in {runs} of {program}")
            }
            _ => {
                let what = agreeing(self.predicate(first, total, &times), self.is_plural());
                let or_held = if self.holding_percent() != 0 { ", or held it" } else { "" };
                format!("{who} {what}{or_held}{}", self.still())
            }
        };
        if self.cause != Cause::ManyCommands {
            text.push_str(&in_user_code(first));
        }
        text.push('.');
        if self.chain.len() == 1 {
            if self.summed_ns > self.total_ns / 2 {
                text.push_str(" That was mostly in many very brief waits.");
                let between = first.between.as_ref().filter(|_| in_user_code(first).is_empty());
                if let Some(frame) = between.and_then(|stack| user_code(&stack.frames)) {
                    text.push_str(&format!(" Between them it ran {}.", place(frame)));
                }
            }
            text.push_str(&self.blame(first));
        }
        if self.cause != Cause::ManyCommands {
            text.push_str(&diagnosed(first));
        }
        text + &in_queue
    }

    fn predicate(&self, hop: &Hop, total: Nanos, times: &str) -> String {
        let example = if self.edge == 0 { self.example.clone() } else { hop.to_example() };
        let call = call_name(hop);
        let has_others = self.has_other_files && self.edge == 0;
        let file = example.file.as_deref().map(|file| among(printable(file), has_others));
        let on_file = file.as_ref().map_or(String::new(), |file| format!(" on {file}"));
        let fifo = file.as_ref().filter(|file| file.starts_with('/'));
        let pipe = fifo.map_or("a pipe".into(), |path| format!("{path}, a pipe"));
        let peer = among(peer_name(hop, &example), self.has_other_peers && self.edge == 0);
        let cause =
            if self.edge == 0 && self.cause != Cause::InRequest { self.cause } else { hop.cause() };
        match cause {
            // One thread may do it for all.
            Cause::Pause if matches!(self.subject, Subject::Request { .. }) => {
                format!("lost {total}{times} while its process was {}", known(hop).title)
            }
            Cause::Pause | Cause::Import => format!("spent {total}{times} {}", known(hop).title),
            Cause::Blocked | Cause::Sleep | Cause::SetAside | Cause::Lock
                if let Some(what) = hop.awaited() =>
            {
                format!("waited {total}{times} for {what}")
            }
            _ if hop.is_inferred && hop.known_cause() == Some(KnownCause::LibuvPool) => {
                format!("took {total}{times}, while its process waited for {}", known(hop).awaited)
            }
            _ if hop.waits_through_runtime() => {
                format!("waited {total}{times} for {}", known(hop).awaited)
            }
            Cause::Blocked if hop.label == Label::Idle(Idle::Upload) => {
                format!("waited {total}{times} for its client to send the rest, from {peer}")
            }
            Cause::Lock => format!("waited {total}{times} for a lock"),
            Cause::FileLock => format!("waited {total}{times} for the lock{on_file}"),
            Cause::RetryLoop => {
                let object = to_peer(&example).unwrap_or(on_file);
                format!("spent {total}{times} retrying {call}{object}{}", attempts(&example))
            }
            Cause::ManyRequests => {
                let trips = self.round_trips().unwrap_or(1);
                let each = Nanos(total.0 / trips.max(1));
                let unnamed = hop.request.as_ref().filter(|request| !request.is_named);
                let what = unnamed.map_or_else(|| awaited(hop, &peer), |it| it.name.to_string());
                let what = among(what, self.has_other_requests);
                let about = if self.has_uneven_trips { "about " } else { "" };
                format!(
                    "spent {total}{times} on {about}{trips} round trips in a row, {each} each, of {what}"
                )
            }
            Cause::Reply if hop.is_inferred => {
                let what = among(awaited(hop, &peer), self.has_other_requests);
                format!("took {total}{times}, while its process waited for {what}")
            }
            Cause::Reply => {
                let outcome = outcome(hop, self.count);
                let what = among(awaited(hop, &peer), self.has_other_requests);
                format!("waited {total}{times} for {what}{outcome}")
            }
            Cause::Connect => format!("waited {total}{times} to connect to {peer}"),
            Cause::SocketFull => {
                format!("waited {total}{times} to send to {peer}, as the socket was full")
            }
            Cause::PipeFull => format!("waited {total}{times} to write to {pipe} that was full"),
            Cause::PipeEmpty => format!("waited {total}{times} to read from {pipe} that was empty"),
            Cause::Sleep if hop.label == Label::Idle(Idle::Sleep) => {
                format!("slept for {total}{times} in {call}{}", after(&example))
            }
            Cause::Sleep => {
                format!("waited {total}{times} for a timer, in {call}{}", timed_out(&example))
            }
            Cause::SetAside => format!(
                "was set aside for {total}{times} by its event loop or scheduler. No request of its \
                 own was open meanwhile, so it may have waited for a timer, a lock or a queue"
            ),
            Cause::InRequest => format!(
                "waited {total}{times} in {call}{on_file} between reading a request and answering it"
            ),
            Cause::Disk if hop.call.is_none() => {
                format!("waited {total}{times} for the disk between calls")
            }
            Cause::Disk => format!("spent {total}{times} in disk wait in {call}{on_file}"),
            Cause::InKernel if self.has_other_calls => {
                format!("spent {total}{times} on a CPU, in many short calls such as {call}")
            }
            Cause::InKernel => format!("spent {total}{times} on a CPU inside {call}{on_file}"),
            Cause::Computing if hop.diagnosis.is_some() => {
                format!("lost {total}{times} between calls")
            }
            Cause::Computing if self.is_time_shared => {
                format!("spent {total}{times} computing, or waiting its turn among others that did")
            }
            Cause::Computing if self.is_faulting => {
                format!("spent {total}{times} in page faults and computing")
            }
            Cause::Computing => format!("computed for {total}{times}"),
            Cause::Fault => format!("was blocked for {total}{times} between calls"),
            Cause::CpuWait => {
                format!("was runnable but not running for {total}{times}, waiting for a CPU")
            }
            Cause::Throttled => {
                format!("was throttled for {total}{times}, as its cgroup was out of CPU quota")
            }
            Cause::Stopped => format!("was stopped by a signal or a debugger for {total}{times}"),
            Cause::Network if hop.known_cause() == Some(KnownCause::DnsLost) => {
                format!("went unanswered for {total}{times}")
            }
            Cause::Network => format!("was held up in TCP for {total}{times}"),
            Cause::AcceptQueue => "did not accept connections as fast as they came".into(),
            Cause::ManyCalls if self.longest.is_some() => {
                format!("spent {total}{times} in a loop of calls of {call}")
            }
            Cause::ManyCalls if hop.call.is_none() => {
                format!("spent {total} in short stretches between calls{}", spent(&example))
            }
            Cause::ManyCalls => {
                let (count, each) = (self.count, Nanos(self.total_ns / self.count.max(1)));
                let some = example.one_of_files.as_deref().filter(|it| it.starts_with(b"/"));
                let some = some.map(|it| format!(", on files such as {}", printable(it)));
                let file =
                    file.map(|file| format!(", mostly on {file}")).or(some).unwrap_or_default();
                let spent = spent(&example);
                format!(
                    "spent {total} in {count} short calls of {call} ({each} on average){file}{spent}"
                )
            }
            Cause::Blocked | Cause::Deadlock | Cause::ManyCommands => match self.chain.get(1) {
                Some(next) if !hop.waits_through_kernel() => {
                    format!("waited {total}{times} for {}", another(hop, next))
                }
                _ => format!("was blocked for {total}{times} in {call}{on_file}"),
            },
        }
    }

    /// What the thread at this place of the chain did, for the one before it.
    pub fn hop_text(&self, place: usize) -> Option<String> {
        if self.cause == Cause::Deadlock || self.cause == Cause::ManyCommands {
            return None;
        }
        let (before, hop) = (self.chain.get(place.checked_sub(1)?)?, self.chain.get(place)?);
        let who = if hop.thread.pid == before.thread.pid || hop.serves {
            hop.thread.to_string()
        } else {
            by_command(hop)
        };
        let is_news = |name: &&std::sync::Arc<str>| {
            before.request.as_ref().map(|it| &it.name).or(before.serving.as_ref()) != Some(name)
        };
        let is_idle = hop.label == Label::Idle(Idle::NextRequest);
        let serving = hop.serving.as_ref().filter(|name| !is_idle && is_news(name));
        let who = if hop.has_others { who + " and others" } else { who };
        let who = match serving {
            _ if hop.startup == Some(Startup::Begun) => {
                format!("{who}, which had only just been started,")
            }
            Some(name) => format!("{who}, serving {name},"),
            None => who,
        };
        let (mostly, meanwhile) = match place == 1 && self.share < 0.5 {
            true => ("For some of that time, ", ""),
            false => ("", " meanwhile"),
        };
        let is_queued =
            hop.is_queue && before.request.is_some() && hop.thread.pid != before.thread.pid;
        let (mostly, meanwhile) = match (is_queued, mostly) {
            (false, _) => (mostly, meanwhile),
            (true, "") => ("It was queued there while ", ""),
            (true, _) => ("For some of that time, it was queued there while ", ""),
        };
        let blame = if place + 1 == self.chain.len() { self.blame(hop) } else { String::new() };
        let blame = blame + &diagnosed(hop);
        let did = agreeing(doing(hop, self.chain.get(place + 1)), hop.has_others);
        let has_outcome = hop.cause() == Cause::Reply && hop.trips < MANY_TRIPS;
        let outcome = if has_outcome { outcome(hop, self.count) } else { String::new() };
        let code = outcome + &in_user_code(hop);
        // A session that waits too was only ahead in the queue.
        let is_holder =
            before.is_for_lock() || (before.is_for_database_lock() && !hop.is_for_database_lock());
        Some(match is_holder && !before.is_inferred {
            true => format!("{mostly}{who} held it, and {did}{meanwhile}{code}.{blame}"),
            false => format!("{mostly}{who} {did}{meanwhile}{code}.{blame}"),
        })
    }

    fn who(&self) -> String {
        let thread = self.chain[0].thread;
        match self.threads.len() {
            0 | 1 => thread.to_string(),
            2 => format!("{thread} and 1 other thread"),
            count => format!("{thread} and {} other threads", count - 1),
        }
    }

    fn times(&self) -> String {
        match (self.count, self.longest_ns()) {
            (2.., Some(longest)) if matches!(self.cause, Cause::CpuWait | Cause::Throttled) => {
                format!(" (up to {} at a time)", Nanos(longest))
            }
            // One thread can have many requests in flight, whose times add up to more than the trace's.
            (count @ 2.., Some(longest)) if self.chain[0].request.is_some() => {
                format!(" in all, over {count} requests (the longest {})", Nanos(longest))
            }
            (count @ 2.., Some(longest)) => {
                format!(" ({count} times, the longest {})", Nanos(longest))
            }
            (2.., None) => " (in many short waits)".to_owned(),
            _ => String::new(),
        }
    }

    fn is_plural(&self) -> bool {
        self.threads.len() > 1
            && match self.subject {
                Subject::Threads => true,
                Subject::Command { .. } => {
                    self.edge == 0 && self.has_other_processes && self.runs.is_none()
                }
                Subject::Request { .. } => false,
            }
    }

    fn still(&self) -> &'static str {
        let Some(example) = &self.chain[0].example else { return "" };
        match (self.count, example.before_attach, example.unfinished) {
            (1, true, true) => ", from before the trace to its end",
            (1, true, false) => ", from before the trace began",
            (1, false, true) if self.cause == Cause::RetryLoop => ", without success",
            (1, false, true) => ", until the trace ended",
            _ => "",
        }
    }

    /// Whom the last hop waited for, of whom no more is known.
    fn blame(&self, last: &Hop) -> String {
        let is_edge = self.edge + 1 == self.chain.len();
        let culprit = match is_edge {
            true => self.culprit.clone(),
            false => super::culprit_at(std::slice::from_ref(last), 0),
        };
        let Some(name) = culprit.map(|culprit| culprit.thread) else { return String::new() };
        let mostly = if self.share < NEARLY_ALL { "Most often, " } else { "" };
        match last.cause() {
            // Its diagnosis names the holder, or the listener.
            _ if last.waits_through_kernel() => String::new(),
            Cause::Connect if last.diagnosis.as_ref().is_some_and(|it| !it.details.is_empty()) => {
                String::new()
            }
            Cause::CpuWait => {
                let when = match self.preempted.share {
                    NEARLY_ALL.. => "",
                    0.5.. => "Most often, ",
                    _ => "For some of that time, ",
                };
                let others =
                    if self.preempted.has_namesakes { " and others of that name" } else { "" };
                format!(" {when}{name}{others} ran instead.")
            }
            Cause::Lock | Cause::FileLock
                if last.example.as_ref().is_some_and(|it| it.unfinished) =>
            {
                format!(" {name} holds it.")
            }
            Cause::Lock | Cause::FileLock => format!(" {mostly}{name} held it."),
            Cause::RetryLoop => format!(" {name} held the lock."),
            Cause::PipeFull if self.lead_in.iter().any(|hop| hop.thread.tid == name.tid) => {
                format!(" {name} has the other end, but was waiting for this process to finish.")
            }
            Cause::PipeFull => format!(" {name} has the other end."),
            Cause::PipeEmpty => format!(" {name} writes to that pipe."),
            Cause::Reply if asked_to_wait(last).is_some() => {
                format!(
                    " {name} was asked to wait for that, and whoever sends it was not followed."
                )
            }
            Cause::Reply | Cause::Connect | Cause::SocketFull => format!(" {name} is at that end."),
            _ if last.label == Label::Idle(Idle::NextRequest) => format!(" That is {name}."),
            _ => format!(" {mostly}{name} ended the wait."),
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

fn agreeing(predicate: String, is_plural: bool) -> String {
    match predicate.strip_prefix("was ") {
        Some(rest) if is_plural => format!("were {rest}"),
        _ => predicate,
    }
}

/// The example's file or peer does not stand for all of the time.
fn among(name: String, has_others: bool) -> String {
    if has_others { name + " among others" } else { name }
}

fn attempts(example: &Example) -> String {
    let Some(retry) = example.why.retry else { return String::new() };
    let errno = decode::errno_name(retry.errno).unwrap_or("an error");
    format!(": it got {errno} and slept, {} times", retry.sleeps)
}

fn spent(example: &Example) -> &'static str {
    let times = &example.why.times;
    match times.running.max(times.disk).max(times.sleeping) {
        most if most == times.disk => ", largely waiting for the disk",
        most if most == times.sleeping => ", largely blocked",
        _ => ", largely on a CPU",
    }
}
