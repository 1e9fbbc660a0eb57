//! Gathers the causes of all the work, and says which of them matter, in which order.

mod asides;
mod contention;
mod delay;
mod held;
mod joins;
mod key;
mod loose_ends;
mod peer_trips;
mod phrases;
mod precedents;
mod preemptors;
mod presentation;
mod profile;
mod runtime_parts;
mod sentence;
mod shares;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

pub use delay::Class;
use delay::Delay;
pub use held::Work;
use held::{Held, Tally};
pub use key::Key;
pub use phrases::{doing, in_user_code, percent};
pub use precedents::Precedents;
pub use presentation::{culprit_at, tell};
pub use shares::{Share, Shares};

use super::cause::Cause;
use super::diagnosis::KnownCause;
use super::report::{Finding, Subject};
use super::runs::Runs;
use super::walk::Hop;

const MAX_CAUSES: usize = 4096;
/// Under this, a delay is a finding only if it is common. A threshold that is higher takes its place.
const NOTICEABLE_NS: u64 = 30_000_000;
/// Beside a server's requests, a stall that held none of them up has to be this many times longer.
const BESIDE_FACTOR: u64 = 3;

/// A wait for a CPU leads only if it is this many times as long as any other cause.
const CPU_WAIT_PART: u64 = 4;

/// So many requests must have waited for a pool, where only the times show that.
const LEAST_IN_LINE: u64 = 5;

/// What the targets' work was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// Requests that others sent to them.
    Requests,
    /// The command, which took this long.
    Command(u64),
    /// Whatever their threads did.
    Threads,
}

#[derive(Default)]
pub struct Causes {
    delays: BTreeMap<Key, BTreeMap<Class, Delay>>,
    pub ungrouped_ns: u64,
}

/// What a cause is measured against.
pub struct Scale<'a> {
    pub focus: Focus,
    pub threshold: u64,
    pub duration: u64,
    /// How many requests there were of a name.
    pub count_of: &'a dyn Fn(&str) -> u64,
    /// The time of the slow ones among them.
    pub slow_time_of: &'a dyn Fn(&str) -> u64,
    pub has_requests: bool,
    /// By command line.
    pub runs: &'a Runs,
}

impl Causes {
    pub fn add(&mut self, class: Class, key: &Key, share: &Share, work: Option<Work<'_>>) {
        if self.delays.len() == MAX_CAUSES && !self.delays.contains_key(key) {
            return self.add_ungrouped(share.total_ns);
        }
        let delays = self.delays.entry(key.clone()).or_default();
        delays.entry(class).or_default().add(class, share, work);
    }

    pub fn has(&self, key: &Key) -> bool {
        self.delays.contains_key(key)
    }

    pub fn retain(&mut self, keeps: impl Fn(Class, &[Hop]) -> bool) {
        for delays in self.delays.values_mut() {
            delays.retain(|class, delay| keeps(*class, delay.chain()));
        }
    }

    fn drop_shadows(&mut self, scale: &Scale<'_>) {
        let Some(waits) = self.delays.get(&Key::CPU_WAIT).and_then(|it| it.get(&Class::Served))
        else {
            return;
        };
        let shadows = self.delays.iter().filter(|(_, delays)| {
            delays.get(&Class::Served).is_some_and(|delay| scale.is_shadow(delay, waits))
        });
        for key in Vec::from_iter(shadows.map(|(key, _)| key.clone())) {
            self.delays.remove(&key);
        }
    }

    /// Time that would be a finding, had a table had room for it.
    pub fn add_ungrouped(&mut self, nanoseconds: u64) {
        self.ungrouped_ns = self.ungrouped_ns.saturating_add(nanoseconds);
    }

    /// The findings, the most important first, and then the longest stall that is none.
    pub fn conclude(mut self, scale: &Scale<'_>) -> (Vec<Finding>, Option<Finding>) {
        self.join_vaguer(scale);
        self.join_unnamed();
        self.join_views();
        self.join_short_waits();
        self.join_calls();
        self.join_small_requests(scale);
        let served = self.delays.values_mut().filter_map(|delays| delays.get_mut(&Class::Served));
        served.for_each(Delay::drop_crumbs);
        self.drop_shadows(scale);
        let (mut ranked, mut beside) = (Vec::new(), None::<Finding>);
        for (key, delays) in &self.delays {
            let finding = |class| presentation::finding(key, class, delays, scale);
            match scale.rank(key, delays) {
                Some((rank, class)) => {
                    ranked.extend(finding(class).map(|it| (rank, it, &delays[&class])));
                }
                None if scale.focus == Focus::Requests && !delays.contains_key(&Class::Served) => {
                    let stalls = [Class::Waiter, Class::Own, Class::Sent];
                    let longest = beside.as_ref().and_then(Finding::longest_ns).unwrap_or(0);
                    let is_longer = |class: &Class| {
                        let delay = delays.get(class);
                        delay.is_some_and(|it| it.longest_ns > longest.max(scale.long_beside()))
                    };
                    beside = stalls.into_iter().find(is_longer).and_then(finding).or(beside);
                }
                None => {}
            }
        }
        ranked.sort_by_key(|((tier, weight), ..)| (*tier, Reverse(*weight)));
        let mut findings = Vec::new();
        for (_, finding, delay) in &ranked {
            let mut told = finding.clone();
            told.held_up.retain(|it| presentation::has_held_up(finding, delay, &it.name, scale));
            if !ranked.iter().any(|(_, other, _)| told.is_echo_of(other)) {
                findings.push(told);
            }
        }
        share_wholes(&mut findings);
        (findings, beside)
    }
}

/// The findings about one name give their parts of the same time, so that those never add up to more.
fn share_wholes(findings: &mut [Finding]) {
    let mut wholes: BTreeMap<Arc<str>, (u64, u64)> = BTreeMap::new();
    for finding in findings.iter() {
        if let Subject::Request { name, total_ns, whole_ns, .. } = &finding.subject {
            let (largest, delays) = wholes.entry(name.clone()).or_default();
            *largest = (*largest).max(*whole_ns);
            *delays = delays.saturating_add(*total_ns);
        }
    }
    for finding in findings {
        if let Subject::Request { name, whole_ns, .. } = &mut finding.subject {
            let (largest, delays) = wholes[name];
            *whole_ns = largest.max(delays);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Deadlock,
    OnPath,
    /// It held up none of the slow requests.
    Beside,
}

impl Scale<'_> {
    fn noticeable(&self) -> u64 {
        self.threshold.saturating_mul(3).min(self.threshold.max(NOTICEABLE_NS))
    }

    fn long_beside(&self) -> u64 {
        self.noticeable().saturating_mul(BESIDE_FACTOR)
    }

    /// Its place and its weight, and the class that tells it best. None if it does not matter.
    fn rank(&self, key: &Key, delays: &BTreeMap<Class, Delay>) -> Option<((Tier, u64), Class)> {
        let total = |class| delays.get(&class).map_or(0, |delay| delay.total_ns);
        if key.cause == Cause::Deadlock {
            let (class, delay) = delays.iter().next_back()?;
            return Some(((Tier::Deadlock, delay.total_ns), *class));
        }
        let ranks = delays.iter().filter_map(|(&class, delay)| {
            let tier = self.tier(key.cause, class, delay)?;
            // Whatever computes for long on a busy machine waits for a CPU too.
            let part = if key.cause == Cause::CpuWait { CPU_WAIT_PART } else { 1 };
            // A cause with a remedy gives all its time back, however thinly that is spread.
            let cause = delay.chain().last().and_then(Hop::known_cause);
            let has_remedy = cause.is_some_and(|cause| !cause.row().is_general);
            // So does a command's wait for a peer that was found at work.
            let is_at_work = |hop: &Hop| hop.is_peer && hop.cause() == Cause::Computing;
            let is_known = has_remedy
                || (class == Class::Command && delay.chain().last().is_some_and(is_at_work));
            let weight =
                if is_known { delay.total_ns } else { delay.weight(self.threshold) } / part;
            Some(((tier, weight), class))
        });
        let ranks = Vec::from_iter(ranks);
        let (rank, heaviest) = *ranks.iter().min_by_key(|((tier, it), _)| (*tier, Reverse(*it)))?;
        // A stage of a pipeline waits for a slower one as a matter of course. It can tell of that only if
        // it waited for most of its time.
        let waiter = delays.get(&Class::Waiter).and_then(|delay| delay.chain().first());
        let least_waited = match waiter.map(Hop::cause) {
            Some(Cause::PipeFull | Cause::PipeEmpty) if heaviest == Class::Command => {
                total(heaviest) / 3 * 2
            }
            _ => total(heaviest) / 4,
        };
        // A request says most. Then a thread that waited names both the stall and its cause, and the
        // kernel's totals are exact where the path has samples.
        let class = match heaviest {
            _ if ranks.iter().any(|(_, class)| *class == Class::Served)
                && total(Class::Served) >= total(Class::Short) / 4 =>
            {
                Class::Served
            }
            class if key.cause == Cause::CpuWait => class,
            Class::Command
                if key.cause == Cause::InKernel && total(Class::Short) > total(heaviest) / 2 =>
            {
                Class::Short
            }
            // The waits of many threads at once add up to more than the command lost.
            Class::Command if total(Class::Waiter) / 6 * 5 > total(heaviest) => heaviest,
            Class::Command | Class::Own if total(Class::Waiter) > least_waited => Class::Waiter,
            Class::Command if total(Class::Short) > total(heaviest) / 2 => Class::Short,
            class => class,
        };
        Some((rank, class))
    }

    fn tier(&self, cause: Cause, class: Class, delay: &Delay) -> Option<Tier> {
        let is_running = matches!(cause, Cause::Computing | Cause::InKernel | Cause::CpuWait);
        let chain = delay.chain();
        let serves = chain.first().is_some_and(|hop| hop.serves);
        let on_path = |matters: bool| matters.then_some(Tier::OnPath);
        match (self.focus, class) {
            (Focus::Command(wall), Class::Command) => {
                on_path(delay.total_ns >= self.threshold.max(wall / 20))
            }
            // Now and then a connection is free just then by chance.
            _ if chain.last().and_then(Hop::known_cause) == Some(KnownCause::ConnectionPool) => {
                let is_usual = |(name, held): (&Arc<str>, &Held)| {
                    held.sum().total_ns >= (self.slow_time_of)(name) / 3
                };
                on_path(delay.count >= LEAST_IN_LINE && delay.held_up.iter().any(is_usual))
            }
            (Focus::Command(_), _) | (_, Class::Command) | (Focus::Threads, Class::Served) => None,
            (Focus::Requests, Class::Served) | (Focus::Threads, Class::Sent)
                if cause == Cause::CpuWait =>
            {
                on_path(self.is_starvation(delay))
            }
            (Focus::Requests, Class::Served) | (Focus::Threads, Class::Sent) => {
                on_path(self.is_stall(delay))
            }
            // Short calls on a CPU, and quick replies, are what a busy program is made of.
            (Focus::Threads, Class::Short) => on_path(match cause {
                Cause::InKernel => !self.has_requests,
                Cause::Reply => delay.total_ns >= self.duration / 2,
                _ => true,
            }),
            (Focus::Threads, _) => on_path(self.is_stall(delay)),
            (Focus::Requests, Class::Short) => {
                let is_waiting = matches!(cause, Cause::Disk | Cause::Throttled)
                    || chain.first().is_some_and(|hop| hop.diagnosis.is_some() && !is_running);
                on_path(is_waiting && serves && delay.total_ns >= self.duration / 4)
            }
            (Focus::Requests, _) if delay.longest_ns < self.long_beside() => None,
            (Focus::Requests, Class::Sent) => {
                let is_blocking = chain.first().is_some_and(|hop| {
                    hop.example.is_some() && hop.request.as_ref().is_some_and(|it| it.is_named)
                });
                is_blocking.then_some(Tier::Beside)
            }
            // Had it held a request up, that would tell of it.
            (Focus::Requests, _) if cause == Cause::CpuWait => None,
            // The walk of that request has told of it.
            (Focus::Requests, _) if chain.first().is_some_and(|hop| hop.serving.is_some()) => None,
            (Focus::Requests, _) => (serves || !is_running).then_some(Tier::Beside),
        }
    }

    fn is_usual(&self, name: &str, tally: &Tally) -> bool {
        tally.count >= (self.count_of)(name) / 4 && tally.total_ns >= tally.whole_ns / 4
    }

    /// A long delay is one. So are short ones that fill much of the trace, or that are usual for a name.
    fn is_stall(&self, delay: &Delay) -> bool {
        let is_usual = |(name, held): (&Arc<str>, &Held)| self.is_usual(name, &held.sum());
        let mut causes = delay.chain().iter().filter_map(Hop::known_cause);
        let part = if causes.any(KnownCause::is_avoidable) { 50 } else { 10 };
        delay.longest_ns >= self.noticeable()
            || (delay.elapsed_ns >= self.noticeable().saturating_mul(2)
                && delay.total_ns / delay.count.max(1) >= self.threshold / 2
                && (delay.elapsed_ns >= self.duration / part || delay.held_up.iter().any(is_usual)))
    }
}
