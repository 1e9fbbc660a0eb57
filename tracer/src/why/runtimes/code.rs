//! Tells the user's own frames from those of libraries, and both from an interpreter's plumbing.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::pattern::is_among;
use super::{ALL, Runtime};
use crate::stack::{Frame, FrameKind};
use crate::trace::Hot;

/// The runtime whose language the frame's function is in.
fn runtime_of(frame: &Frame) -> Option<&'static Runtime> {
    ALL.into_iter().find(|runtime| match runtime.kind {
        Some(kind) => kind == frame.kind,
        None => frame.kind == FrameKind::Native && is_among(&frame.file, runtime.sources),
    })
}

/// Whether an interpreter or a virtual machine runs the frame's function.
pub fn is_of_runtime(frame: &Frame) -> bool {
    !matches!(frame.kind, FrameKind::Native | FrameKind::Kernel | FrameKind::Jit)
}

fn is_users(frame: &Frame) -> bool {
    // Inlined native frames are there only with `-kk`, which must not change a finding.
    let is_always_there = is_of_runtime(frame) || !frame.inlined;
    let has_source = frame.file.is_some() || frame.kind == FrameKind::Java;
    is_always_there
        && has_source
        && frame.function.is_some()
        && runtime_of(frame).is_some_and(|runtime| {
            let is_generated =
                is_among(&frame.file, &["<*>"]) && is_among(&frame.function, runtime.generated);
            !is_among(&frame.file, runtime.library_files)
                && !is_among(&frame.function, runtime.library_functions)
                && !is_among(&frame.function, runtime.glue)
                && !is_generated
        })
}

/// The frames inside the innermost loop that serves for ever.
pub(super) fn within_loop(frames: &[Frame]) -> &[Frame] {
    let is_loop =
        |frame: &Frame| runtime_of(frame).is_some_and(|it| is_among(&frame.function, it.loops));
    &frames[..frames.iter().position(is_loop).unwrap_or(frames.len())]
}

/// The innermost frame that is neither a runtime's nor a library's. None in a program without a runtime.
pub fn user_code(frames: &[Frame]) -> Option<&Frame> {
    within_loop(frames).iter().find(|frame| is_users(frame))
}

/// The same for samples in one function of the user's, whatever that has called.
pub fn code_of(hot: &Hot) -> u64 {
    let frame = hot.user.as_ref().and_then(|stack| user_code(&stack.frames));
    frame.map_or_else(|| hot.shape(), |it| FxBuildHasher.hash_one((&it.function, &it.file)))
}

/// As in `build_report (reports.py:7)`. Java's packages are left out.
pub fn place(frame: &Frame) -> String {
    let mut title = frame.title();
    if frame.kind == FrameKind::Java
        && let Some((end_of_package, _)) = title.rmatch_indices('.').nth(1)
    {
        title.drain(..=end_of_package);
    }
    match (&frame.file, frame.line) {
        (Some(_), Some(_)) => format!("{title} ({})", frame.place()),
        _ => title,
    }
}

/// The frames without an interpreter's plumbing. What the innermost function of the language has called
/// stays, and so do the native frames of other files, such as an extension's.
pub fn folded(frames: &[Frame]) -> Vec<&Frame> {
    let innermost = frames.iter().position(is_of_runtime);
    let Some((innermost, runtime)) = innermost.and_then(|it| Some((it, runtime_of(&frames[it])?)))
    else {
        return frames.iter().collect();
    };
    let is_plumbing = |depth: usize, frame: &Frame| match frame.kind {
        FrameKind::Jit if frame.function.is_none() => true,
        FrameKind::Native if is_among(&frame.module, runtime.modules) => {
            depth > innermost
                || frame.function.is_none()
                || is_among(&frame.function, runtime.plumbing)
        }
        FrameKind::Native | FrameKind::Jit => is_among(&frame.function, runtime.plumbing),
        _ => is_among(&frame.function, runtime.glue),
    };
    let kept = frames.iter().enumerate().filter(|&(depth, frame)| !is_plumbing(depth, frame));
    kept.map(|(_, frame)| frame).collect()
}
