//! A stack as a line or two of function names, innermost first, for a reader who is in a hurry.

use crate::base::human::shortened;
use crate::stack::{Cut, Frame, Stack};

/// Frames from one of these outwards are the same in every stack.
const PLUMBING: [&str; 9] = [
    "__libc_start_call_main",
    "__libc_start_main",
    "start_thread",
    "__rust_begin_short_backtrace",
    "do_syscall_64",
    "x64_sys_call",
    "__x64_sys_",
    "__se_sys_",
    "ksys_",
];
const NAME_CHARS: usize = 60;
const JOINT: &str = " < ";

/// Stops at the name that would take it past `room` characters, and then ends in `...`.
pub fn short_stack(stack: &Stack, room: usize) -> String {
    let is_plumbing = |frame: &Frame| {
        frame
            .function
            .as_ref()
            .is_some_and(|name| PLUMBING.iter().any(|part| name.to_string().contains(part)))
    };
    let end = stack.frames.iter().skip(1).position(is_plumbing).map(|index| index + 1);
    // Of a run of frames without names, the first stands for all.
    let runs = stack.frames[..end.unwrap_or(stack.frames.len())]
        .chunk_by(|a, b| a.function == b.function && a.module == b.module);
    let mut names: Vec<_> = runs.map(|run| frame_name(&run[0])).collect();
    names.dedup();
    let mut used = 0;
    let fitting = names.iter().take_while(|name| {
        used += name.chars().count() + JOINT.len();
        used <= room
    });
    let fitting = fitting.count().max(1);
    let lacks_frames = stack.cut.is_some_and(|cut| end.is_none() || cut == Cut::Gap);
    if fitting < names.len() || lacks_frames {
        names.truncate(fitting);
        names.push("...".to_owned());
    }
    names.join(JOINT)
}

fn frame_name(frame: &Frame) -> String {
    let Some(function) = &frame.function else {
        return format!("{}+{:#x}", frame.module_name(), frame.address);
    };
    shortened(&short_name(&function.to_string()), NAME_CHARS)
}

/// The last two parts of a C++ or Rust path, without types, parameters and closures. A runtime's name
/// for generated code keeps only the last part of its file's path.
fn short_name(name: &str) -> String {
    if let Some((first, last)) =
        name.find('/').zip(name.rfind('/')).filter(|_| name.contains([':', ' ']))
    {
        return [&name[..first], &name[last + 1..]].concat();
    }
    if !name.contains("::") || name.contains("operator") {
        return name.to_owned();
    }
    let mut depth = 0u32;
    let mut is_outside = |c: &char| {
        let was_outside = depth == 0;
        depth = depth
            .saturating_add_signed(i32::from("<({".contains(*c)) - i32::from(">)}".contains(*c)));
        was_outside && depth == 0
    };
    let plain: String = name.chars().filter(|c| is_outside(c)).collect();
    let parts: Vec<_> =
        plain.trim_end_matches(" const").split("::").filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        name.to_owned()
    } else {
        parts[parts.len().saturating_sub(2)..].join("::")
    }
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn names_lose_what_only_a_compiler_needs() {
        for (name, short) in [
            ("pthread_mutex_lock", "pthread_mutex_lock"),
            ("app::index::rebuild::{{closure}}", "index::rebuild"),
            ("<std::io::Stdin as std::io::Read>::read_exact", "read_exact"),
            ("v8::internal::Heap::Collect(std::vector<int> const&) const", "Heap::Collect"),
            ("JS:*handle /srv/app/server.js:12:3", "JS:*handle server.js:12:3"),
            ("net/http.(*conn).serve", "net/http.(*conn).serve"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }
}
