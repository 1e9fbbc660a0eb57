//! `cargo xtask ebpf`: from `tracer-ebpf/src` to the objects in `tracer-ebpf/objects`.
//!
//! The same sources give the same bytes, wherever the checkout, the tools and cargo's home are.

#[path = "../../../tracer-ebpf/build/objects.rs"]
mod objects;
mod toolchain;

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};
use xshell::Shell;

use objects::{ARCHITECTURES, HASH_FILE, Objects};
pub use toolchain::Toolchain;

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing; fail unless the objects are byte for byte what the sources give
    #[arg(long)]
    check: bool,
    /// Lint the programs instead, with warnings denied
    #[arg(long, conflicts_with = "check")]
    clippy: bool,
}

pub fn main(sh: &Shell, options: Options) -> Result<()> {
    match options {
        Options { check: true, .. } => check(sh),
        Options { clippy: true, .. } => clippy(sh),
        _ => update(sh),
    }
}

fn package() -> PathBuf {
    crate::root().join("tracer-ebpf")
}

/// With unchanged sources this needs none of the tools, and works with any release of Rust.
pub fn update_if_stale(sh: &Shell) -> Result<()> {
    if Objects::of_package(package()).are_current()? {
        return Ok(());
    }
    eprintln!("xtask: tracer-ebpf/src has changed; rebuilding the eBPF objects");
    update(sh)
}

fn update(sh: &Shell) -> Result<()> {
    for (path, bytes) in build(sh)? {
        // A file that is written again makes cargo rebuild all that depends on it.
        if !fs::read(&path).is_ok_and(|old| old == bytes) {
            sh.write_file(&path, &bytes)?;
            eprintln!("xtask: wrote {} ({} bytes)", path.display(), bytes.len());
        }
    }
    Ok(())
}

fn check(sh: &Shell) -> Result<()> {
    for (path, bytes) in build(sh)? {
        ensure!(
            sh.read_binary_file(&path)? == bytes,
            "{} is not what the sources give: run `cargo xtask ebpf` and commit the result",
            path.display()
        );
    }
    eprintln!("xtask: the eBPF objects match their sources");
    Ok(())
}

fn clippy(sh: &Shell) -> Result<()> {
    let toolchain = Toolchain::get(sh)?;
    for architecture in ARCHITECTURES {
        toolchain.cargo(sh, "clippy", architecture).args(["--", "-Dwarnings"]).quiet().run()?;
    }
    Ok(())
}

/// The files of `tracer-ebpf/objects`, as the sources give them. The hash comes last.
fn build(sh: &Shell) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    // Taken first, so that an edit during the build leaves the objects stale.
    let hash = Objects::of_package(package()).hash_sources()?;
    let toolchain = Toolchain::get(sh)?;
    let mut files = Vec::new();
    for architecture in ARCHITECTURES {
        toolchain.cargo(sh, "build", architecture).quiet().run()?;
        let linked = crate::target().join("bpfel-unknown-none/ebpf/programs");
        files.push((package().join(objects::file(architecture)), toolchain.strip(sh, &linked)?));
    }
    files.push((package().join(HASH_FILE), hash.into()));
    Ok(files)
}
