//! Code that a runtime generated: its names, from the text of `perf-PID.map`, and how to get
//! through it.

use super::rule::{Machine, Recipe, Rule};
use super::space::Routine;

/// The module of a frame in generated code.
pub const MODULE: &[u8] = b"[jit]";

pub const JIT_HINT: &str = "\
some frames are in generated code that has no names. To have the runtime write them:
  node          start it with --perf-basic-prof --interpreted-frames-native-stack
  Java 17+      start it with -XX:+PreserveFramePointer, then run `jcmd PID Compiler.perfmap`
  Python 3.12+  start it with -X perf, or with PYTHONPERFSUPPORT=1";

/// Whether a mapping is of memory that no ELF file is behind.
pub fn is_generated(path: &[u8]) -> bool {
    let anonymous = ["//anon", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV", "[anon", "[heap"];
    path.is_empty() || anonymous.iter().any(|prefix| path.starts_with(prefix.as_bytes()))
}

/// Whether a line of `perf-PID.map` is well formed.
pub fn is_jit_name(line: &[u8]) -> bool {
    parse(line).next().is_some()
}

/// The start, length and name on each line. Lines that are not of that form are left out.
pub fn parse(text: &[u8]) -> impl Iterator<Item = (u64, u64, &[u8])> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b' ');
        let mut number = || {
            let field = str::from_utf8(fields.next()?).ok()?;
            u64::from_str_radix(field.strip_prefix("0x").unwrap_or(field), 16).ok()
        };
        let (start, len) = (number()?, number()?);
        let name = fields.next()?.trim_ascii();
        (!name.is_empty()).then_some((start, len, name))
    })
}

pub fn rule(routine: Option<&Routine>, address: u64, machine: Machine) -> Rule {
    // Python's trampoline keeps no frame pointer on x86-64. After its call come the five bytes of
    // `add rsp, 8; ret`.
    let is_trampoline = |routine: &Routine| {
        routine.name.starts_with(b"py::") && routine.len.wrapping_sub(routine.offset(address)) == 5
    };
    if machine == Machine::X86_64 && routine.is_some_and(is_trampoline) {
        return Rule::Exact(Recipe::plain(machine, 16));
    }
    Rule::Missing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_node_and_the_jvm_are_read_and_others_skipped() {
        let text = b"7f00 1a JS:*main /a b.js:1\n\nnoise\n1 2\n0x0010 0x0020 void A.run()\n";
        let expected = [(0x7f00, 0x1a, &b"JS:*main /a b.js:1"[..]), (0x10, 0x20, b"void A.run()")];
        assert_eq!(parse(text).collect::<Vec<_>>(), expected);
    }
}
