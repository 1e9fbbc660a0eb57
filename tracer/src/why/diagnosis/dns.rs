//! Diagnoses a lookup of DNS: a query that was lost, a search list, or a slow server.

use std::net::SocketAddr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::table::KnownCause;
use super::{Diagnosis, times};
use crate::base::human::Nanos;
use crate::base::ids::{Pid, Time};
use crate::why::exchanges::Request;
use crate::why::interval::Interval;

pub const PORT: u16 = 53;
/// A resolver asks for the next name of its list within this long.
const PROMPT_NS: u64 = 20_000_000;
/// The names of one search, and of all. With more, the table starts again.
const MAX_SEARCH: usize = 8;
const MAX_NAMES: usize = 1 << 12;
const NAMES_SHOWN: usize = 4;

/// The names that resolvers have tried one after another, for one lookup.
#[derive(Default)]
pub struct Searches {
    /// By process, its last name that was not found, and when.
    not_found: FxHashMap<Pid, (Arc<str>, Time)>,
    /// For each name, the first of its search, and for that all of them.
    firsts: FxHashMap<Arc<str>, Arc<str>>,
    names: FxHashMap<Arc<str>, Vec<Arc<str>>>,
}

/// A request is named `DNS TYPE DOMAIN`.
fn domain(request: &Request) -> &str {
    request.name.rsplit(' ').next().unwrap_or_default()
}

impl Searches {
    pub fn note_answer(&mut self, request: &Request) {
        if self.firsts.len() >= MAX_NAMES || self.not_found.len() >= MAX_NAMES {
            *self = Self::default();
        }
        let (pid, name) = (request.opened_by.pid, Arc::<str>::from(domain(request)));
        let first_label = |name: &str| name.split('.').next().map(str::to_owned);
        if let Some((before, time)) = self.not_found.remove(&pid)
            && before != name
            && first_label(&before) == first_label(&name)
            && (time.0..time.0.saturating_add(PROMPT_NS)).contains(&request.opened.0)
        {
            let first = self.firsts.entry(before.clone()).or_insert(before).clone();
            let names = self.names.entry(first.clone()).or_insert_with(|| vec![first.clone()]);
            if names.len() < MAX_SEARCH && !names.contains(&name) {
                names.push(name.clone());
                self.firsts.insert(name.clone(), first);
            }
        }
        if request.query.is_not_found {
            self.not_found.insert(pid, (name, request.span.end));
        }
    }

    /// For a query that was answered.
    pub fn diagnose(&self, request: &Request) -> Option<Arc<Diagnosis>> {
        self.of_first(self.firsts.get(domain(request))?)
    }

    /// With all that is known by now of the search that begins with this name.
    pub fn of_first(&self, first: &str) -> Option<Arc<Diagnosis>> {
        let names = self.names.get(first)?;
        let (last, others) = names.split_last()?;
        let more = if others.len() > NAMES_SHOWN { ", ..." } else { "" };
        let tried = others[..others.len().min(NAMES_SHOWN)].join(", ");
        let evidence = format!("{} names in a row were not found", others.len());
        let detail = format!("It tried {tried}{more} before {last}.");
        Some(
            Diagnosis::new(KnownCause::DnsSearch, evidence)
                .about(Some(first.into()))
                .with([detail]),
        )
    }
}

/// The part of a query's time in which it was lost.
pub fn of_loss(request: &Request) -> Option<(Interval, Arc<Diagnosis>)> {
    let (until, evidence) = match request.query.resent {
        Some((count, last)) => {
            let until = if request.answered_by.is_some() { last } else { request.span.end };
            let after = Nanos(last.since(request.opened));
            (until, format!("it was sent again {}, with no answer in {after}", times(count.into())))
        }
        None if request.answered_by.is_none() && !request.is_cut => {
            let after = Nanos(request.duration());
            (request.span.end, format!("its socket was closed after {after}, with no answer"))
        }
        None => return None,
    };
    Some((Interval::new(request.span.start, until), lost(request, evidence)))
}

/// For a wait that ran out after one answer had come: a resolver sends two queries in one call.
pub fn of_partial_loss(request: &Request) -> Arc<Diagnosis> {
    lost(request, "one answer came, and the wait for the other ran out".into())
}

pub fn of_open_query(request: &Request, awaited: Interval) -> Arc<Diagnosis> {
    lost(request, format!("it had no answer in {}", Nanos(awaited.nanoseconds())))
}

/// For a wait on a socket of DNS whose query was sent before the attach.
pub fn of_old_query(server: SocketAddr, waited_ns: u64) -> Arc<Diagnosis> {
    let evidence = format!("nothing came from UDP port {PORT} in {}", Nanos(waited_ns));
    let detail = format!("The server is {server}. The query was sent before the trace.");
    Diagnosis::new(KnownCause::DnsLost, evidence).about(Some(server.to_string())).with([detail])
}

fn lost(request: &Request, evidence: String) -> Arc<Diagnosis> {
    let server = request.route.server.clone();
    let at = server.as_ref().map_or(String::new(), |server| format!(", at the server {server}"));
    let detail = format!("It was for {}{at}.", domain(request));
    Diagnosis::new(KnownCause::DnsLost, evidence).about(server).with([detail])
}

pub fn of_slow_answer(request: &Request) -> Option<Arc<Diagnosis>> {
    let evidence = format!("one query was answered, after {}", Nanos(request.duration()));
    let is_plain = request.answered_by.is_some() && request.query.resent.is_none();
    is_plain.then(|| Diagnosis::new(KnownCause::DnsSlow, evidence).with([]))
}
