//! Builds the workspace's binaries, from current eBPF objects, and says where they are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{
    ebpf::{self, Toolchain},
    needs,
};

/// The test target that needs root.
pub const SUITE: &str = "suite";

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Release,
}

#[derive(Clone, Copy)]
pub enum Build {
    Native(Profile),
    Arm64(Profile),
}

impl From<Profile> for Build {
    fn from(profile: Profile) -> Self {
        Self::Native(profile)
    }
}

#[derive(clap::Args)]
pub struct Choice {
    /// Use the binaries in target/debug, which build sooner, in place of a release build
    #[arg(long)]
    debug_build: bool,
}

impl Choice {
    pub fn profile(&self) -> Profile {
        if self.debug_build { Profile::Debug } else { Profile::Release }
    }
}

pub fn tracer(sh: &Shell, build: impl Into<Build>) -> Result<PathBuf> {
    executable(sh, build.into(), &["build", "--bin"], "tracer")
}

pub fn workload(sh: &Shell, build: impl Into<Build>) -> Result<PathBuf> {
    executable(sh, build.into(), &["build", "--bin"], "workload")
}

pub fn suite(sh: &Shell, build: impl Into<Build>) -> Result<PathBuf> {
    executable(sh, build.into(), &["test", "--no-run", "--test"], SUITE)
}

fn executable(sh: &Shell, build: Build, how: &[&str], name: &str) -> Result<PathBuf> {
    ebpf::update_if_stale(sh)?;
    let (cargo, profile) = match build {
        Build::Native(profile) => (cmd!(sh, "cargo {how...} {name} --workspace"), profile),
        Build::Arm64(profile) => {
            needs::meet(sh, needs::ARM64_BUILD)?;
            let cargo = Toolchain::get(sh)?.cargo_for_arm64(sh, how[0]);
            (cargo.args(&how[1..]).args([name, "--workspace", "--exclude=xtask"]), profile)
        }
    };
    // With `--workspace` every build has the same features, and so shares its dependencies.
    let messages = cargo
        .args(matches!(profile, Profile::Release).then_some("--release"))
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}
