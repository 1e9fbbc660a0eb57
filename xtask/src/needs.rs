//! The programs that the tests and benchmarks need on the machine, and getting the missing ones.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::apt;

pub const TESTS: &[Need] = &[
    probed("bpftool", "test -x /usr/sbin/bpftool", "bpftool"),
    program("chromium", "chromium"),
    program("curl", "curl"),
    program("gcc", "gcc"),
    program("git", "git"),
    program("groff", "groff-base"),
    program("javac", "default-jdk-headless"),
    program("make", "make"),
    program("fio", "fio"),
    probed("mkfs.ext4", "test -x /sbin/mkfs.ext4", "e2fsprogs"),
    program("musl-gcc", "musl-tools"),
    probed("nft", "test -x /usr/sbin/nft", "nftables"),
    program("node", "nodejs"),
    program("npx", "npm"),
    program("php", "php-cli"),
    probed("Debian's Python", "test -x /usr/bin/python3", "python3"),
    program("readelf", "binutils"),
    program("ruby", "ruby"),
    program("setcap", "libcap2-bin"),
    program("sqlite3", "sqlite3"),
    program("sudo", "sudo"),
    program("tmux", "tmux"),
    program("xz", "xz-utils"),
    probed("Python's venv", "python3 -c 'import ensurepip'", "python3-venv"),
    #[cfg(target_arch = "x86_64")]
    probed("32-bit C", "echo 'int main(){}' | gcc -m32 -xc -o /dev/null -", MULTILIB),
    probed("glibc's debug symbols", HAS_LIBC_SYMBOLS, "libc6-dbg"),
    probed(
        "flamegraph.pl",
        "test -f /usr/share/perl5/Devel/NYTProf/flamegraph.pl",
        "libdevel-nytprof-perl",
    ),
    GO,
    IP,
    NGINX,
    PERF,
    POSTGRESQL,
    REDIS_SERVER,
    REDIS_TOOLS,
    STRACE,
];

pub const ARM64_BUILD: &[Need] = &[
    program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    probed(
        "glibc for arm64",
        "test -f /usr/aarch64-linux-gnu/lib/libc.so",
        "libc6-dev-arm64-cross",
    ),
];

pub const DIST: &[Need] =
    &[program("dpkg-deb", "dpkg"), program("git", "git"), program("readelf", "binutils")];

pub const FUZZING: &[Need] = &[program("c++", "g++"), program("prlimit", "util-linux")];

pub const SOAK: &[Need] = &[REDIS_SERVER, REDIS_TOOLS];

pub const BENCHMARKS: &[Need] = &[
    program("bpftrace", "bpftrace"),
    program("wrk", "wrk"),
    GO,
    IP,
    NGINX,
    PERF,
    POSTGRESQL,
    REDIS_SERVER,
    REDIS_TOOLS,
    STRACE,
];

const GO: Need = program("go", "golang-go");
const IP: Need = program("ip", "iproute2");
const NGINX: Need =
    Need { service: Some("nginx"), ..probed("nginx", "test -x /usr/sbin/nginx", "nginx-light") };
const POSTGRESQL: Need = Need {
    service: Some("postgresql"),
    ..probed("PostgreSQL", "ls /usr/lib/postgresql/*/bin/postgres", "postgresql")
};
// Ubuntu has a `perf` that only says which package to install.
const PERF: Need = probed("perf", "perf version", "linux-perf");
const REDIS_SERVER: Need =
    Need { service: Some("redis-server"), ..program("redis-server", "redis-server") };
const REDIS_TOOLS: Need = program("redis-benchmark", "redis-tools");
const STRACE: Need = program("strace", "strace");

/// Stands for that of gcc's version, since this one conflicts with the cross compilers.
const MULTILIB: &str = "gcc-multilib";

const HAS_LIBC_SYMBOLS: &str = r#"
    id=$(readelf -n "$(gcc -print-file-name=libc.so.6)" | sed -n 's|.*Build ID: \(..\)|\1/|p')
    test -f "/usr/lib/debug/.build-id/$id.debug""#;

pub struct Need {
    name: &'static str,
    /// A shell command that succeeds if it is there. Without one, `name` must be on the `PATH`.
    probe: Option<&'static str>,
    debian_package: &'static str,
    /// What the package starts.
    service: Option<&'static str>,
}

const fn program(name: &'static str, debian_package: &'static str) -> Need {
    Need { name, probe: None, debian_package, service: None }
}

const fn probed(name: &'static str, probe: &'static str, debian_package: &'static str) -> Need {
    Need { probe: Some(probe), ..program(name, debian_package) }
}

impl Need {
    fn is_met(&self, sh: &Shell) -> bool {
        self.probe.map_or_else(|| on_path(sh, self.name), |probe| succeeds(sh, probe))
    }

    fn package(&self, sh: &Shell) -> Result<String> {
        if self.debian_package == PERF.debian_package && apt::is_like(sh, "ubuntu") {
            return Ok(format!("linux-tools-{}", cmd!(sh, "uname -r").read()?));
        }
        if self.debian_package == MULTILIB && on_path(sh, "gcc") {
            return Ok(format!("gcc-{}-multilib", cmd!(sh, "gcc -dumpversion").read()?));
        }
        Ok(self.debian_package.into())
    }
}

pub fn on_path(sh: &Shell, program: &str) -> bool {
    succeeds(sh, &format!("command -v {program}"))
}

fn succeeds(sh: &Shell, script: &str) -> bool {
    cmd!(sh, "sh -c {script}").quiet().ignore_stdout().ignore_stderr().run().is_ok()
}

/// Installs what is missing of `needs`, or names it where there is no apt.
pub fn meet(sh: &Shell, needs: &[Need]) -> Result<()> {
    let missing: Vec<_> = needs.iter().filter(|need| !need.is_met(sh)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = missing.iter().map(|need| need.name).collect();
    ensure!(apt::is_like(sh, "debian"), "install these, then try again: {}", names.join(", "));
    let packages = missing.iter().map(|need| need.package(sh)).collect::<Result<Vec<_>>>()?;
    apt::install(sh, &packages)?;
    missing.iter().filter_map(|need| need.service).try_for_each(|s| apt::disable_service(sh, s))
}
