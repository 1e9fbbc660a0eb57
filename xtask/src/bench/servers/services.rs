//! The servers, and the clients that keep them at full load.
//!
//! The benchmarks have a network namespace of their own, so the port is free.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    os::unix::fs::PermissionsExt,
};

use anyhow::{Context, Result};

use crate::bench::{
    cpus, tools,
    trial::{Process, Trial},
};

/// The command lines and `hello.go` have it too.
const PORT: u16 = 7000;
const WRK: &str = "wrk -t1 -c50 -d24h http://127.0.0.1:7000/";
const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups";

const NGINX_CONFIGURATION: &str = "
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    keepalive_requests 1000000000;
    server { listen 127.0.0.1:7000; root .; }
}";

pub struct Service {
    pub name: &'static str,
    pub description: &'static str,
    /// Makes the files that the server needs, and gives its command line.
    prepare: fn(&Trial) -> Result<String>,
    /// Likewise for the client, once the server listens.
    client: fn(&Trial) -> Result<String>,
}

pub const SERVICES: &[Service] = &[
    Service {
        name: "server-redis",
        description: "Redis answers `SET` of `redis-benchmark` on 50 connections.",
        prepare: |_| Ok("redis-server --bind 127.0.0.1 --port 7000".into()),
        client: |_| Ok("redis-benchmark -p 7000 -t set -n 2000000000 --csv".into()),
    },
    Service {
        name: "server-nginx",
        description: "One process of nginx serves a small file to `wrk` on 50 connections.",
        prepare: |trial| {
            fs::write(trial.path("nginx.conf"), NGINX_CONFIGURATION)?;
            fs::write(trial.path("index.html"), "hello\n".repeat(100))?;
            Ok("/usr/sbin/nginx -p . -c nginx.conf -e stderr".into())
        },
        client: |_| Ok(format!("{WRK}index.html")),
    },
    Service {
        name: "server-go",
        description: "Go's `net/http` answers `wrk` with one line on 50 connections.",
        prepare: |trial| {
            fs::write(trial.path("hello.go"), include_str!("hello.go"))?;
            trial.run(&["go", "build", "hello.go"])?;
            Ok("./hello".into())
        },
        client: |_| Ok(WRK.into()),
    },
    Service {
        name: "server-postgresql",
        description: "PostgreSQL answers `pgbench -S` on 8 connections.",
        prepare: |trial| {
            fs::set_permissions(trial.path(""), fs::Permissions::from_mode(0o777))?;
            let (initdb, postgres) = (postgresql("initdb")?, postgresql("postgres")?);
            trial.run(&tools::words(&format!("{AS_NOBODY} {initdb} -D data -N -U bench")))?;
            Ok(format!("{AS_NOBODY} {postgres} -D data -F -h 127.0.0.1 -p 7000 -k ."))
        },
        client: |trial| {
            let to_server = "-h 127.0.0.1 -p 7000 -U bench";
            let (is_ready, pgbench) = (postgresql("pg_isready")?, postgresql("pgbench")?);
            let wait = format!("until {is_ready} {to_server} -d postgres; do sleep 0.1; done");
            trial.run(&["sh", "-c", &wait])?;
            trial.run(&tools::words(&format!("{pgbench} {to_server} -i postgres")))?;
            Ok(format!("{pgbench} {to_server} -S -n -c 8 -T 86400 postgres"))
        },
    },
];

fn postgresql(program: &str) -> Result<String> {
    let versions = fs::read_dir("/usr/lib/postgresql")?.flatten();
    let newest = versions.map(|it| it.path()).max().context("there is no PostgreSQL")?;
    Ok(format!("{}/bin/{program}", newest.display()))
}

/// A server on the last CPU, and its client on the first.
pub struct Running {
    pub client: Process,
    pub server: Process,
}

impl Service {
    pub fn start(&self, trial: &Trial) -> Result<Running> {
        let (first, last) = cpus::first_and_last()?;
        // A shell has its background jobs ignore the signal that ends them here.
        let on = |cpu, line| {
            trial.start(&tools::words(&format!("env --default-signal=INT taskset -c {cpu} {line}")))
        };
        let mut server = on(last, (self.prepare)(trial)?)?;
        server.wait_until(|| Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).is_ok()))?;
        Ok(Running { client: on(first, (self.client)(trial)?)?, server })
    }
}
