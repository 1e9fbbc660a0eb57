//! A sample's text and its JSON keys, as `docs/events.md` describes them.

use std::io::Write;

use serde::Serialize;
use serde_json::{Map, Value};

use super::json::Line;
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

pub fn write_json(sample: &Sample<'_>, line: &mut Line<'_>) {
    if let Some(thread) = &sample.thread {
        line.thread(thread);
    }
    line.value("event", sample.event);
    if let Some(cpu) = sample.cpu {
        line.number("cpu", cpu);
    }
    if let Some(period) = sample.period {
        line.number("period", period);
    }
    if let Some(address) = sample.address {
        line.word("address", format_args!("{address:#x}"));
    }
    if let Some(site) = &sample.instruction {
        line.word("instruction", format_args!("{:#x}", site.address)).value("frame", &site.frame());
    }
    if let Some(saved) = sample.registers {
        let named = registers(saved).map(|(name, value)| (name, format!("{value:#x}").into()));
        line.value("registers", &named.collect::<Map<_, Value>>());
    }
    if let Some(outermost) = sample.stack.as_ref().or(sample.kernel_stack.as_ref()) {
        let frames: Vec<&Frame> = sample.frames().collect();
        line.value("stack", &frames).value("stack_complete", &outermost.cut.is_none());
    }
    if let Some(branches) = &sample.branches {
        line.value("branches", &Vec::from_iter(branches.entries.iter().map(JsonBranch::new)));
        if branches.unknown != 0 {
            line.number("unknown_branches", branches.unknown);
        }
    }
    line.end();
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
