//! A stack as a line or two of function names, innermost first, for a reader who is in a hurry.

use crate::base::human::shortened;
use crate::stack::{Cut, Frame, Stack};
use crate::why::{folded, is_of_runtime, place, user_code};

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
const ELLIPSIS: &str = "...";
/// The innermost names, which are always shown.
const TOP_NAMES: usize = 2;
const MAX_TOP_NAMES: usize = 4;

/// Stops at the name that would take it past `room` characters, and then ends in `...`. If that comes
/// before the user's code, what lies between the top and the function which that called is left out.
pub fn short_stack(stack: &Stack, room: usize) -> String {
    line(&stack.frames, stack.cut, room)
}

/// From this depth outwards.
pub fn outer_stack(stack: &Stack, depth: usize, room: usize) -> String {
    line(&stack.frames[depth..], stack.cut, room)
}

fn line(all: &[Frame], cut: Option<Cut>, room: usize) -> String {
    let is_plumbing = |frame: &&Frame| {
        let name = frame.function.as_ref().filter(|_| !is_of_runtime(frame));
        name.is_some_and(|name| PLUMBING.iter().any(|part| name.to_string().contains(part)))
    };
    let frames = folded(all);
    let end = frames.iter().skip(1).position(is_plumbing).map(|index| index + 1);
    let own = user_code(all).or_else(|| all.iter().find(|it| is_of_runtime(it)));
    let name = |frame: &Frame| match own {
        Some(own) if own == frame => shortened(&place(frame), 2 * NAME_CHARS),
        _ => frame_name(frame),
    };
    // Of a run of frames without names, the first stands for all.
    let runs = frames[..end.unwrap_or(frames.len())]
        .chunk_by(|a, b| (&a.function, &a.module, &a.file) == (&b.function, &b.module, &b.file));
    let mut names: Vec<_> = runs.map(|run| name(run[0])).collect();
    names.dedup();
    let mut least = 1;
    if let Some(own) = own.map(name) {
        least += names.iter().position(|it| *it == own).unwrap_or(0);
    }
    // The library's function that made the call says what it was for.
    let caller = frames.iter().find(|it| is_of_runtime(it)).map(|it| name(it));
    let caller = names.iter().take(MAX_TOP_NAMES).position(|it| Some(it) == caller.as_ref());
    let top = caller.map_or(0, |index| index + 1).max(TOP_NAMES);
    if fitting(&names, room) < least && least > top + 3 {
        names.splice(top..least - 2, [ELLIPSIS.to_owned()]);
        least = top + 3;
    }
    let fitting = fitting(&names, room).max(least);
    let lacks_frames = cut.is_some_and(|cut| {
        end.is_none() || matches!(cut, Cut::Gap | Cut::Suspended | Cut::NotInterpreted)
    });
    if fitting < names.len() || lacks_frames {
        names.truncate(fitting);
        names.push(ELLIPSIS.to_owned());
    }
    names.join(JOINT)
}

fn fitting(names: &[String], room: usize) -> usize {
    let mut used = 0;
    let fits = |name: &&String| {
        used += name.chars().count() + JOINT.len();
        used <= room
    };
    names.iter().take_while(fits).count()
}

fn frame_name(frame: &Frame) -> String {
    let name = match &frame.function {
        _ if is_of_runtime(frame) => place(&Frame { file: None, ..frame.clone() }),
        Some(function) => short_name(&function.to_string()),
        None => return format!("{}+{:#x}", frame.module_name(), frame.address),
    };
    shortened(&name, NAME_CHARS)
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
    use super::{Frame, line, short_name};
    use crate::stack::{FrameKind, Name};

    #[test]
    fn the_users_code_and_what_it_called_are_shown_however_deep_they_lie() {
        let native = |name: &str| Frame { function: Some(Name::new(name)), ..Frame::default() };
        let python = |name: &str, file: &str| Frame {
            file: Some(Name::new(file)),
            line: Some(3),
            kind: FrameKind::Python,
            ..native(name)
        };
        let mut frames = Vec::from(["poll", "sock_call", "_PyEval_EvalFrameDefault"].map(native));
        frames.extend(
            ["readinto", "begin", "send", "get"].map(|it| python(it, "/v/site-packages/a.py")),
        );
        frames.extend(["start_threads", "main"].map(|it| python(it, "/app/shop.py")));
        assert_eq!(
            line(&frames, None, 100),
            "poll < sock_call < readinto < begin < send < get < start_threads (shop.py:3) < main"
        );
        assert_eq!(
            line(&frames, None, 30),
            "poll < sock_call < readinto < ... < get < start_threads (shop.py:3) < ..."
        );
    }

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
