//! Where the checked-in objects are, and whether they were built from today's sources. The build
//! script and `cargo xtask ebpf` share this file.
//!
//! The hash covers the Rust files under `src` and nothing else: `cargo package` rewrites the
//! manifest, and most of the lock file is about other crates. `cargo xtask ebpf --check` finds
//! what the hash cannot.

use std::{fs, hash::Hasher, io, path::PathBuf};

use fnv::FnvHasher;
use walkdir::WalkDir;

pub const ARCHITECTURES: &[&str] = &["x86_64", "aarch64"];

/// The hash of the sources that the objects were built from, relative to the package.
pub const HASH_FILE: &str = "objects/sources.hash";

/// An architecture's object, relative to the package.
pub fn file(architecture: &str) -> String {
    format!("objects/{architecture}.o")
}

pub struct Objects {
    package: PathBuf,
}

impl Objects {
    pub fn of_package(package: PathBuf) -> Self {
        Self { package }
    }

    pub fn are_current(&self) -> io::Result<bool> {
        let path = self.package.join(HASH_FILE);
        Ok(path.exists() && fs::read_to_string(path)? == self.hash_sources()?)
    }

    /// What [`HASH_FILE`] holds when the objects are current.
    pub fn hash_sources(&self) -> io::Result<String> {
        let mut hasher = FnvHasher::default();
        for entry in WalkDir::new(self.package.join("src")).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() && entry.path().extension() == Some("rs".as_ref()) {
                hasher.write(entry.file_name().as_encoded_bytes());
                hasher.write(&fs::read(entry.path())?);
            }
        }
        Ok(format!("{:016x}\n", hasher.finish()))
    }
}
