//! Finds the function under which most of a cause's computing lay.
//!
//! One tick's innermost frames are chance: an allocator, a comparison. What many ticks share is not.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::phrases::percent;
use crate::stack::{Frame, Name, Stack};
use crate::why::cause::Cause;
use crate::why::example::is_in_fault;
use crate::why::report::HotSpot;
use crate::why::runtimes::{folded, is_of_runtime, user_code};
use crate::why::walk::Hop;

/// With more, neighbours are joined in pairs.
const MAX_TICKS: usize = 128;
const LEAST_TICKS: usize = 6;
const LEAST_PERCENT: u64 = 60;
/// So many outermost frames are those of a program's start, under which all lies.
const START_FRAMES: usize = 4;

#[derive(Default)]
pub struct Profile {
    /// Stacks, each with its program and the time that it stands for.
    ticks: Vec<(Arc<str>, Arc<Stack>, u64)>,
    total_ns: u64,
    faulting_ns: u64,
}

impl Profile {
    pub fn add_hop(&mut self, hop: &Hop) {
        if hop.cause() != Cause::Computing || hop.diagnosis.is_some() {
            return;
        }
        let faulting = match (&hop.hot, &hop.example) {
            (Some(hot), _) => f64::from(u8::from(hot.kernel.as_deref().is_some_and(is_in_fault))),
            (_, example) => example.as_ref().map_or(0.0, |it| it.faulting_share),
        };
        self.total_ns = self.total_ns.saturating_add(hop.total_ns);
        self.faulting_ns = self.faulting_ns.saturating_add((hop.total_ns as f64 * faulting) as u64);
        let ticks = match (&hop.hot, &hop.example) {
            (Some(hot), _) => hot.user.as_slice(),
            (_, Some(example)) => &example.ticks,
            _ => return,
        };
        let program = hop.program();
        for stack in ticks {
            self.push((program.clone(), stack.clone(), hop.total_ns / ticks.len() as u64));
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.ticks.iter().for_each(|tick| self.push(tick.clone()));
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.faulting_ns = self.faulting_ns.saturating_add(other.faulting_ns);
    }

    /// Whether much of the time went to page faults.
    pub fn is_faulting(&self) -> bool {
        self.faulting_ns > self.total_ns / 4
    }

    fn push(&mut self, tick: (Arc<str>, Arc<Stack>, u64)) {
        if let Some(last) = self.ticks.last_mut().filter(|last| last.1.id == tick.1.id) {
            last.2 = last.2.saturating_add(tick.2);
            return;
        }
        if self.ticks.len() == MAX_TICKS {
            // The lightest, so that no one tick comes to stand for all the early ones.
            self.ticks.sort_by_key(|it| it.2);
            let light = Vec::from_iter(self.ticks.drain(..MAX_TICKS / 2));
            let joined = light.as_chunks().0.iter().map(|[one, other]: &[_; 2]| {
                (other.0.clone(), other.1.clone(), one.2.saturating_add(other.2))
            });
            self.ticks.extend(joined);
        }
        self.ticks.push(tick);
    }

    /// For the hop that tells the cause. None if it would say no more than that hop's own code does.
    pub fn hot_spot(&self, hop: &Hop) -> Option<HotSpot> {
        let program = Some(hop.program()).filter(|_| hop.cause() == Cause::Computing)?;
        let ticks = Vec::from_iter(self.ticks.iter().filter(|tick| tick.0 == program));
        let whole_ns = ticks.iter().map(|tick| tick.2).fold(0, u64::saturating_add);
        let mut under: FxHashMap<&Name, u64> = FxHashMap::default();
        for (_, stack, nanoseconds) in &ticks {
            for function in FxHashSet::from_iter(named(stack).filter_map(|it| it.function.as_ref()))
            {
                *under.entry(function).or_default() += nanoseconds;
            }
        }
        let share =
            |frame: &Frame| frame.function.as_ref().map_or(0, |it| percent(under[it], whole_ns));
        let is_common = |frame: &&Frame| share(frame) >= LEAST_PERCENT;
        let common = |stack: &Stack| {
            FxHashSet::from_iter(named(stack).filter(is_common).map(|it| &it.function)).len()
        };
        let (_, stack, _) = ticks.iter().max_by_key(|tick| (common(&tick.1), tick.2))?;
        let innermost = named(stack).find(is_common)?;
        // A library is known by the function that it was entered by.
        let is_library = innermost.module.as_ref().is_some_and(|it| it.to_string().contains(".so"));
        let outwards = named(stack).skip_while(|it| !std::ptr::eq(*it, innermost));
        let inside = outwards.take_while(|it| is_library && it.module == innermost.module);
        let depth_of = |frame| stack.frames.iter().position(|it| std::ptr::eq(it, frame));
        // One that a thread starts in is the program itself.
        let is_called = |entry: &&Frame| {
            named(stack).skip_while(|it| !std::ptr::eq(*it, *entry)).count() > START_FRAMES
                || stack.cut.is_some()
        };
        let frame = inside.filter(is_common).last().filter(is_called).unwrap_or(innermost);
        let depth = depth_of(frame)?;
        let is_telling = match user_code(&stack.frames) {
            Some(own) => stack.frames[depth + 1..].iter().any(|it| std::ptr::eq(it, own)),
            None => common(stack) > START_FRAMES || stack.cut.is_some(),
        };
        // All that a script does lies under the body of some file, such as `<module>`. So does all that
        // a server does under its `PostgresMain`.
        let is_body = (is_of_runtime(frame) && frame.title().starts_with('<'))
            || frame.title().ends_with("Main");
        (is_telling && !is_body && ticks.len() >= LEAST_TICKS).then(|| HotSpot {
            stack: stack.clone(),
            depth,
            percent: share(frame),
        })
    }
}

/// Inlined frames are there only with `-kk`, which must not change a finding.
fn named(stack: &Stack) -> impl Iterator<Item = &Frame> {
    let is_always_there = |it: &Frame| !it.inlined || is_of_runtime(it);
    folded(&stack.frames).into_iter().filter(move |it| it.function.is_some() && is_always_there(it))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::StackId;
    use crate::trace::{Hot, Thread};
    use crate::why::cause::Label;

    /// Of ticks in a library's `inner`, which its `entry` calls under so many frames of the program's.
    fn hot_function(own_frames: usize) -> String {
        let frame = |function: String, module| Frame {
            function: Some(Name::new(function)),
            module: Some(Name::new(module)),
            ..Frame::default()
        };
        let library =
            ["inner", "a", "b", "c", "entry"].map(|it| frame(it.into(), "/lib/libwork.so"));
        let own = (0..own_frames).map(|it| frame(format!("own{it}"), "/bin/work"));
        let (frames, mut profile) =
            (Vec::from_iter(library.into_iter().chain(own)), Profile::default());
        let hop =
            Hop { total_ns: 1000, ..Hop::new(Thread::default(), Label::Stall(Cause::Computing)) };
        for id in 0..10 {
            let user = Some(Stack::new(StackId(id), frames.clone(), None).into());
            profile.add_hop(&Hop { hot: Some(Hot { kernel: None, user }), ..hop.clone() });
        }
        let spot = profile.hot_spot(&hop).unwrap();
        spot.stack.frames[spot.depth].title().to_string()
    }

    #[test]
    fn a_library_is_known_by_its_entry_unless_the_thread_starts_in_it() {
        assert_eq!([hot_function(5), hot_function(2)], ["entry", "inner"]);
    }
}
