//! Files are read and written with the user's rights, under sudo and with file capabilities.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use tracer_tests::environment::workload_path;
use tracer_tests::{Process, Run, has_frame, tracer};

use super::{GENEROUS, Home, USER, assert_refused};

const WRITERS: [&str; 8] =
    ["-o", "-A -o", "--json -o", "--record", "--html", "--flamegraph", "--folded", "--perfetto"];

fn under_sudo(home: &Home, flags: &str) -> Run {
    let run = tracer(flags).on_stderr().current_dir(&home.0);
    run.env("SUDO_UID", USER.to_string()).env("SUDO_GID", USER.to_string())
}

/// Makes the directory `roots`, which only root may enter.
fn with_roots_directory(home: Home) -> Home {
    fs::create_dir(home.path("roots")).unwrap();
    fs::set_permissions(home.path("roots"), Permissions::from_mode(0o770)).unwrap();
    home
}

#[test]
fn under_sudo_the_file_of_every_view_is_the_users() {
    let home = Home::new();
    let views = "--html html --flamegraph svg --folded folded --perfetto perfetto";
    under_sudo(&home, &format!("-ff -o lines --record data {views} true")).run();
    under_sudo(&home, "--replay data --html again -o").arg("|cat >piped").run();
    let files = fs::read_dir(&home.0).unwrap().flatten().filter(|it| it.file_name() != "tracer");
    let owners = files.map(|it| it.metadata().map(|it| (it.uid(), it.gid())).unwrap());
    assert_eq!(Vec::from_iter(owners), [(USER, USER); 8]);
}

#[test]
fn no_view_writes_where_the_user_could_not() {
    let home = with_roots_directory(Home::with_capabilities(GENEROUS));
    fs::write(home.path("roots/kept"), "kept").unwrap();
    symlink("roots/kept", home.path("link")).unwrap();
    for flag in WRITERS {
        for (sudos, confineds) in [("roots/new", "link"), ("link", "roots/new")] {
            assert_refused(under_sudo(&home, &format!("{flag} {sudos} echo ran")), "cannot");
            assert_refused(home.tracer(&format!("{flag} {confineds} echo ran")), "cannot");
        }
    }
    assert_refused(under_sudo(&home, "-ff -o roots/new true"), "cannot write");
    assert_refused(home.tracer("-ff -o roots/new true"), "cannot write");
    assert_eq!(fs::read_dir(home.path("roots")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(home.path("roots/kept")).unwrap(), "kept");
}

#[test]
fn file_capabilities_read_no_recording_and_no_symbols_that_the_user_could_not() {
    let home = with_roots_directory(Home::with_capabilities(GENEROUS));
    tracer("--record").arg(home.path("roots/data")).command(["true"]).run();
    assert_refused(home.tracer("--replay roots/data"), "ermission denied");

    home.copy(workload_path(), "roots/workload", 0o755);
    let mut strip = Command::new("objcopy");
    strip.args(["--strip-all", "--add-gnu-debuglink=roots/workload", "roots/workload", "stripped"]);
    Process::output(strip.current_dir(&home.0));
    symlink("roots/workload", home.path("workload")).unwrap();
    let is_named = || {
        let run = home.tracer("--json -k -Z -e trace=close ./stripped close 700");
        has_frame(&home.read(run.run()).calls("close")[0]["stack"], "workload::basic")
    };
    assert!(!is_named());
    fs::set_permissions(home.path("roots"), Permissions::from_mode(0o755)).unwrap();
    assert!(is_named());
}

#[test]
fn no_program_that_it_starts_gets_its_capabilities() {
    let home = Home::with_capabilities(GENEROUS);
    let report = "grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status";
    let run = home.tracer("-o").arg(format!("|cat >/dev/null; {report}"));
    let stdout = run.command(["sh", "-c", report]).run().stdout;
    assert_eq!(stdout.matches("\t0000000000000000\n").count(), 8, "{stdout}");
}

#[test]
fn the_thread_that_opens_the_targets_files_has_no_capability_in_effect() {
    let home = Home::with_capabilities(GENEROUS);
    let tracing = home.tracer("cat").start();
    home.wait_for_line(&tracing, "read(0");
    let threads = fs::read_dir(format!("/proc/{}/task", tracing.pid())).unwrap().flatten();
    let statuses =
        Vec::from_iter(threads.map(|it| fs::read_to_string(it.path().join("status")).unwrap()));
    let set = |status: &str, name: &str| {
        let digits = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        u64::from_str_radix(digits.trim(), 16).unwrap()
    };
    use rustix::thread::CapabilitySet as Set;
    let given_up = (Set::DAC_OVERRIDE | Set::DAC_READ_SEARCH | Set::SYS_PTRACE).bits();
    assert!(statuses.iter().all(|status| set(status, "CapPrm:") & given_up == 0));
    let shower = statuses.iter().find(|status| status.starts_with("Name:\ttracer-show\n")).unwrap();
    assert_eq!((set(shower, "CapEff:"), set(shower, "CapPrm:")), (0, Set::SYSLOG.bits()));
}
