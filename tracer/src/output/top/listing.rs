//! The three lists on the screen: the model, as the controls group, filter and sort it.

use std::cmp::Reverse;
use std::rc::Rc;

use super::controls::{Controls, Group, Pane, Sort, Window};
use super::model::{Model, Period, SECOND};
use super::stats::{RECENT_SECONDS, Stats};

#[derive(Default)]
pub struct Listing {
    pub rows: Vec<(String, Stats)>,
    pub in_progress: Vec<Rc<Period>>,
    pub slow: Vec<Rc<Period>>,
    /// The slow idle waits that are left out.
    pub hidden_waits: usize,
    /// Of all rows, whatever the filter.
    pub sum: Stats,
    /// The time that the rows cover.
    pub window_ns: u64,
    pub now: u64,
}

impl Listing {
    pub fn new(model: &Model, controls: &Controls) -> Self {
        let first = (controls.window == Window::Recent)
            .then(|| (model.elapsed / SECOND).saturating_sub(RECENT_SECONDS));
        let mut rows = match controls.group {
            Group::Syscall => model.by_syscall.since(first),
            Group::Thread => model.by_thread.since(first),
            Group::File => model.by_file.since(first),
        };
        let mut sum = Stats::default();
        rows.iter().for_each(|(_, stats)| sum.merge(stats));

        let filter = controls.filter.to_lowercase();
        let matches = |text: &str| filter.is_empty() || text.to_lowercase().contains(&filter);
        rows.retain(|(name, _)| matches(name));
        rows.sort_by_cached_key(|(name, stats)| {
            let weight = match controls.sort {
                Sort::Name => None,
                Sort::Calls => Some(stats.calls),
                Sort::Errors => Some(stats.failures()),
                Sort::Time => Some(stats.total_ns),
                Sort::P50 => stats.percentile(50),
                Sort::P99 => stats.percentile(99),
                Sort::Max => stats.max_ns(),
            };
            (controls.sort == Sort::Time && stats.is_idle(), Reverse(weight), name.clone())
        });
        if controls.is_inverted {
            rows.reverse();
        }

        let is_wanted =
            |span: &&Rc<Period>| matches(&span.text) || matches(&span.thread.to_string());
        let mut in_progress: Vec<_> =
            model.in_progress.values().filter(is_wanted).cloned().collect();
        in_progress.sort_by_key(|span| (span.is_wait, span.began));
        let mut slow: Vec<_> = model.slow.iter().filter(is_wanted).cloned().collect();
        let waits = model.slow_waits.iter().filter(is_wanted);
        let hidden_waits = if controls.shows_waits { 0 } else { waits.clone().count() };
        slow.extend(waits.filter(|_| controls.shows_waits).cloned());
        slow.sort_by_key(|span| Reverse(span.began.saturating_add(span.duration)));

        let window_ns = model.elapsed - first.unwrap_or(0) * SECOND;
        Self { rows, in_progress, slow, hidden_waits, sum, window_ns, now: model.elapsed }
    }

    pub fn spans(&self, pane: Pane) -> &[Rc<Period>] {
        if pane == Pane::InProgress { &self.in_progress } else { &self.slow }
    }

    /// What each line of a pane is known by, however the order changes.
    pub fn identities(&self, pane: Pane) -> Vec<String> {
        let of_span = |span: &Rc<Period>| format!("{} {}", span.thread.tid, span.began);
        match pane {
            Pane::Table => self.rows.iter().map(|(name, _)| name.clone()).collect(),
            _ => self.spans(pane).iter().map(of_span).collect(),
        }
    }

    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 * SECOND as f64 / self.window_ns.max(1) as f64
    }

    /// How long a span took, or has taken so far.
    pub fn length(&self, span: &Period) -> u64 {
        if span.is_unfinished { self.now.saturating_sub(span.began) } else { span.duration }
    }
}
