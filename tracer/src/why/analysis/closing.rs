//! The end of the trace: what is still open ends with it, and the command's path is walked.

use std::cmp::Reverse;
use std::mem::take;
use std::sync::Arc;

use super::{Analysis, causes, circumstances};
use crate::base::ids::Time;
use crate::trace::Thread;
use crate::why::budget::{Budget, BudgetRow};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::conclusion::{Facts, conclude};
use crate::why::exchanges::{ConnectionId, Direction, RequestTotal, RequestTotals};
use crate::why::findings::{Class, Focus, Scale};
use crate::why::interval::Interval;
use crate::why::path::Path;
use crate::why::report::{Culprit, Finding, Report, Subject};
use crate::why::walk::Walk;

/// A command that took this long, and whether it has ended.
struct Walked {
    name: Arc<str>,
    wall_ns: u64,
    has_ended: bool,
    budget: Vec<BudgetRow>,
    path: Option<Box<Path>>,
}

impl Analysis {
    pub(super) fn close(&mut self, end: Time) {
        self.now = end;
        for episode in self.retries.end_all() {
            self.retry_loop(&episode, true);
        }
        self.close_sockets(Some(end));
        self.count_stuck();
        self.is_closed = true;
    }

    fn walk_command(&mut self) -> Option<Walked> {
        let line = self.graph.get(self.command.filter(|_| self.is_about_command())?)?;
        let process = self.graph.process(line)?;
        let end = process.ended.unwrap_or(self.now);
        let began = process.first_exec.unwrap_or(self.start);
        let name: Arc<str> =
            process.first_command().map_or("the command", |it| it.without_directory()).into();
        let (wall_ns, has_ended) = (end.since(began), process.ended.is_some());
        let mut budget = Budget::new();
        let is_drawn = self.options.keeps_paths && wall_ns >= self.threshold;
        budget.shares.path = is_drawn.then(|| Path::new(Interval::new(began, end)).into());
        let path = Interval::new(began, line.ended.unwrap_or(end).min(end));
        Walk::new(&self.graph, self.threshold, u64::MAX, &mut budget).thread(line, path);
        self.works.add(Class::Command, &budget.shares, (&name, wall_ns));
        let path = budget.shares.path.take();
        let budget = if wall_ns < self.threshold {
            Vec::new()
        } else {
            budget.into_rows(wall_ns, &self.short_runs)
        };
        Some(Walked { name, wall_ns, has_ended, budget, path })
    }

    /// The requests that have ended so far.
    pub fn request_totals(&self) -> Vec<RequestTotal> {
        self.rows_of(self.requests.clone())
    }

    fn rows_of(&self, totals: RequestTotals) -> Vec<RequestTotal> {
        let mut rows = totals.into_rows();
        rows.retain(|row| !row.only_connection.is_some_and(|it| self.subscriptions.contains(&it)));
        rows
    }

    /// Comes after [`Event::Closing`](crate::trace::Event::Closing).
    pub fn report(mut self) -> Report {
        self.sum_up()
    }

    /// Takes all that has been counted since the start.
    pub(super) fn sum_up(&mut self) -> Report {
        while self.works.walk_next(&self.graph, Time::MAX).is_some() {}
        let duration_ns = self.now.since(self.start);
        let mut command = self.walk_command();
        let loops = self.short.loops();
        take(&mut self.short).add_to(&mut self.works.causes, self.threshold, duration_ns);
        self.works.causes.join_loops(|hop| causes::loop_of(hop, &loops).is_some());
        let is_subscription =
            |it: Option<ConnectionId>| it.is_some_and(|it| self.subscriptions.contains(&it));
        let totals = take(&mut self.requests);
        let requests = self.rows_of(totals);
        self.works.causes.retain(|class, chain| {
            let request = chain.first().and_then(|hop| hop.request.as_ref());
            class != Class::Sent
                || !request.is_some_and(|it| !it.is_named && is_subscription(it.route.connection))
        });
        let serves = requests.iter().any(|row| row.direction == Direction::Served);
        let (focus, classes) = match &command {
            Some(command) => (Focus::Command(command.wall_ns), &[Class::Command][..]),
            None if serves => (Focus::Requests, &[Class::Served][..]),
            None => (Focus::Threads, &[Class::Sent, Class::Own][..]),
        };
        let count_of = |name: &str| {
            requests.iter().filter(|row| *row.name == *name).map(|row| row.count).sum::<u64>()
        };
        let work = if serves { Direction::Served } else { Direction::Sent };
        let slow_time_of = |name: &str| {
            let rows = requests.iter().filter(|row| *row.name == *name && row.direction == work);
            rows.map(|row| row.slow_ns).fold(0, u64::saturating_add)
        };
        let scale = Scale {
            focus,
            threshold: self.threshold,
            duration: duration_ns,
            count_of: &count_of,
            slow_time_of: &slow_time_of,
            has_requests: !requests.is_empty(),
            runs: &self.runs,
        };
        let ungrouped_ns = self.works.causes.ungrouped_ns;
        let (mut findings, beside) = take(&mut self.works.causes).conclude(&scale);
        for finding in &mut findings {
            name_server(finding, |socket| self.graph.calls.server_of(socket));
            name_client(finding, |socket| self.graph.calls.server_of(socket));
            finding.circumstance = circumstances::of(finding, &self.graph);
            finding.is_time_shared = matches!(finding.subject, Subject::Request { total_ns, queued_ns, .. }
                if total_ns.saturating_sub(queued_ns) / 5 * 4 > self.cpu_ns);
            if finding.cause == Cause::ManyCommands && command.is_some() {
                let runs = self.short_runs.of(&finding.chain[finding.edge].program());
                finding.count = finding.count.max(runs);
            }
        }
        if command.is_none() {
            causes::add_stalled(&mut findings, &self.graph, Interval::new(self.start, self.now));
        }
        causes::complete(&mut findings, &self.graph, &loops, take(&mut self.overflows));
        let totals = classes.iter().find_map(|class| self.works.totals.get(class));
        let (slow_ns, explained_ns) = totals.copied().unwrap_or_default();
        let conclusion = conclude(&Facts {
            focus,
            duration_ns,
            threshold_ns: self.threshold,
            command: command.as_ref().map(|command| &*command.name),
            has_command_ended: command.as_ref().is_some_and(|command| command.has_ended),
            requests: &requests,
            findings: &findings,
            beside: beside.as_ref(),
            slow_ns,
            explained_ns,
            cpu_ns: self.options.follows_work.then_some(self.cpu_ns),
            messages: take(&mut self.messages),
            has_lost: self.has_lost,
            forgotten_requests: self.exchanges.forgotten,
            is_narrowed: self.options.is_narrowed,
        });
        let mut idle =
            Vec::from_iter(take(&mut self.works.idle).into_values().filter(|it| it.count != 0));
        idle.sort_by_key(|waits| Reverse(waits.total_ns));
        Report {
            start: self.start,
            end: self.now,
            threshold_ns: self.threshold,
            conclusion: Some(conclusion),
            findings,
            requests,
            path: command.as_mut().and_then(|it| Some((it.name.clone(), it.path.take()?))),
            target: self.target.as_ref().map(|(_, text)| text.clone()),
            budget: command.map(|command| command.budget).unwrap_or_default(),
            peers: self.peers.clone(),
            ungrouped_ns,
            lost_wakes: take(&mut self.lost_wakes),
            idle,
        }
    }
}

/// A server that the walk did not go into may still have been looked up.
fn name_server(finding: &mut Finding, server_of: impl Fn(u32) -> Option<Thread>) {
    let request = finding.chain[finding.edge].request.as_ref();
    let is_last = finding.edge + 1 == finding.chain.len();
    if let Some(thread) = request.and_then(|request| server_of(request.route.socket))
        && is_last
        && matches!(finding.cause, Cause::Reply | Cause::ManyRequests)
    {
        finding.example.peer.get_or_insert_default().process = Some(thread);
        finding.culprit.get_or_insert(Culprit { thread, stack: None, meanwhile: None });
    }
}

/// So may the client that a lock's holder was waiting for.
fn name_client(finding: &mut Finding, other_end: impl Fn(u32) -> Option<Thread>) {
    let last = finding.chain.last_mut().filter(|hop| hop.label == Label::Idle(Idle::NextRequest));
    if let Some(example) = last.and_then(|hop| hop.example.as_mut())
        && let Some(client) = example.socket.and_then(other_end)
    {
        Arc::make_mut(example).peer.get_or_insert_default().process.get_or_insert(client);
    }
}
