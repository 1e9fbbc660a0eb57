//! Each row of the syscall table prints the line that its [case](tracer_tests::case) states.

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
fn the_covered_syscalls_are_those_with_a_stated_line() {
    let covered = rows::covered_syscalls();
    assert!(covered.contains("openat") && covered.contains("exit_group"), "{covered:?}");
}
