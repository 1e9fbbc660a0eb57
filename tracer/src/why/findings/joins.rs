//! Makes one cause of several keys, where they differ only in how much was known or from which side.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::delay::{Class, Delay};
use super::key::{self, Key};
use super::loose_ends::is_told_by;
use super::{Causes, Scale};
use crate::why::cause::Cause;
use crate::why::walk::Hop;

/// Only the largest are compared each with each.
const MAX_JOINED: usize = 64;
/// A loop may take this many times as long between its calls as in them.
const LOOP_OVERHEAD: u64 = 4;

impl Causes {
    /// Which request a thread works for is not known if it began on that before the attach, or if the
    /// walk came to it from the queue, and a worker takes its next job unseen. Where it was in the same code as for a known one, the two are one.
    pub(super) fn join_vaguer(&mut self, scale: &Scale<'_>) {
        let place =
            |delays: &BTreeMap<Class, Delay>| Some(key::place(delays.get(&Class::Served)?.chain()));
        let served =
            self.delays.iter().filter_map(|(key, delays)| Some((place(delays)?, key.clone())));
        let mut by_place: BTreeMap<_, Vec<Key>> = BTreeMap::new();
        served.for_each(|(place, key)| by_place.entry(place).or_default().push(key));
        for (keys, vague) in
            by_place.values().flat_map(|keys| keys.iter().map(move |key| (keys, key)))
        {
            let total = |key: &&Key| {
                self.delays.get(key).and_then(|it| it.get(&Class::Served)).map(|it| it.total_ns)
            };
            let chain =
                self.delays.get(vague).and_then(|it| it.get(&Class::Served)).map(Delay::chain);
            // A goroutine may have come to its thread with no call to show it.
            let is_behind_goroutine = |hop: &Hop| hop.is_inferred && hop.waits_through_runtime();
            let is_guess = chain.is_some_and(|chain| {
                !chain[key::root(chain)].serves || is_behind_goroutine(&chain[0])
            });
            let is_better = |key: &&Key| {
                vague.is_vaguer_than(key)
                    || (is_guess && vague.is_like(key) && total(key) > total(&vague))
            };
            let Some(known) = keys.iter().filter(is_better).max_by_key(total) else { continue };
            // Now and then a loop reads a request just before it turns to a job of its own.
            let is_unowned = chain.is_some_and(|chain| chain[key::root(chain)].is_unowned);
            let is_chance = |key: &Key| {
                let delay = self.delays.get(key).and_then(|it| it.get(&Class::Served));
                let held = |name| delay?.held_up.get(name).map(|held| held.sum().count);
                key.served().is_some_and(|name| held(name) <= Some((scale.count_of)(name) / 2))
            };
            if is_unowned {
                let chances = keys.iter().filter(is_better).filter(|key| is_chance(key));
                for key in Vec::from_iter(chances) {
                    self.join(Class::Served, key, vague);
                }
            }
            self.join(Class::Served, vague, known);
        }
    }

    /// One cause is one finding, from whichever side the requests met it.
    pub(super) fn join_views(&mut self) {
        let served = self.delays.iter().filter_map(|(key, delays)| {
            let delay = delays.get(&Class::Served)?;
            let ((_, chain), share) = delay.instance(None)?;
            (share >= 0.5).then_some((key, chain, delay.total_ns))
        });
        let mut served = Vec::from_iter(served);
        served.sort_by_key(|(.., total_ns)| Reverse(*total_ns));
        served.truncate(MAX_JOINED);
        let into = |(key, chain, _): &(&Key, &Vec<Hop>, u64)| {
            let (other, ..) = served.iter().find(|it| it.0 != *key && is_told_by(chain, it.1))?;
            Some(((*key).clone(), (*other).clone()))
        };
        for (view, whole) in Vec::from_iter(served.iter().filter_map(into)) {
            self.join(Class::Served, &view, &whole);
        }
    }

    fn join(&mut self, class: Class, from: &Key, into: &Key) {
        if self.delays.get(into).is_some_and(|it| it.contains_key(&class))
            && let Some(delay) = self.delays.remove(from).and_then(|mut it| it.remove(&class))
            && let Some(into) = self.delays.get_mut(into).and_then(|it| it.get_mut(&class))
        {
            into.absorb(delay);
        }
    }

    /// A wait for a reply whose request was sent before the trace goes with the others for that server.
    pub(super) fn join_unnamed(&mut self) {
        let longest =
            |delays: &BTreeMap<Class, Delay>| delays.values().map(|it| it.longest_ns).max();
        let mut largest = BTreeMap::new();
        for (key, delays) in &self.delays {
            if let Some((server, true)) = key.upstream() {
                let known = largest.entry(server).or_insert((longest(delays), key));
                *known = (longest(delays), key).max(*known);
            }
        }
        let into = |key: &Key, delays: &BTreeMap<Class, Delay>| {
            let (server, is_named) = key.upstream()?;
            let (known_ns, known) = largest.get(server).filter(|_| !is_named)?;
            // Beside requests that were fast, it is a story of its own.
            let has_its_work =
                |class| !delays.contains_key(&class) || self.delays[*known].contains_key(&class);
            (*known_ns >= longest(delays).map(|it| it / 2)
                && [Class::Served, Class::Command].into_iter().all(has_its_work))
            .then(|| (key.clone(), (*known).clone()))
        };
        for (unnamed, known) in Vec::from_iter(self.delays.iter().filter_map(|it| into(it.0, it.1)))
        {
            for (class, delay) in self.delays.remove(&unnamed).unwrap_or_default() {
                if let Some(into) = self.delays.get_mut(&known).and_then(|it| it.get_mut(&class)) {
                    into.absorb(delay);
                }
            }
        }
    }

    /// What a short wait was on is not known. If it leads to the same work of a peer's as a long one of
    /// the command's, they are one cause.
    pub(super) fn join_short_waits(&mut self) {
        let chains = self.delays.iter().filter_map(|(key, delays)| {
            let chain = delays.get(&Class::Command)?.chain();
            let last =
                chain.last().filter(|last| last.is_peer && last.cause() != Cause::CpuWait)?;
            let wait = &chain[key::root(chain)];
            Some((
                (wait.thread.tid, last.thread.tid, last.cause()),
                key.clone(),
                wait.example.is_some(),
            ))
        });
        let (long, short): (Vec<_>, Vec<_>) = chains.take(MAX_JOINED).partition(|it| it.2);
        for (ends, from, _) in short.iter().filter(|it| it.1.cause == Cause::Blocked) {
            if let Some((_, into, _)) = long.iter().find(|it| it.0 == *ends) {
                self.join(Class::Command, from, into);
            }
        }
    }

    /// A command's requests to one server are one cause, if none of their names is a finding by itself.
    pub(super) fn join_small_requests(&mut self, scale: &Scale<'_>) {
        let mut by_server: BTreeMap<&str, Vec<(u64, Key)>> = BTreeMap::new();
        for (key, delays) in &self.delays {
            if let Some(((server, true), delay)) = key.upstream().zip(delays.get(&Class::Command))
                && scale.tier(key.cause, Class::Command, delay).is_none()
            {
                by_server.entry(server).or_default().push((delay.total_ns, key.clone()));
            }
        }
        for mut keys in Vec::from_iter(by_server.into_values()) {
            keys.sort();
            let Some(((_, largest), others)) = keys.split_last() else { continue };
            for (_, key) in others {
                let delay = self.delays.remove(key).and_then(|mut it| it.remove(&Class::Command));
                let into = self.delays.get_mut(largest).and_then(|it| it.get_mut(&Class::Command));
                into.zip(delay).into_iter().for_each(|(into, delay)| into.absorb_unlike(delay));
            }
        }
    }

    /// A program that runs in short calls of several kinds, none of them most of its time, does so for one cause.
    pub(super) fn join_calls(&mut self) {
        let mut by_program: BTreeMap<_, Vec<(u64, Key)>> = BTreeMap::new();
        for (key, delays) in &self.delays {
            let is_sampled =
                |hop: &&Hop| hop.example.is_none() && hop.diagnosis.is_none() && !hop.is_peer;
            if matches!(key.cause, Cause::InKernel | Cause::Computing)
                && let Some(delay) = delays.get(&Class::Command)
                && let Some(last) = delay.chain().last().filter(is_sampled)
            {
                by_program.entry(last.program()).or_default().push((delay.total_ns, key.clone()));
            }
        }
        for mut keys in by_program.into_values() {
            keys.sort();
            let all_ns = keys.iter().map(|it| it.0).fold(0, u64::saturating_add);
            let Some(((most_ns, largest), others)) = keys.split_last() else { continue };
            if largest.cause == Cause::InKernel && *most_ns < all_ns / 2 {
                others.iter().for_each(|(_, key)| self.join(Class::Command, key, largest));
                let Some(delays) = self.delays.get_mut(largest) else { continue };
                delays.retain(|class, _| *class == Class::Command);
                delays.values_mut().for_each(|delay| delay.has_other_calls = true);
            }
        }
    }

    /// The time between the calls of a loop is a part of its cost, unless it is much the larger part.
    pub fn join_loops(&mut self, is_in_loop: impl Fn(&Hop) -> bool) {
        let mut loops = Vec::new();
        for (key, delays) in self.delays.iter().filter(|(key, _)| key.cause == Cause::InKernel) {
            for (&class, delay) in delays {
                let looping = delay.chain().last().filter(|hop| is_in_loop(hop));
                loops.extend(looping.map(|it| (key.clone(), class, it.thread.pid, delay.total_ns)));
            }
        }
        for (inside, class, pid, inside_ns) in loops {
            let is_of_loop = |delay: &Delay| {
                delay.total_ns / LOOP_OVERHEAD <= inside_ns
                    && delay
                        .chain()
                        .last()
                        .is_some_and(|it| it.thread.pid == pid && it.example.is_none())
            };
            let mut around = self.delays.iter_mut().filter(|(key, _)| key.is_around(&inside));
            let between = around
                .find(|(_, delays)| delays.get(&class).is_some_and(is_of_loop))
                .and_then(|(_, delays)| delays.remove(&class));
            let into = self.delays.get_mut(&inside).and_then(|delays| delays.get_mut(&class));
            into.zip(between).into_iter().for_each(|(into, between)| into.lengthen(between));
        }
    }
}
