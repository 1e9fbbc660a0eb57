//! What a process pays while another one is traced.

use anyhow::Result;

use super::{
    calls::{UNIT, beside_empty_programs, untraced},
    floor::FLOOR,
    redis::has_settled,
    scenario::{Goal, Outcome, Scenario, TRACER, UNTRACED},
    tools::{self, Target},
    trial::Trial,
};

pub const COST: Scenario = Scenario {
    name: "bystander",
    description: "A loop of 300,000 `getppid` that is not traced, while a sleeping process is under \
                  `--why`.",
    figure: UNIT,
    contenders: &[(UNTRACED, untraced), (TRACER, beside_tracer), (FLOOR, beside_empty_programs)],
    goals: &[Goal::AtMost(1.2, FLOOR), Goal::Under(130.0)],
};

fn beside_tracer(trial: &Trial) -> Result<Outcome> {
    let sleeper = trial.start(&["sleep", "600"])?;
    let mut tracer = trial.start(&tools::tracer("--why", Target::Process(sleeper.id())))?;
    let id = tracer.id();
    tracer.wait_until(|| has_settled(id))?;
    let outcome = untraced(trial);
    tracer.interrupt().and(outcome)
}
