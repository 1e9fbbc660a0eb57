//! `cargo xtask package`: makes the crates that are published, and shows that what is installed from
//! them, and from the repository's last commit, traces without the checkout.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{VERSION, check_that_it_traces};

const PUBLISHED: [&str; 2] = ["tracer-ebpf", "tracer"];
const IN_EACH: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];

pub fn main(sh: &Shell) -> Result<()> {
    crate::ebpf::update_if_stale(sh)?;
    // Installing them, below, verifies them.
    let packages = PUBLISHED.map(|name| format!("--package={name}"));
    cmd!(sh, "cargo package --locked --allow-dirty --no-verify {packages...}").run()?;

    let outside = sh.create_temp_dir()?;
    let _outside = sh.push_dir(outside.path());
    for name in PUBLISHED {
        let archive = crate::target().join(format!("package/{name}-{VERSION}.crate"));
        // Without its old dates, lest cargo take an earlier build to be of these files.
        cmd!(sh, "tar --touch -xzf {archive}").run()?;
        for file in IN_EACH {
            ensure!(sh.path_exists(format!("{name}-{VERSION}/{file}")), "{name} lacks {file}");
        }
    }
    // The one crate stands in for what the registry will have.
    let (path, ebpf) =
        (format!("tracer-{VERSION}"), outside.path().join(format!("tracer-ebpf-{VERSION}")));
    let patch = format!("--config=patch.crates-io.tracer-ebpf.path={ebpf:?}");
    cmd!(sh, "cargo fetch {patch} --manifest-path {path}/Cargo.toml").run()?;
    install(sh, &["--path", &path, &patch], &outside.path().join("from-package"))?;

    let url = format!("file://{}", crate::root().display());
    install(sh, &["--git", &url, "tracer"], &outside.path().join("from-git"))
}

/// A debug build with the workspace's settings, so that most dependencies are built already.
fn install(sh: &Shell, source: &[&str], root: &Path) -> Result<()> {
    let settings = ["debug=false", "package.'*'.opt-level=1", "build-override.opt-level=0"];
    let settings = settings.map(|setting| format!("--config=profile.dev.{setting}"));
    cmd!(sh, "cargo install --quiet --locked --debug --root {root} {settings...} {source...}")
        .run()?;
    check_that_it_traces(sh, &root.join("bin/tracer"))
}
