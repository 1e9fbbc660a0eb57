//! `cargo xtask vm`: the live suite, or one command, on another kernel.

mod guest;
mod kernel;
mod machine;
mod system;

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use xshell::Shell;

use crate::{
    build::{self, Build},
    test,
};
use kernel::{KERNELS, Kernel};
use machine::Machine;

/// Modules of the suite that run large programs, and would take too long under emulation.
const TOO_HEAVY: &[&str] = &[
    "::on_disk::",
    "differential::",
    "flight::a_stall",
    "incidents::",
    "loss::a_flood_of_stacks",
    "manual::",
    "pages::",
    "replay::jit",
    "stacks::cgo::",
    "stacks::interpreters::versions::",
    "stacks::java::",
    "stacks::node::",
    "stacks::runtimes::",
    "views::",
];
/// Modules that run tools which were installed for the host's architecture.
const HOST_TOOLS: &[&str] = &["readers::"];
/// It leaves the guest unable to trace, so it runs by itself when the others have passed.
const LAST_TEST: &str = "kernels::a_kernel_that_is_locked_down_is_named";
/// Where the guest has its copies of our binaries: in memory, and within every user's reach.
const BIN: &str = "/run/bin";

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
    /// Leave out the tests whose names contain one of these
    #[arg(long, value_delimiter = ',', value_name = "FILTER", conflicts_with = "exec")]
    skip: Vec<String>,
    /// Run this shell command in place of the suite, in the checkout, with tracer on the PATH
    #[arg(long, value_name = "COMMAND", conflicts_with = "filters")]
    exec: Option<String>,
    /// The kernel to boot; several are booted in turn
    #[arg(long, value_delimiter = ',', default_value = KERNELS[0].name, value_parser = kernels())]
    kernel: Vec<Kernel>,
    /// Share the suite among so many guests, each of which keeps one of the host's CPUs busy
    #[arg(long, default_value = "1", conflicts_with = "exec")]
    guests: NonZeroUsize,
    /// Fail if a guest runs longer than this
    #[arg(long, default_value = "40m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    build: build::Choice,
}

fn kernels() -> impl TypedValueParser<Value = Kernel> {
    PossibleValuesParser::new(KERNELS.iter().map(|kernel| kernel.name)).map(|name| {
        *KERNELS.iter().find(|kernel| kernel.name == name).expect("one of the possible values")
    })
}

pub fn main(sh: &Shell, options: Options) -> Result<()> {
    for kernel in &options.kernel {
        kernel.machine.check_host(std::env::consts::ARCH)?;
    }
    let mut failed = Vec::new();
    for &kernel in &options.kernel {
        let build = match kernel.machine {
            Machine::X86_64 => Build::Native(options.build.profile()),
            Machine::Arm64 => Build::Arm64(options.build.profile()),
        };
        let scripts = match &options.exec {
            Some(command) => vec![format!("{}{command}\n", prologue(sh, build, BTreeMap::new())?)],
            None => suite_scripts(sh, build, &options)?,
        };
        eprintln!("xtask: booting Linux {}", kernel.name);
        let status = guest::run(sh, kernel, &scripts, options.timeout)?;
        if status != 0 {
            failed.push(format!("Linux {}, with status {status}", kernel.name));
        }
    }
    ensure!(failed.is_empty(), "failed on {}", failed.join(", and on "));
    Ok(())
}

/// One for each guest.
fn suite_scripts(sh: &Shell, build: Build, options: &Options) -> Result<Vec<String>> {
    let mut skipped = TOO_HEAVY.to_vec();
    eprintln!("xtask: skipping {}, too heavy for emulation", TOO_HEAVY.join(", "));
    let variables = match build {
        Build::Native(_) => test::suite_variables(sh)?,
        Build::Arm64(_) => {
            eprintln!("xtask: skipping {}, for want of arm64 tools", HOST_TOOLS.join(", "));
            skipped.extend(HOST_TOOLS);
            BTreeMap::new()
        }
    };
    // A replay does not depend on the kernel.
    skipped.push(test::CORPUS_TEST);
    skipped.push(LAST_TEST);
    skipped.extend(options.skip.iter().map(String::as_str));
    let prologue = prologue(sh, build, variables)?;

    // What would trace or change more than its own processes is ignored anywhere but here.
    let program = build::suite(sh, build)?.display().to_string();
    let mut words = vec![program.clone(), "--include-ignored".into()];
    words.extend(options.filters.iter().cloned());
    let chosen = shlex::try_join(words.iter().map(String::as_str))?;
    let check = format!(
        "{chosen} --list | grep ': test$' >/dev/null || {{ echo no test matches; exit 1; }}"
    );
    words.extend(skipped.iter().map(|filter| format!("--skip={filter}")));
    let (listed, program) =
        (shlex::try_join(words.iter().map(String::as_str))?, shlex::try_quote(&program)?);
    let script = |guest| {
        let guests = options.guests;
        format!(
            "{prologue}{check}\ncd tests && {listed} --list | sed -n 's/: test$//p' | \
             awk 'NR % {guests} == {guest}' | xargs -r {program} --include-ignored --exact"
        )
    };
    let mut scripts = Vec::from_iter((0..options.guests.get()).map(script));
    let names_last = |filters: &[String]| filters.iter().any(|it| LAST_TEST.contains(it));
    if (options.filters.is_empty() || names_last(&options.filters)) && !names_last(&options.skip) {
        scripts[0] += &format!(" && {program} --ignored {LAST_TEST}");
    }
    Ok(scripts)
}

/// Shell lines that set up our binaries and the environment, and enter the checkout.
fn prologue(sh: &Shell, build: Build, mut variables: BTreeMap<String, PathBuf>) -> Result<String> {
    let quote =
        |path: &std::path::Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let tracer = quote(&build::tracer(sh, build)?)?;
    let workload = quote(&build::workload(sh, build)?)?;
    // The system's own programs come first: a version manager's shims take seconds here.
    let path = format!("{BIN}:/usr/bin:/usr/sbin:{}", sh.var("PATH")?);
    let own = [
        ("HOME", "/tmp".into()),
        ("PATH", path),
        ("TRACER_BIN", format!("{BIN}/tracer")),
        ("TRACER_IN_VM", "1".into()),
        ("TRACER_WORKLOAD", format!("{BIN}/workload")),
    ];
    variables.extend(own.map(|(name, value)| (name.into(), value.into())));

    let mut script = String::from("set -e\n");
    for (name, value) in variables {
        script += &format!("export {name}={}\n", quote(&value)?);
    }
    script += &format!("install -D -t {BIN} {tracer} {workload}\n");
    script += &format!("cd {}\nset +e\n", quote(crate::root())?);
    Ok(script)
}
