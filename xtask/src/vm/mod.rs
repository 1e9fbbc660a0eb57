//! `cargo xtask vm`: the live suite, or one command, on another kernel.

mod guest;
mod kernel;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use xshell::{Shell, cmd};

use crate::{
    build::{self, Profile},
    test,
};
use kernel::{KERNELS, Kernel};

/// Modules of the suite that run large programs, and would take too long under emulation.
const TOO_HEAVY: &[&str] =
    &["differential::", "incidents::", "pages::", "replay::jit", "stacks::runtimes::", "views::"];
/// Where the guest has its copies of our binaries: in memory, and within every user's reach.
const BIN: &str = "/run/bin";

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// Run this shell command in place of the suite, in the checkout, with tracer on the PATH
    #[arg(long, value_name = "COMMAND", conflicts_with = "filter")]
    exec: Option<String>,
    /// The kernel to boot; several are booted in turn
    #[arg(long, value_delimiter = ',', default_value = KERNELS[0].name, value_parser = kernels())]
    kernel: Vec<Kernel>,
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
    let profile = options.build.profile();
    let script = match &options.exec {
        Some(command) => format!("{}{command}\n", prologue(sh, profile, BTreeMap::new())?),
        None => suite_script(sh, profile, options.filter.as_deref())?,
    };
    for kernel in options.kernel {
        eprintln!("xtask: booting Linux {}", kernel.name);
        let status = guest::run(sh, kernel, &script, options.timeout)?;
        ensure!(status == 0, "failed on Linux {}, with status {status}", kernel.name);
    }
    Ok(())
}

fn suite_script(sh: &Shell, profile: Profile, filter: Option<&str>) -> Result<String> {
    let prologue = prologue(sh, profile, test::suite_variables(sh)?)?;
    let suite = build::suite(sh, profile)?;
    let mut arguments: Vec<_> = TOO_HEAVY.iter().map(|module| format!("--skip={module}")).collect();
    // What would trace or change more than its own processes is ignored anywhere but here.
    arguments.push("--include-ignored".into());
    arguments.extend(filter.map(String::from));

    let matching = test::count(cmd!(sh, "{suite} {filter...}"))?;
    let selected = test::count(sh.cmd(&suite).args(&arguments))?;
    let (skipped, modules) = (matching - selected, TOO_HEAVY.join(", "));
    if skipped > 0 {
        eprintln!("xtask: skipping {skipped} tests in {modules}, too heavy for emulation");
    }
    ensure!(selected > 0, "no test would run in the guest");

    arguments.insert(0, suite.display().to_string());
    let command = shlex::try_join(arguments.iter().map(String::as_str))?;
    Ok(format!("{prologue}cd tests && exec {command}\n"))
}

/// Shell lines that set up our binaries and the environment, and enter the checkout.
fn prologue(
    sh: &Shell,
    profile: Profile,
    mut variables: BTreeMap<String, PathBuf>,
) -> Result<String> {
    let quote =
        |path: &std::path::Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let tracer = quote(&build::tracer(sh, profile)?)?;
    let workload = quote(&build::workload(sh, profile)?)?;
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
