//! The terminal: keys come out of it, and what has changed in a buffer goes into it.
//!
//! It is the controlling terminal, so standard input and output stay free for a recording or the
//! command.

use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use ratatui::backend::{Backend, TermionBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::base::sys::terminal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Escape,
    BackTab,
    Function(u8),
}

pub struct Screen {
    terminal: File,
    shown: Buffer,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let terminal = File::options().read(true).write(true).open("/dev/tty");
        let terminal =
            terminal.context("--top needs a terminal: use ssh -t, or else -c or --hist")?;
        Ok(Self { terminal, shown: Buffer::default() })
    }

    pub(super) fn enter(&self) -> io::Result<()> {
        terminal::take(&self.terminal)
    }

    fn area(&self) -> Rect {
        let size = rustix::termios::tcgetwinsize(&self.terminal).ok();
        // A serial line has no size.
        let size = size.filter(|size| size.ws_col != 0 && size.ws_row != 0);
        let (width, height) = size.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        Rect::new(0, 0, width.min(1000), height.min(500))
    }

    pub(super) fn is_resized(&self) -> bool {
        self.area() != self.shown.area
    }

    /// The next drawing starts from a blank screen.
    pub(super) fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    pub(super) fn keys(&mut self) -> Vec<Key> {
        let mut bytes = [0; 1024];
        let len = self.terminal.read(&mut bytes).unwrap_or(0);
        keys(&String::from_utf8_lossy(&bytes[..len]))
    }

    pub(super) fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let (mut next, mut bytes) = (Buffer::empty(self.area()), Vec::new());
        let mut backend = TermionBackend::new(&mut bytes);
        if next.area != self.shown.area {
            backend.clear()?;
            self.shown = next.clone();
        }
        paint(&mut next);
        backend.draw(self.shown.diff(&next).into_iter())?;
        self.shown = next;
        // After another thread's panic, its message is on the screen.
        if terminal::is_taken() { self.terminal.write_all(&bytes) } else { Ok(()) }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        terminal::give_back();
    }
}

/// The backend's own parser panics on a sequence that is cut short, as a slow link leaves them.
fn keys(mut typed: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    while let Some(first) = typed.chars().next() {
        let Some(rest) = typed.strip_prefix("\x1b[").or(typed.strip_prefix("\x1bO")) else {
            keys.push(if first == '\x1b' { Key::Escape } else { Key::Char(first) });
            typed = &typed[first.len_utf8()..];
            continue;
        };
        let len = rest.find(|c| ('@'..='~').contains(&c)).map_or(rest.len(), |last| last + 1);
        typed = &rest[len..];
        keys.push(match &rest[..len] {
            "A" => Key::Up,
            "B" => Key::Down,
            "C" => Key::Right,
            "D" => Key::Left,
            "H" | "1~" | "7~" => Key::Home,
            "F" | "4~" | "8~" => Key::End,
            "5~" => Key::PageUp,
            "6~" => Key::PageDown,
            "Z" => Key::BackTab,
            "P" | "11~" => Key::Function(1),
            "S" | "14~" => Key::Function(4),
            "17~" => Key::Function(6),
            "21~" => Key::Function(10),
            _ => continue,
        });
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_and_unfinished_sequences_are_no_keys() {
        let expected = [Key::Char('é'), Key::Up, Key::PageDown, Key::Escape, Key::Char('q')];
        assert_eq!(keys("é\x1bOA\x1b[1;5C\x1b[6~\x1bq\x1b[2"), expected);
    }
}
