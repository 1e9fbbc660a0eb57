//! A target whose files are not what they should be costs names, and nothing else.

use std::fs::File;
use std::process::Command;

use tracer_tests::{Process, Run, tracer};

use super::{Program, functions, only_marked_call};

/// Commands that make `$file`.
const ODD_FILES: [&str; 5] = [
    "mkfifo $file",
    "mknod $file c 1 5",
    "ln -s /dev/zero $file",
    "ln -s $file $file",
    "truncate -s 1T $file",
];

fn in_bounded_memory() -> Run {
    tracer("--json -f -kk --stack-on failed -e trace=close").under(["prlimit", "--data=1000000000"])
}

#[test]
fn an_odd_file_in_place_of_a_debug_file_gives_no_names() {
    let program = Program::build("-Wl,--build-id=none");
    program.tool("objcopy --only-keep-debug stacks symbols");
    program.tool("objcopy --strip-all --add-gnu-debuglink=symbols stacks");
    for make in ODD_FILES.into_iter().chain(["cp stacks $file; truncate -s 1T $file"]) {
        let script = format!("file=symbols; rm $file; {make}");
        Process::output(Command::new("sh").args(["-ec", &script]).current_dir(&program.directory));
        let call = only_marked_call(&in_bounded_memory().command([&program.path]).run());
        assert!(
            functions(&call).ends_with(&["?"]) && !functions(&call).contains(&"outer"),
            "{call}"
        );
    }
}

#[test]
fn an_odd_file_in_place_of_the_names_of_generated_code_gives_none() {
    let program = Program::build("");
    for make in ODD_FILES {
        // The shell keeps the program open across the mount, which may hide it.
        let script = format!(
            "exec 3<stacks; mount -t tmpfs tmpfs /tmp; cat <&3 >/tmp/stacks; chmod +x /tmp/stacks
             file=/tmp/perf-$$.map; {make}; exec /tmp/stacks generated unnamed"
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", &script]).current_dir(&program.directory);
        let mut target = Process::start(&mut command);
        target.wait_for_stdout("ready");
        let tracing = in_bounded_memory().attach(&target);
        target.release();
        let call = only_marked_call(&tracing.finish());
        let generated = call["stack"].as_array().unwrap().iter().find(|it| it["module"] == "[jit]");
        assert!(generated.is_some_and(|frame| frame["function"].is_null()), "{make}: {call}");
    }
}

#[test]
fn a_program_that_is_cut_while_it_is_mapped_keeps_its_frames_without_names() {
    let program = Program::build("-g");
    // The kernel lets no one write to a program that it has loaded itself.
    let headers = Process::output(Command::new("readelf").arg("-l").arg(&program.path));
    let loader = headers.split_once("interpreter: ").unwrap().1.split_once(']').unwrap().0;
    let mut target = Process::start(Command::new(loader).arg(&program.path).arg("on-cue"));
    target.wait_for_stdout("ready");
    let tracing = in_bounded_memory().attach(&target);
    let file = File::options().write(true).open(&program.path).unwrap();
    file.set_len(file.metadata().unwrap().len() - 3000).unwrap();
    target.release();
    let call = only_marked_call(&tracing.finish());
    let in_program = |frame: &&serde_json::Value| frame["module"] == program.path.to_str().unwrap();
    let frames: Vec<_> = super::frames(&call).iter().filter(in_program).collect();
    assert!(frames.len() >= 3 && frames.iter().all(|it| it["function"].is_null()), "{call}");
}
