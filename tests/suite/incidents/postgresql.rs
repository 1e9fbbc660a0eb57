//! A database, where the other end of a connection is a backend and a wait for a row is an `epoll_wait`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tracer_tests::{Process, tracer, wait_until};

use crate::requests::{cause, last_hop, totals};

struct Database {
    _server: Process,
    programs: PathBuf,
    home: TempDir,
}

impl Database {
    fn start() -> Self {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's PostgreSQL");
        let programs = versions.flatten().map(|it| it.path()).max().unwrap().join("bin");
        let home = TempDir::new().unwrap();
        fs::set_permissions(&home, PermissionsExt::from_mode(0o777)).unwrap();
        let as_nobody = |program: &str| {
            let mut command = Command::new("setpriv");
            command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
            command.arg(programs.join(program)).args(["-D", "data"]).current_dir(&home);
            command
        };
        Process::output(as_nobody("initdb").args(["--no-sync", "--username=shop"]));
        let server =
            Process::start(as_nobody("postgres").args(["-F", "-h", "", "-k"]).arg(home.path()));
        server.wait_for_stderr("ready to accept connections");
        Self { _server: server, programs, home }
    }

    /// Runs a script, and gives the pid of its backend too.
    fn session(&self, script: &str) -> (Process, u32) {
        let file = tempfile::NamedTempFile::new_in(&self.home).unwrap().keep().unwrap().1;
        fs::write(&file, format!("select pg_backend_pid();\n{script}")).unwrap();
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args(["-qAtX", "-U", "shop", "-d", "postgres", "-h"]).arg(self.home.path());
        let psql = Process::start(psql.arg("-f").arg(file));
        let backend = wait_until("a backend", || psql.stdout().lines().next()?.parse().ok());
        (psql, backend)
    }
}

#[test]
fn a_wait_for_a_row_is_followed_from_the_client_to_the_backend_that_has_it() {
    let database = Database::start();
    database.session("create table stock as select 0 n, 'pear' item").0.wait();
    let hold =
        "begin; update stock set n = n + 1; select pg_sleep(0.3); commit; select pg_sleep(0.1);\n";
    let (_holding, holder) = database.session(&hold.repeat(100));
    let take = "update stock set n = n - 1 where item = 'pear';\n\\! sleep 0.15\n";
    let (client, waiter) = database.session(&take.repeat(100));
    let trace = tracer("--why --json --for 3s -e signal=none").pid(&client).run();

    let name = "update stock set n = n - ? where item = ?";
    assert!(totals(&trace, "sent", name)["slow"].as_u64().unwrap() >= 3);
    let finding = cause(&trace);
    let pids = finding["chain"].as_array().unwrap().iter().map(|hop| &hop["pid"]);
    assert!(pids.eq(&[client.pid(), waiter, holder]), "{}", finding["text"]);
    assert_eq!(finding["chain"][2]["serving"], json!("select pg_sleep(?)"));
    assert!(finding["text"].to_string().contains("a row that another transaction had locked"));
}

#[test]
fn a_transaction_that_is_left_open_is_followed_into_its_client() {
    let database = Database::start();
    database.session("create table stock as select 0 n, 'pear' item").0.wait();
    let hold = "begin; update stock set n = n + 1;\n\\! sleep 0.3\ncommit; select pg_sleep(0.1);\n";
    let _holding = database.session(&hold.repeat(100));
    let take = "update stock set n = n - 1 where item = 'pear';\n\\! sleep 0.15\n";
    let (client, _) = database.session(&take.repeat(100));
    let finding = cause(&tracer("--why --json --for 4s -e signal=none").pid(&client).run());
    assert_eq!(last_hop(&finding)["command"], "sleep 0.3", "{}", finding["text"]);
}

#[test]
fn a_lock_that_is_never_released_comes_with_the_transactions_that_are_open() {
    let database = Database::start();
    database.session("create table stock as select 0 n").0.wait();
    let (holding, holder) = database.session("begin; table stock;\n\\! sleep 30\n");
    wait_until("the lock", || (holding.stdout().lines().count() == 2).then_some(()));
    let alter = "alter table stock add note text;\n\\! sleep 0.1\n".repeat(100);
    let (client, _) = database.session(&format!("set lock_timeout = 500;\n{alter}"));
    let finding = cause(&tracer("--why --json --for 3s -e signal=none").pid(&client).run());
    let open = format!("since first seen: postgres (pid {holder}).");
    assert!(finding["text"].to_string().contains(&open), "{}", finding["text"]);
}

#[test]
fn a_command_that_waits_but_once_for_an_open_transaction_is_followed_into_its_client() {
    let database = Database::start();
    database.session("create table stock as select 0 n").0.wait();
    let (holding, _) = database.session("begin; table stock;\n\\! sleep 4\ncommit;");
    wait_until("the lock", || (holding.stdout().lines().count() == 2).then_some(()));
    let psql = database.programs.join("psql").display().to_string();
    let run = tracer("--why --json").command([&psql, "-X", "-U", "shop", "-d", "postgres", "-h"]);
    let alter = [database.home.path().to_str().unwrap(), "-c", "alter table stock add note text"];
    let finding = cause(&run.command(alter).run());
    assert_eq!(last_hop(&finding)["command"], "sleep 4", "{}", finding["text"]);
    assert!(finding["text"].to_string().contains("held it, and sat idle"), "{}", finding["text"]);
}

#[test]
fn a_transaction_with_many_pauses_is_followed_into_its_client() {
    let database = Database::start();
    database.session("create table stock as select 0 n").0.wait();
    let steps = "update stock set n = n + 1;\n\\! sleep 0.05\n".repeat(8);
    let _holding =
        database.session(&format!("begin;{steps}commit; select pg_sleep(0.1);\n").repeat(50));
    let (client, _) =
        database.session(&"update stock set n = n - 1;\n\\! sleep 0.15\n".repeat(100));
    let finding = cause(&tracer("--why --json --for 4s -e signal=none").pid(&client).run());
    assert_eq!(last_hop(&finding)["command"], "sleep 0.05", "{}", finding["text"]);
}
