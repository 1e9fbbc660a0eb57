//! The few colours of the text view. Without its escape sequences, coloured text is the plain text.

use std::io::Write;

use anstyle::{AnsiColor, Style};

pub const ERROR: Style = AnsiColor::Red.on_default();
pub const SLOW: Style = AnsiColor::Yellow.on_default().bold();
/// Signals and exits.
pub const LIFE: Style = AnsiColor::Magenta.on_default();
pub const LOSS: Style = AnsiColor::Red.on_default().bold().invert();

/// Colours what has been written since `start`, short of a final newline.
#[cold]
pub fn paint(style: Style, start: usize, out: &mut Vec<u8>) {
    let has_newline = out.pop_if(|last| *last == b'\n').is_some();
    out.splice(start..start, style.to_string().into_bytes());
    // Writing to a vector cannot fail.
    let _ = write!(out, "{style:#}");
    out.extend(has_newline.then_some(b'\n'));
}
