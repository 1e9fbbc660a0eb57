//! The cases for the rows of the syscall table, a file for each family.
//!
//! [`tracer_tests::case`] explains how to write one.

use std::collections::BTreeSet;

use tracer_tests::case::{self, Case};

use crate::Workload;

mod aio;
mod attributes;
mod decorations;
mod directories;
mod example;
mod fcntl;
mod files;
mod io;
mod ioctl;
mod mount;
mod notify;
mod stat;

#[rustfmt::skip]
const FAMILIES: &[(&str, &[Case])] = &[
    ("aio", aio::CASES),
    ("attributes", attributes::CASES),
    ("decorations", decorations::CASES),
    ("directories", directories::CASES),
    ("example", example::CASES),
    ("fcntl", fcntl::CASES),
    ("files", files::CASES),
    ("io", io::CASES),
    ("ioctl", ioctl::CASES),
    ("mount", mount::CASES),
    ("notify", notify::CASES),
    ("stat", stat::CASES),
];

pub const WORKLOADS: &[Workload] =
    &[("rows", rows), ("row-flags", row_flags), ("row-families", row_families)];

/// `rows FAMILY [FLAGS]`: runs the family's cases that ask for exactly these flags.
fn rows(arguments: &[String]) {
    let flags = arguments.get(1).map_or("", String::as_str);
    case::run(family(&arguments[0]).iter().filter(|case| case.flags == flags));
}

/// `row-flags FAMILY`: prints each set of flags that the family's cases ask for.
fn row_flags(arguments: &[String]) {
    let sets: BTreeSet<_> = family(&arguments[0]).iter().map(|case| case.flags).collect();
    sets.iter().for_each(|flags| println!("{flags}"));
}

fn row_families(_: &[String]) {
    FAMILIES.iter().for_each(|(name, _)| println!("{name}"));
}

fn family(name: &str) -> &'static [Case] {
    let found = FAMILIES.iter().find(|(family, _)| *family == name);
    found.unwrap_or_else(|| panic!("no family is named {name}")).1
}
