//! What a benchmark is: contenders that each give one figure a trial, and goals for tracer's.

use anyhow::Result;

use super::trial::Trial;

/// The contender that goals are about.
pub const TRACER: &str = "tracer";
/// The same job, done by the build that `--against` names.
pub const OTHER_BUILD: &str = "the other build";
/// The contender that runs the work alone.
pub const UNTRACED: &str = "untraced";

pub struct Scenario {
    /// On the command line.
    pub name: &'static str,
    pub description: &'static str,
    pub figure: Figure,
    pub contenders: &'static [Contender],
    pub goals: &'static [Goal],
}

pub type Contender = (&'static str, fn(&Trial) -> Result<Outcome>);

/// What the table shows, with its unit.
pub enum Figure {
    Measured(&'static str),
    /// What was measured, less [`UNTRACED`]'s figure of the same round.
    Added(&'static str),
}

/// A bound on tracer's median.
pub enum Goal {
    /// As a multiple of that contender's figure of the same round.
    AtMost(f64, &'static str),
    AtLeast(f64, &'static str),
    /// In the scenario's unit.
    Under(f64),
    /// The same for every contender, each of which is a job of tracer's.
    AllUnder(f64),
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Figure(f64),
    /// This many events are missing from the output, so the figure would flatter.
    Lost(u64),
    Failed,
}

impl Outcome {
    pub fn unless_lost(figure: f64, lost: u64) -> Self {
        if lost == 0 { Self::Figure(figure) } else { Self::Lost(lost) }
    }
}
