//! Picks the checked-in object for the target, and refuses one that is older than its sources.

mod objects;

use std::{env, error::Error, path::PathBuf};

use objects::{ARCHITECTURES, Objects};

fn main() -> Result<(), Box<dyn Error>> {
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    if architecture == "bpf" {
        // This is the build that makes the objects.
        println!("cargo::rerun-if-changed=build");
        return Ok(());
    }
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=objects");

    let objects = Objects::of_package(PathBuf::from(env::var("CARGO_MANIFEST_DIR")?));
    if !ARCHITECTURES.contains(&architecture.as_str()) {
        println!("cargo::error=tracer supports {}, not {architecture}", ARCHITECTURES.join(", "));
    } else if !objects.are_current()? {
        println!(
            "cargo::error=the eBPF objects are stale: tracer-ebpf/src has changed since they were \
             built. Run `cargo xtask ebpf`, and commit tracer-ebpf/objects."
        );
    }
    // Relative to `src`, so that a target directory stays valid when the checkout moves.
    println!("cargo::rustc-env=TRACER_EBPF_OBJECT=../{}", objects::file(&architecture));
    Ok(())
}
