//! The hexadecimal dumps of `-e read=` and `-e write=`.

use std::io::Write;

use super::walker::Walker;
use super::{Options, escape, first_descriptor};
use crate::syscall::capture::{Invocation, Outcome};
use crate::syscall::vocabulary::{Group, Visitor};

/// Appends the lines that follow the call's own, if its descriptor is one to dump.
pub fn data_dump(call: &Invocation<'_>, options: &Options, out: &mut Vec<u8>) {
    if options.read_dump.is_empty() && options.write_dump.is_empty()
        || call.outcome == Outcome::Pending
    {
        return;
    }
    let Some(descriptor) = first_descriptor(call) else { return };
    let (reads, writes) =
        (options.read_dump.contains(descriptor), options.write_dump.contains(descriptor));
    if reads || writes {
        Walker::new(call, options, &mut Dump { out, reads, writes, buffer: None }).args();
    }
}

struct Dump<'a> {
    out: &'a mut Vec<u8>,
    reads: bool,
    writes: bool,
    /// The index of the next buffer, once a list has begun.
    buffer: Option<usize>,
}

impl Visitor for Dump<'_> {
    fn open(&mut self, group: Group) {
        if group == Group::List {
            self.buffer = Some(0);
        }
    }

    fn data(&mut self, bytes: &[u8], len: u64, is_output: bool) {
        let index = self.buffer;
        self.buffer = index.map(|index| index + 1);
        if len == 0 || !(if is_output { self.reads } else { self.writes }) {
            return;
        }
        // Writing to a vector cannot fail.
        if let Some(index) = index {
            let _ = writeln!(self.out, " * {len} bytes in buffer {index}");
        }
        for (offset, line) in (0..).step_by(16).zip(bytes.chunks(16)) {
            write_line(offset, line, self.out);
        }
        if let missing @ 1.. = len.saturating_sub(bytes.len() as u64) {
            let _ = writeln!(self.out, " | <{missing} more bytes were not captured>");
        }
    }
}

fn write_line(offset: u64, line: &[u8], out: &mut Vec<u8>) {
    out.extend(b" | ");
    escape::digits(offset, 4, 5, out);
    for column in 0..16 {
        out.extend(if column % 8 == 0 { &b"  "[..] } else { b" " });
        match line.get(column) {
            Some(&byte) => escape::digits(byte.into(), 4, 2, out),
            None => out.extend(b"  "),
        }
    }
    out.extend(b"  ");
    out.extend((0..16).map(|column| match line.get(column) {
        Some(&byte @ b' '..=b'~') => byte,
        Some(_) => b'.',
        None => b' ',
    }));
    out.extend(b" |\n");
}
