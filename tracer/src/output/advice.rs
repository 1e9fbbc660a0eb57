//! What the views advise when something is missing. It is never what has been done already.

use crate::syscall::Set;
use crate::syscall::selection::{Explain, Selection};

const MAX_RING_BYTES: usize = 1 << 30;

/// Where the records come from.
#[derive(Clone, Debug)]
pub enum Origin {
    Live {
        /// The size that `--buffer` gave.
        buffer: Option<usize>,
        /// The lines go to standard error, which a file would outrun.
        has_slow_lines: bool,
    },
    /// With what it was recorded.
    Recording(Box<Selection>),
    OtherTool,
}

#[derive(Clone, Debug, Default)]
pub struct Advice {
    pub origin: Origin,
    pub selection: Selection,
    /// `--stack-on` was given, beside which `-k` chooses nothing.
    pub has_conditions: bool,
    pub has_symfs: bool,
    pub has_flamegraph: bool,
}

impl Default for Origin {
    fn default() -> Self {
        Self::Live { buffer: None, has_slow_lines: false }
    }
}

impl Advice {
    /// What the source was asked for.
    fn traced(&self) -> &Selection {
        match &self.origin {
            Origin::Recording(selection) => selection,
            _ => &self.selection,
        }
    }

    pub fn against_loss(&self, has_lost_samples: bool) -> String {
        let mut steps = Vec::new();
        if has_lost_samples {
            steps.push("sample less often".to_owned());
        }
        match self.origin {
            Origin::Live { buffer, has_slow_lines } => {
                steps.push(self.select_less());
                if has_slow_lines {
                    steps.push("write to a file (-o)".into());
                }
                match buffer {
                    None => steps.push("give a larger --buffer".into()),
                    Some(MAX_RING_BYTES..) => {}
                    Some(bytes) => steps.push(format!("raise --buffer above {}", size(bytes))),
                }
            }
            Origin::Recording(_) => {
                steps.extend([self.select_less(), "give a larger --buffer".into()])
            }
            Origin::OtherTool => {
                steps.extend(["choose fewer events".into(), "give perf a larger -m".into()]);
            }
        }
        let last = steps.pop().unwrap_or_default();
        let steps =
            if steps.is_empty() { last } else { format!("{}, or {last}", steps.join(", ")) };
        match self.origin {
            Origin::Live { .. } => steps,
            _ => format!("record again, and {steps}"),
        }
    }

    fn select_less(&self) -> String {
        let traced = self.traced();
        let has_all_stacks = traced.stacks.calls == Some(Set::all()) && traced.explain.is_none();
        let untried = [
            ("-e trace=", traced.calls == Set::all()),
            ("--slow", traced.slow.is_none()),
            ("--stack-on", has_all_stacks),
        ];
        let flags = Vec::from_iter(untried.into_iter().filter(|it| it.1).map(|it| it.0));
        match flags.is_empty() {
            true => "select still less".into(),
            false => format!("select less ({})", flags.join(", ")),
        }
    }

    /// A sentence on why a finished call has no stack.
    pub fn for_stack(&self) -> &'static str {
        let has_all = |selection: &Selection| selection.stacks.calls == Some(Set::all());
        match &self.origin {
            _ if self.has_conditions => "Only calls that meet a condition of --stack-on get one.",
            _ if has_all(&self.selection) => "None could be taken or kept.",
            Origin::Recording(traced) if has_all(traced) => "-k shows one for every call.",
            Origin::Recording(_) => "A recording has one on every call if it is made with -k.",
            Origin::OtherTool => "The file has none for it.",
            Origin::Live { .. } => "-k takes one on every call.",
        }
    }

    pub fn for_stack_in_progress(&self) -> &'static str {
        match self.selection.stuck {
            None => "--stuck takes the stacks of calls in progress.",
            Some(_) => "It has no stack yet.",
        }
    }

    pub fn for_explanation(&self) -> Option<&'static str> {
        let is_asked = self.selection.explain == Some(Explain::Why);
        (!is_asked).then_some("--why tells where a slow call's time went, and who woke it.")
    }
}

/// As `--buffer` takes it.
fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{}M", bytes >> 20) } else { format!("{}K", bytes >> 10) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_in_a_file_of_perfs_is_met_with_perfs_flag() {
        assert_eq!(
            Advice { origin: Origin::OtherTool, ..Advice::default() }.against_loss(false),
            "record again, and choose fewer events, or give perf a larger -m"
        );
    }
}
