//! What a runtime had to do with a cause, which the one chain that tells a finding may not show.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::phrases::{in_user_code, percent};
use crate::base::human::Nanos;
use crate::why::diagnosis::{Diagnosis, KnownCause, runtimes};
use crate::why::walk::Hop;

const MAX_MODULES: usize = 256;
const NAMED_MODULES: usize = 4;
/// What has less than one part in this many of the time is not told.
const LEAST_PART: u64 = 20;

#[derive(Default)]
pub struct RuntimeParts {
    /// The time that was spent waiting for something of a runtime's, with the longest such wait.
    waits: BTreeMap<KnownCause, (u64, Hop)>,
    modules: BTreeMap<String, u64>,
}

impl RuntimeParts {
    pub fn add_chain(&mut self, chain: &[Hop]) {
        let Some(last) = chain.last() else { return };
        // What another process does cannot hold a GIL.
        let is_apart = |hop: &&Hop| {
            hop.known_cause() == Some(KnownCause::Gil) && hop.thread.pid != last.thread.pid
        };
        if let Some(hop) = chain.iter().find(|hop| hop.waits_through_runtime() && !is_apart(hop)) {
            self.add_wait(hop, last.total_ns);
        }
        if let Some(module) = last.diagnosis.as_ref().and_then(|it| it.module.as_ref()) {
            self.add_module(module, last.total_ns);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.waits.values().for_each(|(total_ns, hop)| self.add_wait(hop, *total_ns));
        other.modules.iter().for_each(|(module, total_ns)| self.add_module(module, *total_ns));
    }

    fn add_wait(&mut self, hop: &Hop, nanoseconds: u64) {
        let Some(cause) = hop.known_cause() else { return };
        let (total_ns, longest) = self.waits.entry(cause).or_insert_with(|| (0, hop.clone()));
        *total_ns = total_ns.saturating_add(nanoseconds);
        if hop.total_ns > longest.total_ns {
            *longest = hop.clone();
        }
    }

    fn add_module(&mut self, module: &str, nanoseconds: u64) {
        if self.modules.len() < MAX_MODULES || self.modules.contains_key(module) {
            let total_ns = self.modules.entry(module.into()).or_default();
            *total_ns = total_ns.saturating_add(nanoseconds);
        }
    }

    /// What is to be added to `chain`, which stands for `total_ns`. That may be of many requests at
    /// once, and so longer than the trace.
    pub fn beyond(&self, chain: &[Hop], total_ns: u64) -> Option<Arc<Diagnosis>> {
        let least = total_ns / LEAST_PART;
        let import = chain.last()?.diagnosis.as_ref().filter(|it| it.cause == KnownCause::Import);
        if let Some(import) = import {
            return Some(runtimes::retold(import, self.slowest_modules(total_ns)?));
        }
        let (waited_ns, hop) = self.waits.values().max_by_key(|(total_ns, _)| *total_ns)?;
        let is_told = chain.iter().any(|it| it.known_cause() == hop.known_cause());
        let wait = hop.diagnosis.as_ref().filter(|_| !is_told && *waited_ns >= least)?;
        let (awaited, place) = (wait.cause.row().awaited, in_user_code(hop));
        let sentence =
            format!("Meanwhile others waited {} for {awaited}{place}.", Nanos(*waited_ns));
        Some(runtimes::retold(wait, sentence))
    }

    fn slowest_modules(&self, whole_ns: u64) -> Option<String> {
        let least = whole_ns / LEAST_PART;
        let mut modules = Vec::from_iter(self.modules.iter().filter(|(_, it)| **it >= least));
        modules.sort_by_key(|(_, total_ns)| Reverse(**total_ns));
        let named = modules.iter().take(NAMED_MODULES);
        let named = Vec::from_iter(
            named.map(|(name, it)| format!("{name} ({}%)", percent(**it, whole_ns))),
        );
        (!named.is_empty()).then(|| format!("By module: {}.", named.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::Pid;
    use crate::stack::{Frame, Name, Stack, StackId};
    use crate::trace::Thread;
    use crate::why::cause::{Cause, Label};

    #[test]
    fn a_wait_for_a_gil_is_no_part_of_what_another_process_computes() {
        let frame = Frame { function: Some(Name::new("take_gil")), ..Frame::default() };
        let diagnosis = runtimes::of_sleep(&Stack::new(StackId(1), vec![frame], None));
        let hop = |pid, cause| Hop {
            total_ns: 1000,
            ..Hop::new(Thread { pid: Pid(pid), ..Thread::default() }, Label::Stall(cause))
        };
        let is_told = |pid| {
            let (mut parts, end) = (RuntimeParts::default(), hop(pid, Cause::Computing));
            parts.add_chain(&[
                Hop { diagnosis: diagnosis.clone(), ..hop(1, Cause::Lock) },
                end.clone(),
            ]);
            parts.beyond(&[end], 1000).is_some()
        };
        assert_eq!([is_told(1), is_told(2)], [true, false]);
    }
}
