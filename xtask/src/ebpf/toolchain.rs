//! The tools that build the eBPF objects: one release of Rust, its library's sources, and
//! bpf-linker on that release's own LLVM. All are pinned, because all shape the objects' bytes.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::cache;

const RUST: &str = "1.95.0";
/// A distribution's build of the same release has another LLVM, and says so after this text.
const RUSTC_VERSION: &str = "rustc 1.95.0 (59807616e 2026-04-14)";
const LLVM_MAJOR: &str = "22";
const LINKER: &str = "0.13.0";

/// Where a sysroot has `rust-src`.
const SOURCES: &str = "lib/rustlib/src";
const RUSTC_IN_STAND_IN: &str = r#"#!/bin/sh
exec "${0%/*}/real-rustc" --sysroot="${0%/bin/*}" "$@"
"#;

pub struct Toolchain {
    sysroot: PathBuf,
    linker: PathBuf,
}

impl Toolchain {
    /// Finds the tools, and installs those that are missing.
    pub fn get(sh: &Shell) -> Result<Self> {
        let sysroot = sysroot(sh)?;
        let linker = linker(sh, &sysroot)?;
        Ok(Self { sysroot: with_sources(sh, sysroot)?, linker })
    }

    /// `cargo SUBCOMMAND` for the eBPF programs that run on `architecture`.
    pub fn cargo<'a>(&self, sh: &'a Shell, subcommand: &str, architecture: &str) -> Cmd<'a> {
        let rustflags = [
            // aya wants one, for the layout of registers, which the programs do not take from it.
            // Their own comes as a feature, so that both builds share all their dependencies.
            "--cfg=bpf_target_arch=\"x86_64\"",
            &format!("-Clinker={}", self.linker.display()),
            "-Clink-arg=--btf",
            // The first instruction set with atomic fetch operations.
            "-Ctarget-cpu=v3",
        ];
        // Run by name, `cargo clippy` could find rustup's proxy and so another release.
        let program = if subcommand == "clippy" { "bin/cargo-clippy" } else { "bin/cargo" };
        pinned(sh, &self.sysroot, program)
            .arg(subcommand)
            .args(["--package=tracer-ebpf", "--bin=programs"])
            .arg(format!("--features=programs,{architecture}"))
            .args(["--profile=ebpf", "--target=bpfel-unknown-none"])
            .args(["-Zbuild-std=core", "-Ztrim-paths"])
            .env("CARGO_PROFILE_EBPF_TRIM_PATHS", "all")
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
            .env("CARGO_INCREMENTAL", "0")
            .env("RUSTC_BOOTSTRAP", "1")
            // For clippy, which does not go by the path of rustc.
            .env("SYSROOT", &self.sysroot)
    }

    /// `cargo SUBCOMMAND` for arm64 Linux, with a standard library built from its sources.
    pub fn cargo_for_arm64<'a>(&self, sh: &'a Shell, subcommand: &str) -> Cmd<'a> {
        pinned(sh, &self.sysroot, "bin/cargo")
            .args([subcommand, "--target=aarch64-unknown-linux-gnu", "-Zbuild-std"])
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
            .env("CARGO_TARGET_DIR", crate::target().join("cross"))
            .env("RUSTC_BOOTSTRAP", "1")
    }

    /// The object at `path` without its DWARF. Its BTF stays.
    pub fn strip(&self, sh: &Shell, path: &Path) -> Result<Vec<u8>> {
        let host = pinned(sh, &self.sysroot, "bin/rustc").arg("--print=host-tuple").read()?;
        let objcopy = pinned(sh, &self.sysroot, &format!("lib/rustlib/{host}/bin/rust-objcopy"));
        Ok(objcopy.arg("--strip-debug").arg(path).arg("-").output()?.stdout)
    }
}

/// A program of the pinned release, whichever release runs xtask.
fn pinned<'a>(sh: &'a Shell, sysroot: &Path, program: &str) -> Cmd<'a> {
    sh.cmd(sysroot.join(program))
        .env("CARGO", sysroot.join("bin/cargo"))
        .env("RUSTC", sysroot.join("bin/rustc"))
        .env("LD_LIBRARY_PATH", sysroot.join("lib"))
}

fn sysroot(sh: &Shell) -> Result<PathBuf> {
    if cmd!(sh, "rustc --version").read()? == RUSTC_VERSION {
        return Ok(cmd!(sh, "rustc --print=sysroot").read()?.into());
    }
    let print = cmd!(sh, "rustup run {RUST} rustc --print=sysroot").ignore_stderr();
    if let Ok(sysroot) = print.read() {
        return Ok(sysroot.into());
    }
    cmd!(sh, "rustup toolchain install {RUST} --profile=minimal --component=clippy,rust-src")
        .run()
        .with_context(|| format!("the eBPF objects are built by Rust {RUST}, from rustup"))?;
    Ok(print.read()?.into())
}

/// `sysroot`, or a stand-in for it, with the library's sources.
fn with_sources(sh: &Shell, sysroot: PathBuf) -> Result<PathBuf> {
    if sysroot.join(SOURCES).exists() {
        return Ok(sysroot);
    }
    let stand_in = cache::name("sysroot", (RUST, &sysroot));
    if !cache::has(&stand_in)? {
        let toolchain = sysroot.file_name().context("the sysroot has no name")?;
        if cmd!(sh, "rustup component add rust-src --toolchain {toolchain}").run().is_ok() {
            return Ok(sysroot);
        }
        eprintln!("xtask: rustup cannot add rust-src; trying conda-forge");
    }
    let package = cache::conda_package(sh, "rust-src", RUST)
        .context("the eBPF programs need rust-src, from rustup or micromamba")?;
    // Cargo hashes the sources' path into symbol names, unless they are in the sysroot.
    cache::entry(&stand_in, |directory| {
        sh.create_dir(directory)?;
        cmd!(sh, "cp -R --symbolic-link {sysroot}/bin {sysroot}/lib {directory}").quiet().run()?;
        symlink(package.join(SOURCES), directory.join(SOURCES))?;
        let rustc = directory.join("bin/rustc");
        fs::rename(&rustc, directory.join("bin/real-rustc"))?;
        fs::write(&rustc, RUSTC_IN_STAND_IN)?;
        Ok(fs::set_permissions(&rustc, Permissions::from_mode(0o755))?)
    })
}

fn linker(sh: &Shell, sysroot: &Path) -> Result<PathBuf> {
    let prefix = cache::entry(&format!("bpf-linker-{LINKER}-rust-{RUST}"), |prefix| {
        let mut libraries = sh.read_dir(sysroot.join("lib"))?;
        libraries.retain(|path| path.to_string_lossy().contains("/libLLVM.so."));
        ensure!(libraries.len() == 1, "expected one libLLVM.so.* in {}/lib", sysroot.display());
        symlink(&libraries[0], sh.create_dir(prefix.join("lib"))?.join("libLLVM.so"))?;
        Ok(pinned(sh, sysroot, "bin/cargo")
            .args(["install", &format!("bpf-linker@{LINKER}"), "--locked", "--debug"])
            .args(["--no-default-features", &format!("--features=llvm-{LLVM_MAJOR}"), "--root"])
            .arg(prefix)
            .env("LLVM_PREFIX", prefix)
            .run()?)
    })?;
    Ok(prefix.join("bin/bpf-linker"))
}
