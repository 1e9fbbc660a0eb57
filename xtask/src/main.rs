//! Builds, tests and benchmarks tracer: `cargo xtask --help`.

mod cache;
mod ebpf;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Builds, tests and benchmarks tracer.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the checked-in eBPF objects
    Ebpf(ebpf::Options),
}

/// The root of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Where the builds that xtask starts put their output.
fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = Shell::new()?;
    sh.change_dir(root());
    sh.set_var("CARGO_TARGET_DIR", target());
    match task {
        Task::Ebpf(options) => ebpf::main(&sh, options),
    }
}
