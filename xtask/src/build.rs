//! Builds the workspace's binaries, from current eBPF objects, and says where they are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::ebpf;

/// The test target that needs root.
pub const SUITE: &str = "suite";

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Release,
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

pub fn tracer(sh: &Shell, profile: Profile) -> Result<PathBuf> {
    executable(sh, profile, &["build", "--bin"], "tracer")
}

pub fn workload(sh: &Shell, profile: Profile) -> Result<PathBuf> {
    executable(sh, profile, &["build", "--bin"], "workload")
}

pub fn suite(sh: &Shell, profile: Profile) -> Result<PathBuf> {
    executable(sh, profile, &["test", "--no-run", "--test"], SUITE)
}

fn executable(sh: &Shell, profile: Profile, how: &[&str], name: &str) -> Result<PathBuf> {
    ebpf::update_if_stale(sh)?;
    let release = matches!(profile, Profile::Release).then_some("--release");
    // With `--workspace` every build has the same features, and so shares its dependencies.
    let messages = cmd!(sh, "cargo {how...} {name} --workspace {release...}")
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}
