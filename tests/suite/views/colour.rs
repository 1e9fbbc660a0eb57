//! Colour marks errors and slow calls on a terminal, and changes nothing else.

use regex_lite::Regex;
use tempfile::NamedTempFile;
use tracer_tests::environment::workload_path;
use tracer_tests::tracer;

use super::terminal::Terminal;

#[test]
fn without_its_colours_the_text_is_that_of_a_pipe() {
    let file = NamedTempFile::new().unwrap();
    tracer("--record").arg(file.path()).workload("close 700 then in-child sleep 20").run();
    let [plain, coloured] = ["-T", "-T --color always"]
        .map(|flags| tracer(flags).arg("--replay").arg(file.path()).on_stderr().run().text);
    assert!(!plain.contains('\x1b'), "{plain}");
    assert_eq!(Regex::new("\x1b\\[\\d+m").unwrap().replace_all(&coloured, ""), plain);
    for marked in [
        "close\\(700\\) += \x1b\\[31m-1 EBADF \\(Bad file descriptor\\)\x1b\\[0m ",
        "nanosleep.* = \x1b\\[1m\x1b\\[33m0 <[0-9.]+>\x1b\\[0m\n",
        "\x1b\\[35m--- SIGCHLD .* ---\x1b\\[0m\n",
    ] {
        assert!(Regex::new(marked).unwrap().is_match(&coloured), "no {marked:?} in {coloured:?}");
    }
}

#[test]
fn a_terminal_has_colour_unless_it_is_declined() {
    let workload = workload_path();
    for (variable, flag, has_colour) in [
        ("NO_COLOR=", "--color=auto", true),
        ("NO_COLOR=1", "--color=auto", false),
        ("NO_COLOR=1", "--color=always", true),
        ("NO_COLOR=", "--color=never", false),
    ] {
        let words = [flag, "-Z", "--trace=close", workload.to_str().unwrap(), "close", "700"];
        let terminal = Terminal::with_variable(variable, &words);
        assert!(terminal.finish(0).contains("-1 EBADF"));
        assert_eq!(terminal.with_colours().contains('\x1b'), has_colour, "{variable} {flag}");
    }
}
