//! The licences of all that is linked into the binary and its eBPF object, as one text.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;
use xshell::{Shell, cmd};

const FILE_PREFIXES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];
/// Each is satisfied by passing its text on.
const ACCEPTED: &[&str] = &[
    "0BSD",
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];
const GLIBC_TEXTS: [&str; 2] =
    ["/usr/share/doc/libc6/copyright", "/usr/share/common-licenses/LGPL-2.1"];

pub fn notice(sh: &Shell, triple: &str) -> Result<String> {
    let metadata = cmd!(sh, "cargo metadata --locked --format-version=1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let linked = linked_crates(sh, triple)?;
    let (mut list, mut texts) = (String::new(), BTreeMap::<String, BTreeSet<String>>::new());
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let field = |name| package[name].as_str().unwrap_or_default();
        let (name, licence) =
            (format!("{} v{}", field("name"), field("version")), field("license"));
        if !linked.contains(&name) {
            continue;
        }
        ensure!(is_accepted(licence), "{name} is under {licence:?}, which needs a closer look");
        let found = texts_in(Path::new(field("manifest_path")).with_file_name("").as_path())?;
        list += &format!("  {name}: {licence}\n");
        if found.is_empty() {
            let authors = package["authors"].as_array().into_iter().flatten();
            let authors = Vec::from_iter(authors.filter_map(Value::as_str)).join(", ");
            list += &format!(
                "    (it comes without a text; by {authors} at {})\n",
                field("repository")
            );
        }
        for text in found {
            texts.entry(text).or_default().insert(name.clone());
        }
    }
    for path in GLIBC_TEXTS {
        texts.entry(sh.read_file(path)?).or_default().insert("glibc".into());
    }
    let format = "--showformat=${Version}";
    let glibc = cmd!(sh, "dpkg-query --show {format} libc6-dev").read()?;
    let mut notice = format!(
        "tracer is under MIT OR Apache-2.0.\n\n\
         The static binary contains Rust's standard library (MIT OR Apache-2.0), GCC's runtime (GPL-3.0\n\
         with the GCC Runtime Library Exception) and the GNU C Library (LGPL-2.1 or later) of the\n\
         package libc6-dev {glibc}. To link it with another glibc, run `cargo xtask dist` in\n\
         tracer's source.\n\nIt also contains these crates:\n\n{list}"
    );
    for (text, holders) in texts {
        let holders = Vec::from_iter(holders).join(", ");
        notice += &format!("\n{:=<80}\nOf {holders}:\n\n{}\n", "", text.trim_end());
    }
    Ok(notice)
}

/// Each as `NAME vVERSION`.
fn linked_crates(sh: &Shell, triple: &str) -> Result<BTreeSet<String>> {
    let mut crates = BTreeSet::new();
    for (package, target) in [("tracer", triple), ("tracer-ebpf", "bpfel-unknown-none")] {
        let tree = cmd!(sh, "cargo tree --locked --package {package} --target {target}")
            .args(["--edges=normal,no-proc-macro", "--prefix=none"])
            .read()?;
        crates.extend(tree.lines().map(|line| Vec::from_iter(line.split(' ').take(2)).join(" ")));
    }
    Ok(crates)
}

/// Also those of the C code that a crate bundles in a directory of its own.
fn texts_in(package: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in WalkDir::new(package).max_depth(2) {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && entry.path().is_file() {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).into_owned());
        }
    }
    Ok(texts)
}

/// Takes an SPDX expression whose parentheses, if any, are around the choices that `AND` joins.
fn is_accepted(expression: &str) -> bool {
    expression.replace('/', " OR ").split(" AND ").all(|choices| {
        choices.trim_matches(['(', ')']).split(" OR ").any(|one| ACCEPTED.contains(&one.trim()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_choice_of_every_part_must_be_accepted() {
        for accepted in ["MIT/Apache-2.0", "GPL-2.0 OR MIT", "(MIT OR Apache-2.0) AND Unicode-3.0"]
        {
            assert!(is_accepted(accepted), "{accepted}");
        }
        for refused in ["", "LGPL-2.1", "MIT AND CDDL-1.0"] {
            assert!(!is_accepted(refused), "{refused}");
        }
    }
}
