//! Where the programs under test and their oracles are, and what kind of machine this is.
//!
//! Whatever is missing fails the test with the remedy: nothing is skipped.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

pub fn tracer_path() -> PathBuf {
    built("TRACER_BIN", "tracer")
}

pub fn workload_path() -> PathBuf {
    built("TRACER_WORKLOAD", "workload")
}

pub fn strace_path() -> PathBuf {
    env::var_os("TRACER_STRACE").map_or_else(|| "strace".into(), PathBuf::from)
}

/// An executable that was installed from PyPI.
pub fn python_tool(name: &str) -> PathBuf {
    let directory = env::var_os("TRACER_PYTHON_TOOLS").unwrap_or_else(|| {
        panic!("set TRACER_PYTHON_TOOLS to the directory of {name}, or use `cargo xtask test`")
    });
    let path = PathBuf::from(directory).join(name);
    assert!(path.exists(), "{} is missing: `cargo xtask test` installs it", path.display());
    path
}

/// Whether this is a throwaway guest, where a test may change the machine.
pub fn in_vm() -> bool {
    is_set("TRACER_IN_VM")
}

/// How long to wait for anything. Only a hang should ever reach it.
pub fn patience() -> Duration {
    Duration::from_secs(if in_vm() { 900 } else { 120 })
}

pub(crate) fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}

pub(crate) fn require_root() {
    assert!(
        rustix::process::geteuid().is_root(),
        "live tests load eBPF programs and need root: run them with `cargo xtask test`"
    );
}

fn built(variable: &str, name: &str) -> PathBuf {
    let path = env::var_os(variable).map(PathBuf::from).unwrap_or_else(|| {
        // A test binary is PROFILE/deps/NAME-HASH.
        let test = env::current_exe().expect("the test binary has a path");
        test.ancestors().nth(2).unwrap_or(&test).join(name)
    });
    path.canonicalize().unwrap_or_else(|error| {
        panic!("{}: {error}: run `cargo build --workspace`, or set {variable}", path.display())
    })
}

/// Whether strace traces the row cases. A case asks where the two are meant to differ.
pub fn is_oracle() -> bool {
    is_set("TRACER_ROWS_ORACLE")
}
