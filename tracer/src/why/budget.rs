//! Where a command's wall time went, along its critical path.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::cause::{Cause, Idle, Label};
use super::findings::Shares;
use super::graph::Wait;
use super::runs::Runs;
use super::walk::{Hop, Sink};
use crate::base::ids::Pid;
use crate::syscall;

/// A command line has a row of its own from one part in this many of the wall time.
const OWN_ROW: u64 = 20;
/// A row under one part in this many joins the other small ones.
const SMALL_ROW: u64 = 200;
/// From this many on, the small requests to one server share a row.
const MANY_NAMES: usize = 4;
const SHORT_RUNS: &str = "short runs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetRow {
    pub what: String,
    /// None for the time that is unexplained, and for the small rows together.
    pub command: Option<String>,
    /// Of processes.
    pub count: u64,
    pub total_ns: u64,
}

#[derive(Default)]
pub struct Budget {
    pub shares: Shares,
    /// By program, command line and activity.
    parts: BTreeMap<(Arc<str>, String, String), Part>,
}

#[derive(Default)]
struct Part {
    total_ns: u64,
    processes: Vec<Pid>,
    /// Whose replies it waited for.
    server: Option<String>,
}

impl Sink for Budget {
    fn take(&mut self, chain: &[Hop]) {
        self.shares.take(chain);
        let (Some(last), Some(hop)) = (chain.last(), chain.iter().rfind(|hop| !hop.is_peer)) else {
            return;
        };
        let text = hop
            .command
            .as_ref()
            .map_or_else(|| hop.program().to_string(), |it| it.without_directory().into());
        let part = self.parts.entry((hop.program(), text, activity(hop))).or_default();
        part.total_ns = part.total_ns.saturating_add(last.total_ns);
        if let Some(request) = hop.request.as_ref().filter(|_| part.processes.is_empty())
            && hop.diagnosis.is_none()
            && !hop.is_brief
        {
            part.server = request.route.server.clone();
        }
        if part.processes.last() != Some(&hop.thread.pid) {
            part.processes.push(hop.thread.pid);
        }
    }

    fn revoke_idle(&mut self, wait: &Wait) {
        self.shares.revoke_idle(wait);
    }
}

fn activity(hop: &Hop) -> String {
    let call =
        || hop.call.map_or("a page fault".into(), |(abi, it)| syscall::name(abi, it).to_string());
    match (hop.cause(), &hop.request) {
        (Cause::CpuWait, _) => "waiting for a CPU".into(),
        _ if let Some(module) = hop.diagnosis.as_ref().and_then(|it| it.module.as_ref()) => {
            format!("importing {module}")
        }
        _ if let Some(cause) = hop.known_cause().filter(|it| it.row().gathers_as.is_some()) => {
            cause.row().title.into()
        }
        _ if hop.is_brief => SHORT_RUNS.into(),
        (_, Some(request)) => format!("waiting for {}", request.name),
        (Cause::Computing | Cause::InKernel, _) => "running".into(),
        (Cause::Sleep, _) => "sleeping".into(),
        (Cause::Disk, _) => "in disk wait".into(),
        (Cause::Throttled, _) => "throttled".into(),
        (Cause::Stopped, _) => "stopped".into(),
        (Cause::Lock | Cause::FileLock | Cause::Deadlock, _) => "waiting for a lock".into(),
        (Cause::RetryLoop, _) => format!("retrying {}", call()),
        _ if hop.label == Label::Idle(Idle::Child) => "waiting for a child".into(),
        _ => format!("waiting in {}", call()),
    }
}

impl Budget {
    pub fn new() -> Self {
        Self { shares: Shares::of_work(), ..Self::default() }
    }

    pub fn into_rows(self, wall_ns: u64, short_runs: &Runs) -> Vec<BudgetRow> {
        let mut merged: BTreeMap<(String, String), (Option<String>, Part)> = BTreeMap::new();
        // By program and name, and then by server: the requests that have too little time for a row.
        let mut by_name: BTreeMap<_, u64> = BTreeMap::new();
        for ((program, _, what), part) in &self.parts {
            let key = (program.clone(), part.server.clone(), what.clone());
            *by_name.entry(key).or_default() += part.total_ns;
        }
        by_name
            .retain(|(_, server, _), total_ns| server.is_some() && *total_ns < wall_ns / OWN_ROW);
        let mut names: BTreeMap<_, usize> = BTreeMap::new();
        by_name.keys().for_each(|(it, server, _)| *names.entry((it, server)).or_default() += 1);
        for ((program, text, mut what), part) in self.parts {
            if by_name.contains_key(&(program.clone(), part.server.clone(), what.clone()))
                && names[&(&program, &part.server)] >= MANY_NAMES
                && let Some(server) = &part.server
            {
                what = format!("waiting for {server}");
            }
            let has_own_row = part.total_ns >= wall_ns / OWN_ROW && what != SHORT_RUNS;
            let name = if has_own_row { text.clone() } else { program.to_string() };
            let (command, sum) = merged.entry((name, what)).or_default();
            let is_same = command.as_ref().is_none_or(|it| *it == text);
            *command = Some(if is_same { text } else { format!("{program} ...") });
            sum.total_ns = sum.total_ns.saturating_add(part.total_ns);
            sum.processes.extend(part.processes);
        }
        let mut rows =
            Vec::from_iter(merged.into_iter().map(|((name, what), (command, mut part))| {
                part.processes.sort();
                part.processes.dedup();
                let all_runs = if what == SHORT_RUNS { short_runs.of(&name) } else { 0 };
                BudgetRow {
                    what,
                    command,
                    count: all_runs.max(part.processes.len() as u64),
                    total_ns: part.total_ns,
                }
            }));
        rows.sort_by_key(|row| Reverse(row.total_ns));
        let sum =
            |rows: &[BudgetRow]| rows.iter().map(|row| row.total_ns).fold(0, u64::saturating_add);
        let unexplained = wall_ns.saturating_sub(sum(&rows));
        let large = rows.partition_point(|row| row.total_ns >= wall_ns / SMALL_ROW);
        let rest = |what: &str, count, total_ns| BudgetRow {
            what: what.into(),
            command: None,
            count,
            total_ns,
        };
        if rows.len() > large + 1 {
            let small = rows.split_off(large);
            rows.push(rest("smaller parts", small.iter().map(|row| row.count).sum(), sum(&small)));
        }
        if unexplained != 0 {
            rows.push(rest("unexplained", 0, unexplained));
        }
        rows
    }
}
