//! A sample's text and its JSON keys, as `docs/events.md` describes them.

use std::io::Write;

use serde::Serialize;
use serde_json::{Map, Value};

use super::json::{Address, StackKeys, ThreadKeys, write_line};
use crate::base::ids::Time;
use crate::format::perf::BranchClass;
use crate::format::perf::Regs;
use crate::stack::{Frame, Name};
use crate::trace::{Branch, Sample};

/// By the numbers of `asm/perf_regs.h`.
const X86_REGISTERS: [&str; 16] = [
    "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs", "ss", "ds", "es", "fs",
    "gs",
];
const ARM64_PC: u32 = 32;

#[derive(Serialize)]
#[serde(tag = "type", rename = "sample")]
struct SampleLine<'a> {
    time_ns: u64,
    #[serde(flatten)]
    thread: Option<ThreadKeys<'a>>,
    event: &'a Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instruction: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    registers: Option<Map<String, Value>>,
    #[serde(flatten)]
    stack: Option<StackKeys<Vec<&'a Frame>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branches: Option<Vec<JsonBranch>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown_branches: Option<u64>,
}

#[derive(Serialize)]
struct JsonBranch {
    from: String,
    to: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    from_function: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_function: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<BranchClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mispredicted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cycles: Option<u16>,
}

/// All that follows the line's prefix.
pub fn write_text(sample: &Sample<'_>, out: &mut Vec<u8>) -> std::io::Result<()> {
    write!(out, "*** {}", sample.event)?;
    if let Some(period) = sample.period {
        write!(out, " period={period}")?;
    }
    if let Some(address) = sample.address {
        write!(out, " address={address:#x}")?;
    }
    if let Some(site) = &sample.instruction {
        write!(out, " at {}", site.frame())?;
    }
    out.extend(b" ***\n");
    if let Some(saved) = sample.registers {
        out.extend(b" |");
        registers(saved).try_for_each(|(name, value)| write!(out, " {name}={value:#x}"))?;
        out.push(b'\n');
    }
    sample.kernel_stack.iter().chain(&sample.stack).for_each(|stack| stack.write_text(out));
    let Some(branches) = &sample.branches else { return Ok(()) };
    for branch in &branches.entries {
        write!(out, " ^ {} -> {}", branch.from.frame(), branch.to.frame())?;
        branch.class.iter().try_for_each(|class| write!(out, " {class}"))?;
        out.extend(if branch.mispredicted == Some(true) { &b" mispredicted\n"[..] } else { b"\n" });
    }
    if branches.unknown != 0 {
        writeln!(out, " ^ ... and {} branches of unknown kind", branches.unknown)?;
    }
    Ok(())
}

/// `start` is when the trace began.
pub fn write_json(sample: &Sample<'_>, start: Time, out: &mut Vec<u8>) {
    let named = |saved| registers(saved).map(|(name, value)| (name, format!("{value:#x}").into()));
    let outermost = sample.stack.as_ref().or(sample.kernel_stack.as_ref());
    let branches = sample.branches.as_ref();
    let line = SampleLine {
        time_ns: sample.time.since(start),
        thread: sample.thread.as_ref().map(ThreadKeys::new),
        event: sample.event,
        cpu: sample.cpu,
        period: sample.period,
        address: sample.address.map(Address),
        instruction: sample.instruction.as_ref().map(|site| Address(site.address)),
        frame: sample.instruction.as_ref().map(|site| site.frame()),
        registers: sample.registers.map(|saved| named(saved).collect()),
        stack: outermost.map(|outermost| StackKeys::new(sample.frames().collect(), outermost)),
        branches: branches.map(|it| it.entries.iter().map(JsonBranch::new).collect()),
        unknown_branches: branches.map(|it| it.unknown).filter(|&count| count != 0),
    };
    write_line(&line, out);
}

impl JsonBranch {
    fn new(branch: &Branch) -> Self {
        Self {
            from: format!("{:#x}", branch.from.address),
            to: format!("{:#x}", branch.to.address),
            from_function: branch.from.frame().function,
            to_function: branch.to.frame().function,
            kind: branch.class,
            mispredicted: branch.mispredicted,
            cycles: (branch.cycles != 0).then_some(branch.cycles),
        }
    }
}

/// The mask tells the architecture, so that a recording replays on another.
fn registers(saved: Regs<'_>) -> impl Iterator<Item = (String, u64)> {
    let is_arm64 = saved.mask >> ARM64_PC & 1 != 0;
    (0..=ARM64_PC).filter_map(move |number| {
        let name = match (is_arm64, number) {
            (true, ARM64_PC) => "pc".to_owned(),
            (true, 31) => "sp".to_owned(),
            (true, _) => format!("x{number}"),
            (false, ..16) => X86_REGISTERS[number as usize].to_owned(),
            (false, _) => format!("r{}", number - 8),
        };
        Some((name, saved.get(number)?))
    })
}

#[cfg(test)]
mod tests;
