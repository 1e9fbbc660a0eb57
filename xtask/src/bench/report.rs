//! From the outcomes of trials to Markdown.

use std::thread;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::scenario::{Figure, Goal, Outcome, Scenario, TRACER, UNTRACED};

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
    /// Of the trials that count, in rising order.
    figures: Vec<f64>,
    trials: usize,
    lost: u64,
}

impl Row {
    fn new(name: &'static str, outcomes: &[Outcome]) -> Self {
        let mut row = Self { name, figures: Vec::new(), trials: outcomes.len(), lost: 0 };
        for outcome in outcomes {
            match *outcome {
                Outcome::Figure(figure) => row.figures.push(figure),
                Outcome::Lost(events) => row.lost += events,
                Outcome::Failed => {}
            }
        }
        row.figures.sort_by(f64::total_cmp);
        row
    }

    fn median(&self) -> Option<f64> {
        let last = self.figures.len().checked_sub(1)?;
        Some(self.figures[last / 2].midpoint(self.figures[last.div_ceil(2)]))
    }
}

/// `outcomes` has the trials of each contender, in the scenario's order.
pub fn scenario(scenario: &Scenario, outcomes: &[Vec<Outcome>]) -> String {
    let mut rows: Vec<_> = (scenario.contenders.iter().zip(outcomes))
        .map(|((name, _), outcomes)| Row::new(name, outcomes))
        .collect();
    let mut text = format!("### {}\n\n{}", scenario.name, scenario.description);
    let unit = match scenario.figure {
        Figure::Measured(unit) => unit.to_owned(),
        Figure::Added(unit) => {
            let Some(baseline) = median(&rows, UNTRACED) else {
                return text + " No result: there is no untraced figure.\n";
            };
            text += &format!(" Untraced: {} {unit}.", number(baseline));
            rows.retain(|row| row.name != UNTRACED);
            rows.iter_mut().flat_map(|row| &mut row.figures).for_each(|figure| *figure -= baseline);
            format!("added {unit}")
        }
    };

    text += &format!("\n\n| | median, {unit} | range | trials that count | lost events |\n");
    text += "|---|--:|--:|--:|--:|\n";
    for row @ Row { name, figures, trials, lost } in &rows {
        let median = row.median().map_or("no result".into(), number);
        let ends = figures.first().zip(figures.last());
        let range = ends.map(|(low, high)| format!("{}–{}", number(*low), number(*high)));
        let (range, counted) = (range.unwrap_or_default(), figures.len());
        text += &format!("| {name} | {median} | {range} | {counted} of {trials} | {lost} |\n");
    }
    text += "\n";
    scenario.goals.iter().fold(text, |text, goal| text + &verdict(goal, &rows, &unit))
}

fn median(rows: &[Row], name: &str) -> Option<f64> {
    rows.iter().find(|row| row.name == name)?.median()
}

fn verdict(goal: &Goal, rows: &[Row], unit: &str) -> String {
    let judged = rows.iter().filter(|row| row.name == TRACER || matches!(goal, Goal::AllUnder(_)));
    let ours = judged.clone().filter_map(Row::median).reduce(f64::max);
    let ratio = |peer| Some(ours? / median(rows, peer).filter(|median| *median > 0.0)?);
    let (wanted, result) = match *goal {
        Goal::AtMost(bound, peer) => (
            format!("at most {bound}× {peer}"),
            ratio(peer).map(|ratio| (format!("{ratio:.2}×"), ratio <= bound)),
        ),
        Goal::AtLeast(bound, peer) => (
            format!("at least {bound}× {peer}"),
            ratio(peer).map(|ratio| (format!("{ratio:.2}×"), ratio >= bound)),
        ),
        Goal::Under(bound) | Goal::AllUnder(bound) => (
            format!("under {bound} {unit}"),
            ours.map(|ours| (format!("{} {unit}", number(ours)), ours < bound)),
        ),
    };
    let whole = judged.clone().all(|row| row.figures.len() == row.trials);
    match result {
        None => format!("- Goal: {wanted}. No result.\n"),
        Some((figure, _)) if !whole => {
            format!("- Goal: {wanted}. Missed: {figure}, but not every trial counts.\n")
        }
        Some((figure, true)) => format!("- Goal: {wanted}. Met: **{figure}**.\n"),
        Some((figure, false)) => format!("- Goal: {wanted}. Missed: **{figure}**.\n"),
    }
}

fn number(value: f64) -> String {
    format!("{value:.*}", usize::from(value.abs() < 100.0))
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
            contenders: &[
                (UNTRACED, |_| Ok(Failed)),
                (TRACER, |_| Ok(Failed)),
                ("peer", |_| Ok(Failed)),
            ],
            goals: &[Goal::AtMost(0.5, "peer")],
        };
        scenario(&SCENARIO, &[figures(untraced), tracer.to_vec(), peer.to_vec()])
    }

    fn figures(values: &[f64]) -> Vec<Outcome> {
        values.iter().copied().map(Outcome::Figure).collect()
    }

    #[test]
    fn ratio_is_of_the_medians_less_the_untraced_one() {
        let text = report(&[900.0, 200.0, 100.0], &figures(&[700.0, 500.0]), &figures(&[1200.0]));
        assert!(text.contains("| tracer | 400 | 300–500 | 2 of 2 | 0 |"), "{text}");
        assert!(text.contains("Met: **0.40×**"), "{text}");
    }

    #[test]
    fn goal_is_missed_if_tracer_lost_events_in_any_trial() {
        let text = report(&[200.0], &[Outcome::Figure(300.0), Lost(7)], &figures(&[1200.0]));
        assert!(text.contains("| 1 of 2 | 7 |") && text.contains("Missed"), "{text}");
    }

    #[test]
    fn goal_for_all_goes_by_the_highest_median() {
        let rows = [Row::new("one", &figures(&[10.0])), Row::new("other", &figures(&[30.0]))];
        assert!(verdict(&Goal::AllUnder(20.0), &rows, "MB").contains("Missed: **30.0 MB**"));
        assert!(verdict(&Goal::AllUnder(40.0), &rows, "MB").contains("Met: **30.0 MB**"));
    }

    #[test]
    fn peer_that_always_lost_events_gives_no_ratio() {
        let text = report(&[200.0], &figures(&[300.0]), &[Lost(1), Failed]);
        assert!(text.contains("| peer | no result |") && text.contains("No result."), "{text}");
    }
}
