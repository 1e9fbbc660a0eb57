//! What a server at full load keeps of its rate while it is watched, and what a request then costs.
//!
//! The load never pauses. Each round attaches each watcher in turn for a short window, so that all meet
//! the machine at much the same speed.

mod meter;
pub mod services;

use std::{fs, path::Path, thread, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    estimate::{Estimate, number},
    floor::{self, FLOOR},
    scenario::{OTHER_BUILD, UNTRACED},
    tools::{self, Target},
    trial::{Trial, in_turn},
};
use meter::Reading;
use services::Service;

const WINDOW_MS: u64 = 320;
/// For the attach, and the symbols that the first stacks need.
const SETTLING: Duration = Duration::from_millis(400);
const LEAST_SHARE: f64 = 0.9;

const WHY: &str = "--why";
/// What it keeps is short, so that it is dropping old rounds by the time of the window, as it would for weeks.
const RECORDER: &str = "--why --record kept.data --keep 200ms --on slow=10s";

#[derive(Clone, Copy)]
enum Watcher<'a> {
    None,
    Floor,
    Tracer(&'a Path, &'static str),
}

/// Runs the rounds of one service, and gives their report.
pub fn measure(
    service: &Service,
    (tracer, other): (&Path, Option<&Path>),
    rounds: usize,
    percent: u64,
) -> Result<String> {
    let mut watchers = vec![
        (UNTRACED, Watcher::None),
        (FLOOR, Watcher::Floor),
        ("`--why`", Watcher::Tracer(tracer, WHY)),
        ("the flight recorder", Watcher::Tracer(tracer, RECORDER)),
    ];
    watchers.extend(other.map(|other| (OTHER_BUILD, Watcher::Tracer(other, WHY))));
    let home = Trial::new(tracer, percent)?;
    let running = service.start(&home)?;
    thread::sleep(SETTLING);
    let window = Duration::from_millis(home.size(WINDOW_MS));
    let mut readings = vec![Vec::new(); watchers.len()];
    for index in in_turn(service.name, watchers.len(), rounds) {
        readings[index].push(watch(watchers[index].1, running.server.id(), window)?);
    }
    running.client.interrupt()?;
    running.server.interrupt()?;
    Ok(report(service, &watchers, &readings))
}

fn watch(watcher: Watcher, server: u32, window: Duration) -> Result<Reading> {
    let (binary, flags) = match watcher {
        Watcher::None => return meter::read(window, server, None),
        Watcher::Floor => {
            let _links = floor::attach(floor::ON_CALLS)?;
            return meter::read(window, server, None);
        }
        Watcher::Tracer(binary, flags) => (binary, flags),
    };
    let trial = Trial::new(binary, 100)?;
    let mut tracer =
        trial.start(&tools::tracer(&format!("--json {flags}"), Target::Process(server)))?;
    // The output begins once the targets are traced.
    tracer
        .wait_until(|| Ok(fs::metadata(trial.path(tools::OUTPUT)).is_ok_and(|it| it.len() != 0)))?;
    thread::sleep(SETTLING);
    let reading = meter::read(window, server, Some(tracer.id()))?;
    tracer.interrupt()?;
    let (lost, seen) = (tools::tracer_losses(&trial)?, requests_seen(&trial)?);
    ensure!(lost == 0, "{lost} events were lost");
    ensure!(seen >= reading.requests, "only {seen} of {} requests were seen", reading.requests);
    Ok(reading)
}

fn requests_seen(trial: &Trial) -> Result<u64> {
    let lines: Vec<Value> =
        trial.read(tools::OUTPUT)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let served = lines.iter().filter(|it| it["type"] == "requests" && it["direction"] == "served");
    Ok(served.filter_map(|it| it["count"].as_u64()).sum())
}

/// The first of the watchers is none.
fn report(service: &Service, watchers: &[(&str, Watcher)], readings: &[Vec<Reading>]) -> String {
    let mut text = format!("### {}\n\n{}\n\n", service.name, service.description);
    text += "| | requests a second | share of the untraced rate, % | server's CPU, µs a request | \
             of which added | tracer's CPU, µs a request |\n|---|--:|--:|--:|--:|--:|\n";
    let mut goals = String::new();
    for (&(name, watcher), own) in watchers.iter().zip(readings) {
        let estimate = |figure: fn(&Reading, &Reading) -> f64| {
            Estimate::of(own.iter().zip(&readings[0]).map(|(own, alone)| figure(own, alone)))
        };
        let (is_watched, is_tracer) =
            (!matches!(watcher, Watcher::None), matches!(watcher, Watcher::Tracer(..)));
        let share = estimate(|own, alone| 100.0 * own.rate / alone.rate).filter(|_| is_watched);
        let cells = [
            estimate(|own, _| own.rate),
            share,
            estimate(|own, _| own.server),
            estimate(|own, alone| own.server - alone.server).filter(|_| is_watched),
            estimate(|own, _| own.tracer).filter(|_| is_tracer),
        ];
        let cells = cells.map(|cell| cell.map(|it| it.show(number)).unwrap_or_default());
        text += &format!("| {name} | {} |\n", cells.join(" | "));
        if let Some(share) = share.filter(|_| is_tracer && name != OTHER_BUILD) {
            let least = 100.0 * LEAST_SHARE;
            let (verdict, share) = (share.verdict(|it| it >= least), share.show(number));
            goals += &format!("- Goal: at least {least}% under {name}. {verdict}: **{share}**.\n");
        }
    }
    text + "\n" + &goals
}
