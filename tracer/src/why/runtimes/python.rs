//! CPython's names, and the import that a stack is in.

use super::code::{user_code, within_loop};
use super::pattern::is_among;
use super::{PLAIN, Runtime, Sign};
use crate::base::human::printable;
use crate::stack::{Frame, FrameKind};
use crate::why::diagnosis::KnownCause::{Collection, Gil};

#[rustfmt::skip]
pub(super) const TABLE: Runtime = Runtime {
    kind: Some(FrameKind::Python),
    modules: &["*/python", "*/python3*", "*/libpython3*"],
    plumbing: &[
        "_PyEval_*", "PyEval_Eval*", "_TAIL_CALL_*", "_PyFunction_Vectorcall*", "_PyObject_*Call*",
        "_PyObject_Vectorcall*", "PyObject_Call*", "PyObject_Vectorcall*", "PyVectorcall_Call",
        "_PyVectorcall_Call*", "cfunction_*", "method_vectorcall*", "call_function*",
        "do_call_core*", "function_code_fastcall*", "gen_send_ex*", "gen_iternext", "py::*",
    ],
    glue: &["_call_with_frames_removed", "_load_unlocked", "_find_and_load_unlocked"],
    library_files: &[
        "*/site-packages/*", "*/dist-packages/*", "*/lib/python3*/*", "*/lib64/python3*/*",
        // Frozen modules and generated code, but not `<string>` and `<stdin>`.
        "<* *", "<decorator-gen-*",
    ],
    loops: &["*run_forever", "*serve_forever", "*run_until_complete", "Runner.run"],
    generated: &["<lambda>", "*__init__", "*__eq__", "*__hash__", "*__repr__"],
    signs: &[
        Sign::wait(Gil, &["take_gil", "take_gil.*"]),
        // Where that has no name. No other wait of the interpreter's is on a condition variable.
        Sign {
            callees: &["*pthread_cond_timedwait*"],
            ..Sign::wait(Gil, &[
                "PyEval_RestoreThread", "PyEval_AcquireThread", "PyGILState_Ensure",
                "_PyEval_AcquireLock", "_PyThreadState_Attach", "_Py_HandlePending",
                "_PyEval_EvalFrameDefault",
            ])
        },
        Sign::work(Collection, &["<garbage collection>", "gc_collect_main*", "*PyGC_Collect*"]),
    ],
    ..PLAIN
};

const IMPORTLIB: &[&str] = &["<frozen importlib._bootstrap*"];
/// Each import of a module that is not loaded yet goes through this.
const LOADS: &[&str] = &["_find_and_load"];
const BODY: &[&str] = &["<module>"];

pub struct Import {
    /// None while it is being looked for or compiled, and for an extension.
    pub module: Option<String>,
}

/// The innermost import that the user's code asked for, or else the outermost.
pub fn import_in(frames: &[Frame]) -> Option<Import> {
    let frames = within_loop(frames);
    let is_load = |it: &Frame| is_among(&it.function, LOADS) && is_among(&it.file, IMPORTLIB);
    let is_by_user = |&depth: &usize| {
        let is_caller =
            |it: &&Frame| it.kind == FrameKind::Python && !is_among(&it.file, IMPORTLIB);
        let caller = frames[depth..].iter().find(is_caller);
        caller.is_some_and(|it| user_code(std::slice::from_ref(it)).is_some())
    };
    let mut loads = (0..frames.len()).filter(|&depth| is_load(&frames[depth]));
    let load = loads.clone().find(is_by_user).or_else(|| loads.next_back())?;
    let body = frames[..load].iter().rfind(|it| is_among(&it.function, BODY));
    Some(Import { module: body.and_then(|it| it.file.as_deref()).map(module_name) })
}

/// A library's path gives its packages too. Where the user's own begin is not known.
fn module_name(path: &[u8]) -> String {
    let path = printable(path);
    if let Some(frozen) = path.strip_prefix("<frozen ") {
        return frozen.trim_end_matches('>').into();
    }
    let path = path.trim_end_matches(".py").trim_end_matches("/__init__");
    let parts = Vec::from_iter(path.split('/'));
    let is_root = |part: &&str| part.ends_with("-packages") || part.starts_with("python3");
    let root = parts[..parts.len() - 1].iter().rposition(is_root);
    parts[root.map_or(parts.len() - 1, |root| root + 1)..].join(".")
}
