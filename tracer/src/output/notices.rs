//! What the tracer says about the trace: who is attached and detached, and what is missing from it.

use std::collections::BTreeMap;

use crate::base::ids::{Pid, Tid};
use crate::trace::{Event, Origin, Totals};

/// Which threads' coming and going is worth a notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chatter {
    #[default]
    None,
    /// Each process that was attached to.
    Processes,
    /// Each thread, as strace has it.
    Threads,
}

/// What helps against losses, which depends on where the records come from.
#[derive(Clone, Copy, Debug)]
pub enum LossRemedy {
    TraceAgain,
    RecordAgain,
    RecordAgainWithPerf,
}

pub enum Notice {
    Chatter(String),
    /// It cannot be silenced.
    Warning(String),
}

pub struct Notices {
    chatter: Chatter,
    loss_remedy: LossRemedy,
    /// The first thread and the number of threads of each process that was attached to.
    attached: BTreeMap<Pid, (Tid, usize)>,
    has_noted_cut: bool,
}

impl Notices {
    pub fn new(chatter: Chatter, loss_remedy: LossRemedy) -> Self {
        Self { chatter, loss_remedy, attached: BTreeMap::new(), has_noted_cut: false }
    }

    #[inline]
    pub fn about(&mut self, event: &Event<'_>) -> Vec<Notice> {
        let chat = |level, text: String| {
            Vec::from_iter((self.chatter >= level).then_some(Notice::Chatter(text)))
        };
        match *event {
            Event::Call(call) if call.cut && !std::mem::replace(&mut self.has_noted_cut, true) => {
                let limit = tracer_ebpf::plan::BYTE_BUDGET >> 10;
                let text = format!("a call was cut: at most {limit} KiB of its memory are copied");
                vec![Notice::Warning(text)]
            }
            Event::Started(thread, Origin::Attached) => {
                self.attached.entry(thread.pid).or_insert((thread.tid, 0)).1 += 1;
                Vec::new()
            }
            Event::Started(thread, Origin::Created) => {
                chat(Chatter::Threads, format!("Process {} attached", thread.tid))
            }
            Event::Attached => {
                Vec::from_iter(self.attached.iter().flat_map(|(pid, &(tid, threads))| {
                    let text = match threads {
                        1 => format!("Process {tid} attached"),
                        _ => format!("Process {pid} attached with {threads} threads"),
                    };
                    chat(Chatter::Processes, text)
                }))
            }
            Event::Detached(thread) => {
                let is_first = self.attached.remove(&thread.pid).is_some();
                let level = if is_first { Chatter::Processes } else { Chatter::Threads };
                chat(level, format!("Process {} detached", thread.tid))
            }
            Event::Warning(text) => vec![Notice::Warning(text.to_owned())],
            Event::End(totals) => {
                Vec::from_iter(self.loss_remedy.warning(totals).map(Notice::Warning))
            }
            _ => Vec::new(),
        }
    }
}

impl LossRemedy {
    fn warning(self, totals: Totals) -> Option<String> {
        let lost = losses(totals)?;
        let slower = if totals.lost_samples == 0 { "" } else { "sample less often, " };
        let less = "select less (-e trace=, --slow, --stack-on)";
        Some(match self {
            Self::TraceAgain => {
                format!("{lost}: {slower}{less}, write to a file (-o), or give a larger --buffer")
            }
            Self::RecordAgain => {
                format!("{lost}: record again, and {slower}{less}, or give a larger --buffer")
            }
            Self::RecordAgainWithPerf => {
                format!(
                    "{lost}: record again, and {slower}choose fewer events, or give perf a larger -m"
                )
            }
        })
    }
}

pub fn losses(totals: Totals) -> Option<String> {
    let counts = [
        (totals.lost_calls, "calls"),
        (totals.lost_stacks, "stacks"),
        (totals.lost_samples, "samples"),
        (totals.lost_others, "other events"),
    ];
    let lost = counts
        .iter()
        .filter(|(count, _)| *count != 0)
        .map(|(count, what)| format!("{count} {what}"));
    let lost = lost.collect::<Vec<_>>().join(" and ");
    (!lost.is_empty()).then(|| format!("lost {lost}, which came faster than they could be written"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_in_a_file_of_perfs_is_met_with_perfs_flag() {
        let totals = Totals { lost_others: 90, ..Totals::default() };
        let warning = LossRemedy::RecordAgainWithPerf.warning(totals).unwrap();
        assert!(
            warning.starts_with("lost 90 other events") && warning.ends_with(" -m"),
            "{warning}"
        );
        assert!(!warning.contains("--buffer") && !warning.contains("-e trace="), "{warning}");
    }
}
