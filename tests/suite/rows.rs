//! Each row of the syscall table prints the line that its [case](tracer_tests::case) states.

use regex_lite::Regex;
use tracer_tests::rows;

macro_rules! families {
    ($($family:ident,)*) => {
        const FAMILIES: &[&str] = &[$(stringify!($family)),*];
        $(
            #[test]
            fn $family() {
                rows::check(stringify!($family));
            }
        )*
    };
}

families! {
    aio,
    attributes,
    credentials,
    decorations,
    directories,
    events,
    example,
    facilities,
    fcntl,
    files,
    futex,
    i386,
    io,
    ioctl,
    ipc,
    limits,
    memory,
    mount,
    notify,
    prctl,
    process,
    scheduling,
    signals,
    sockets,
    stat,
    system,
    threads,
    time,
}

#[test]
fn every_family_of_the_workload_is_checked() {
    for family in rows::families() {
        assert!(FAMILIES.contains(&family.as_str()), "add {family} to this file's families");
    }
}

#[test]
fn every_row_has_a_case() {
    // A unit test holds this page to the table.
    let page = include_str!("../../docs/coverage.md");
    let call = Regex::new(r"(?m)^\| \d+ \| `(\w+)`").unwrap();
    let mut names: Vec<_> = call.captures_iter(page).map(|row| row[1].to_owned()).collect();
    assert!(names.len() > 380, "the page lists only {names:?}");
    let covered = rows::covered_syscalls();
    names.retain(|name| !covered.contains(name));
    assert!(names.is_empty(), "no case in tests/workload/rows states a line for {names:?}");
}
