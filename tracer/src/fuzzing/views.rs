//! The command lines that files and payloads are shown under, and the check of what they print.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use clap::Parser;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{assert_is_json_lines, assert_is_text};
use crate::base::sys::inheritance::Inheritance;
use crate::cli::{Args, Config};
use crate::output::{Destination, Format};
use crate::pipeline::{self, Stages};
use crate::source::replay::Recording;

pub const FLAGS: [&str; 16] = [
    "-f",
    "--json",
    "-tt -T -r -n -y --color always",
    "--dump",
    "-C --hist=thread",
    "-c --hist --json",
    "--branches cond",
    "-k",
    "-k --json --for 1s",
    "--why",
    "--why --json -y",
    "--why --idle -k --context 2",
    "--stuck 1s -i -v -yy -e read=all -e write=all",
    "-Z -P /absent --hist=file",
    "--html /dev/null --perfetto /dev/null",
    "--why --flamegraph /dev/null --folded /dev/null --html /dev/null --perfetto /dev/null",
];

/// A file without a name.
pub struct Scratch(File);

impl Scratch {
    pub fn holding(bytes: &[u8]) -> Self {
        let mut file = File::from(memfd_create("fuzzing", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(bytes).unwrap();
        Self(file)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// Has `play` write to the views of `FLAGS[choice]`, and returns the lines and how it ended.
pub fn show(
    choice: u8,
    mut recording: Option<Recording>,
    play: impl FnOnce(Option<Recording>, Stages) -> Result<()>,
) -> (String, Result<()>) {
    static ARGS: LazyLock<[[Args; 2]; FLAGS.len()]> = LazyLock::new(|| {
        FLAGS.map(|flags| {
            // Neither source is used: a configuration only needs one to be named.
            ["-p 1", "--replay -"].map(|source| {
                Args::parse_from(format!("tracer -q -o /dev/null {source} {flags}").split(' '))
            })
        })
    });
    let args = &ARGS[usize::from(choice) % FLAGS.len()][usize::from(recording.is_some())];
    let (trace, mut output) = match Config::new(args, recording.as_ref()) {
        Ok(config) => (config.trace, config.output),
        Err(refusal) => return (String::new(), Err(refusal)),
    };
    let (mut scratch, mut lines) = (Scratch::holding(&[]), Vec::new());
    output.destination = Destination::File(scratch.path());
    let format = output.format.clone();
    if let Some(recording) = &mut recording {
        recording.is_verbatim = matches!(format, Format::Dump);
    }
    let (opened, _) = output.open(None, Inheritance::at_start()).unwrap();
    let ending = play(recording, pipeline::stages(trace, output, opened).unwrap());
    scratch.0.read_to_end(&mut lines).unwrap();
    match format {
        Format::Text(style) if style.colour_from.is_some() => assert_is_text(&uncoloured(&lines)),
        Format::Text(_) => assert_is_text(&lines),
        Format::Json | Format::Dump => assert_is_json_lines(&lines),
    }
    (String::from_utf8(lines).unwrap(), ending)
}

fn uncoloured(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let [first, rest @ ..] = text {
        let colour = text.strip_prefix(b"\x1b[").and_then(|rest| {
            let numbers = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b';'));
            rest[numbers.count()..].strip_prefix(b"m")
        });
        plain.extend(colour.is_none().then_some(first));
        text = colour.unwrap_or(rest);
    }
    plain
}
