//! From the outcomes of trials to Markdown.

use std::thread;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{
    estimate::{Estimate, number},
    scenario::{Figure, Goal, OTHER_BUILD, Outcome, Scenario, TRACER, UNTRACED},
};

pub fn machine(sh: &Shell) -> Result<String> {
    let processors = sh.read_file("/proc/cpuinfo")?;
    let model = processors
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1))
        .unwrap_or("an unnamed processor");
    let count = thread::available_parallelism()?;
    let kernel = cmd!(sh, "uname -srm").read()?;
    let load = sh.read_file("/proc/loadavg")?;
    let load = load.split(' ').next().unwrap_or_default();
    let mut peers = Vec::new();
    for peer in ["perf", "bpftrace", "strace"] {
        let version = cmd!(sh, "{peer} --version").read()?;
        let number = version.lines().next().and_then(|line| line.rsplit(' ').next());
        peers.push(format!("{peer} {}", number.unwrap_or_default()));
    }
    let peers = peers.join(", ");
    Ok(format!("{count} CPUs of {model}, {kernel}, load {load} at the start. Peers: {peers}."))
}

/// One contender's trials.
struct Row {
    name: &'static str,
    /// By round. None for a trial that does not count.
    figures: Vec<Option<f64>>,
    lost: u64,
}

impl Row {
    fn new(name: &'static str, outcomes: &[Outcome]) -> Self {
        let figure = |it: &Outcome| if let Outcome::Figure(it) = *it { Some(it) } else { None };
        let lost = |it: &Outcome| if let Outcome::Lost(events) = *it { events } else { 0 };
        Self {
            name,
            figures: outcomes.iter().map(figure).collect(),
            lost: outcomes.iter().map(lost).sum(),
        }
    }

    fn estimate(&self) -> Option<Estimate> {
        Estimate::of(self.figures.iter().flatten().copied())
    }

    /// Each figure meets the other's of the same round.
    fn paired(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        let pairs = self.figures.iter().zip(&other.figures);
        let figures = pairs.map(|(own, others)| Some(combine((*own)?, (*others)?))).collect();
        Self { figures, ..*self }
    }

    /// A cost so small that it came out below nothing is no cheaper to beat.
    fn ratio_to(&self, other: &Self) -> Option<Estimate> {
        self.paired(other, |own, others| own / others.max(0.0)).estimate()
    }
}

/// `trials` has the name and the outcomes of each contender.
pub fn scenario(scenario: &Scenario, trials: &[(&'static str, Vec<Outcome>)]) -> String {
    let mut rows = Vec::from_iter(trials.iter().map(|(name, outcomes)| Row::new(name, outcomes)));
    let mut text = format!("### {}\n\n{}", scenario.name, scenario.description);
    let unit = match scenario.figure {
        Figure::Measured(unit) => unit.to_owned(),
        Figure::Added(unit) => {
            let alone = rows.extract_if(.., |row| row.name == UNTRACED).next();
            let Some((estimate, alone)) = alone.and_then(|it| Some((it.estimate()?, it))) else {
                return text + " No result: there is no untraced figure.\n";
            };
            text += &format!(" Untraced: {} {unit}.", estimate.show(number));
            rows = rows.iter().map(|row| row.paired(&alone, |own, alone| own - alone)).collect();
            format!("added {unit}")
        }
    };

    text += &format!("\n\n| | {unit} | tracer's ratio to it | trials that count | lost events |\n");
    text += "|---|--:|--:|--:|--:|\n";
    for row @ Row { name, figures, lost } in &rows {
        let figure = row.estimate().map_or("no result".into(), |it| it.show(number));
        let ratio = ratio(&rows, name).filter(|_| *name != TRACER);
        let ratio = ratio.map(|it| it.show(number)).unwrap_or_default();
        let (counted, trials) = (figures.iter().flatten().count(), figures.len());
        text += &format!("| {name} | {figure} | {ratio} | {counted} of {trials} | {lost} |\n");
    }
    text += "\n";
    scenario.goals.iter().fold(text, |text, goal| text + &verdict(goal, &rows, &unit))
}

fn ratio(rows: &[Row], peer: &str) -> Option<Estimate> {
    let named = |name| rows.iter().find(|row| row.name == name);
    named(TRACER)?.ratio_to(named(peer)?)
}

fn verdict(goal: &Goal, rows: &[Row], unit: &str) -> String {
    let is_judged = |row: &&Row| match goal {
        Goal::AllUnder(_) => row.name != OTHER_BUILD,
        _ => row.name == TRACER,
    };
    let judged = rows.iter().filter(is_judged);
    let (wanted, estimate) = match *goal {
        Goal::AtMost(bound, peer) => (format!("at most {bound}× {peer}"), ratio(rows, peer)),
        Goal::AtLeast(bound, peer) => (format!("at least {bound}× {peer}"), ratio(rows, peer)),
        Goal::Under(bound) | Goal::AllUnder(bound) => {
            let estimates = judged.clone().filter_map(Row::estimate);
            (
                format!("under {bound} {unit}"),
                estimates.max_by(|a, b| a.median.total_cmp(&b.median)),
            )
        }
    };
    let Some(estimate) = estimate else { return format!("- Goal: {wanted}. No result.\n") };
    let figure = estimate.show(number);
    if judged.flat_map(|row| &row.figures).any(Option::is_none) {
        return format!("- Goal: {wanted}. Missed: {figure}, but not every trial counts.\n");
    }
    let verdict = estimate.verdict(|figure| match *goal {
        Goal::AtMost(bound, _) => figure <= bound,
        Goal::AtLeast(bound, _) => figure >= bound,
        Goal::Under(bound) | Goal::AllUnder(bound) => figure < bound,
    });
    format!("- Goal: {wanted}. {verdict}: **{figure}**.\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use Outcome::{Failed, Lost};

    fn report(untraced: &[f64], tracer: &[Outcome], peer: &[Outcome]) -> String {
        const SCENARIO: Scenario = Scenario {
            name: "test",
            description: "",
            figure: Figure::Added("ns"),
            contenders: &[],
            goals: &[Goal::AtMost(0.5, "peer")],
        };
        let trials =
            [(UNTRACED, figures(untraced)), (TRACER, tracer.to_vec()), ("peer", peer.to_vec())];
        scenario(&SCENARIO, &trials)
    }

    fn figures(values: &[f64]) -> Vec<Outcome> {
        values.iter().copied().map(Outcome::Figure).collect()
    }

    #[test]
    fn a_ratio_is_taken_within_each_round_so_that_the_machines_speed_cancels() {
        let speeds = [1.0, 3.0, 2.0, 1.0, 5.0, 1.0];
        let times = |usual: f64| speeds.map(|speed| usual * speed);
        let text = report(&times(100.0), &figures(&times(500.0)), &figures(&times(1100.0)));
        assert!(text.contains("| tracer | 600 (400–2000) |  | 6 of 6 | 0 |"), "{text}");
        assert!(text.contains("Met: **0.400 (0.400–0.400)**"), "{text}");
    }

    #[test]
    fn goal_is_missed_if_tracer_lost_events_in_any_trial() {
        let text = report(&[200.0; 2], &[Outcome::Figure(300.0), Lost(7)], &figures(&[1200.0; 2]));
        assert!(text.contains("| 1 of 2 | 7 |") && text.contains("Missed"), "{text}");
    }

    #[test]
    fn goal_for_all_goes_by_the_highest_median() {
        let rows = [Row::new("one", &figures(&[10.0; 6])), Row::new("other", &figures(&[30.0; 6]))];
        assert!(verdict(&Goal::AllUnder(20.0), &rows, "MB").contains("Missed: **30.0 "));
        assert!(verdict(&Goal::AllUnder(40.0), &rows, "MB").contains("Met: **30.0 "));
    }

    #[test]
    fn peer_that_always_lost_events_gives_no_ratio() {
        let text = report(&[200.0; 2], &figures(&[300.0; 2]), &[Lost(1), Failed]);
        assert!(text.contains("| peer | no result |") && text.contains("No result."), "{text}");
    }
}
