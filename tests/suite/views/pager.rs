//! The command of `-o` in a terminal.

use std::process::Command;

use tracer_tests::Process;

use super::terminal::Terminal;

#[test]
fn in_a_terminal_the_command_can_use_that_and_outlives_ctrl_c() {
    let script = "|read key </dev/tty; echo got $key; gzip >log.gz";
    let terminal = Terminal::start(&["-o", script, "sleep", "10000"]);
    terminal.press("k Enter");
    terminal.wait_for("^got k$");
    terminal.press("C-c");
    terminal.finish(130);
    let mut unzip = Command::new("gzip");
    let log = Process::output(unzip.args(["-dc", "log.gz"]).current_dir(&terminal.directory));
    assert!(log.ends_with("+++ killed by SIGINT +++\n"), "{log}");
}
