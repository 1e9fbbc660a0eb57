//! A forest as folded stacks: `thread;outer;inner;call weight`, a line for each node with weight.
//!
//! A line has no unit, so a file holds either time or samples: samples, if any were asked for or came.

use std::io::{self, Write};

use super::forest::{Forest, GROUND, Label, NodeId, Role};

/// Returns whether calls were left out for the sake of samples.
pub fn write(forest: &Forest, wants_samples: bool, out: &mut impl Write) -> io::Result<bool> {
    let branches = forest.branches();
    let (samples, time): (Vec<NodeId>, Vec<NodeId>) =
        branches[GROUND].iter().partition(|&&id| forest.nodes[id].label.role == Role::Samples);
    let lacks_calls = (wants_samples || !samples.is_empty()) && !time.is_empty();
    let firsts = match (&samples[..], &time[..]) {
        ([only], _) => &branches[*only],
        ([], [only]) if !wants_samples => &branches[*only],
        _ => &samples,
    };
    let mut path = String::new();
    let mut pending: Vec<_> = firsts.iter().rev().map(|&id| (id, 0)).collect();
    while let Some((id, prefix)) = pending.pop() {
        let node = &forest.nodes[id];
        path.truncate(prefix);
        path.push_str(&frame(&node.label));
        if node.weight != 0 {
            writeln!(out, "{path} {}", node.weight)?;
        }
        path.push(';');
        pending.extend(branches[id].iter().rev().map(|&child| (child, path.len())));
    }
    Ok(lacks_calls)
}

/// Readers split at `;`, skip a line that starts with `#`, and take a last word that is a number for
/// a second weight.
fn frame(label: &Label) -> String {
    let mut text = label.text.replace(';', r"\x3b");
    if text.starts_with('#') {
        text.replace_range(..1, r"\x23");
    }
    let is_numeric = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if let Some(space) = text.rfind(' ').filter(|space| is_numeric(&text[space + 1..])) {
        text.replace_range(space..=space, r"\x20");
    }
    if label.role == Role::Kernel { text + "_[k]" } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_frame_and_never_a_comment_or_a_weight() {
        let folded = |text: &str| frame(&Label { text: text.into(), role: Role::User });
        assert_eq!(folded("[u8; 4] as Read"), r"[u8\x3b 4] as Read");
        assert_eq!(folded("#worker 12"), r"\x23worker\x2012");
    }
}
