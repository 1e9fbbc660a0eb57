//! A terminal shows what is left to decode after the target has ended.

use std::fs::File;
use std::io;
use std::process::Command;

use tempfile::TempDir;
use tracer_tests::Process;
use tracer_tests::environment::workload_path;

use super::terminal::Terminal;

#[test]
fn a_bar_shows_the_backlog_and_goes_with_it() {
    let directory = TempDir::new().unwrap();
    let pipe = directory.path().join("pipe");
    Process::output(Command::new("mkfifo").arg(&pipe));
    let workload = workload_path();
    let [output, workload] = [&pipe, &workload].map(|path| path.to_str().unwrap());
    let terminal = Terminal::start(&["-o", output, workload, "getppid", "20000"]);
    let mut output = File::open(&pipe).unwrap();
    terminal.wait_for(r"^decoding .* \d+%.* Ctrl-C");
    io::copy(&mut output, &mut io::sink()).unwrap();
    let screen = terminal.finish(0);
    assert!(!screen.contains("decoding") && !screen.contains("lost"), "{screen}");
}
