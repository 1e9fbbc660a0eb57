//! Programs whose files are not at the paths that they were mapped from, as the tracer sees those.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tracer_tests::{Process, Run, tracer};

use super::{NAMED, Program, assert_whole, functions, only_marked_call};

/// Makes the directory `root` the root. The program is there under the name of another of ours.
const ENTER: &str = "cd root; mkdir old; pivot_root . old; exec /usr/bin/true";
const IN_MEMORY: &str = "mkdir root; mount -t tmpfs tmpfs root; mkdir -p root/usr/bin root/tmp
                         cp stacks root/usr/bin/true";

fn with_stack_on_the_marker() -> Run {
    tracer("--json -f --stack-on failed -e trace=close,write")
}

fn script<'a>(namespaces: &'a str, script: &'a str) -> impl Iterator<Item = &'a str> {
    ["unshare"].into_iter().chain(namespaces.split(' ')).chain(["sh", "-ec", script])
}

fn start(program: &Program, text: &str) -> Process {
    let mut command = Command::new("env");
    let target =
        Process::start(command.args(script("--mount", text)).current_dir(&program.directory));
    target.wait_for_stdout("ready");
    target
}

/// The target ends straight after its call, and its mounts with it.
fn call_after_attach(mut target: Process) -> Value {
    let tracing = with_stack_on_the_marker().attach(&target);
    target.release();
    only_marked_call(&tracing.finish())
}

/// Runs a script whose program gets ready, and lets that go on once the trace has come so far.
fn call_of_command(program: &Program, namespaces: &str, text: &str) -> Value {
    let run = with_stack_on_the_marker().current_dir(&program.directory);
    let mut tracing = run.command(script(namespaces, text)).start();
    tracing.wait_for_line(r#""buf":"ready"#);
    tracing.release();
    only_marked_call(&tracing.finish())
}

#[test]
fn names_come_from_the_targets_own_root_with_or_without_a_build_id() {
    for id in ["sha1", "none"] {
        let flags = format!("-static -Wl,--build-id={id}");
        let text = format!("{IN_MEMORY}; {ENTER} on-cue");
        let attached = call_after_attach(start(&Program::build(&flags), &text));
        for call in [attached, call_of_command(&Program::build(&flags), "--mount", &text)] {
            assert_whole(&call, NAMED);
            assert_eq!(call["stack"][1]["module"], "/usr/bin/true");
        }
    }
}

#[test]
fn names_come_from_either_layer_of_an_overlay() {
    for (options, change) in
        [("xino=off", "true"), ("xino=on", "true"), ("xino=off", "chmod 700 root/usr/bin/true")]
    {
        let text = format!(
            "mkdir -p lower/usr/bin memory root; cp stacks lower/usr/bin/true
             mount -t tmpfs tmpfs memory; mkdir memory/upper memory/work
             mount -t overlay -o lowerdir=lower,upperdir=memory/upper,workdir=memory/work,{options} \
                 overlay root
             {change}; {ENTER} on-cue"
        );
        assert_whole(&call_of_command(&Program::build("-static"), "--mount", &text), NAMED);
    }
}

#[test]
fn a_process_that_has_ended_is_named_through_its_parent() {
    let text = format!("{IN_MEMORY}; root/usr/bin/true; echo ready; read cue");
    assert_whole(&call_of_command(&Program::build(""), "--mount", &text), NAMED);
}

#[test]
fn debug_files_are_found_in_the_targets_root() {
    let program = Program::build("-static -Wl,--build-id=0x0123456789abcdef");
    let text = format!(
        "objcopy --only-keep-debug stacks symbols; strip stacks; {IN_MEMORY}
         cp symbols root/symbols; mkdir -p root/usr/lib/debug/.build-id/01
         ln -s /symbols root/usr/lib/debug/.build-id/01/23456789abcdef.debug; {ENTER} on-cue"
    );
    assert_whole(&call_after_attach(start(&program, &text)), NAMED);
}

#[test]
fn a_program_and_a_library_that_were_replaced_or_deleted_keep_their_names() {
    for id in ["sha1", "none"] {
        let program = Program::build(&format!("-Wl,--build-id={id}"));
        let text = "cp $(gcc -print-file-name=libc.so.6) .; LD_LIBRARY_PATH=. exec ./stacks on-cue";
        let target = start(&program, text);
        fs::rename(&Program::build("-g -Dinner=other").path, &program.path).unwrap();
        fs::remove_file(program.file("libc.so.6")).unwrap();
        assert_whole(&call_after_attach(target), NAMED);
    }
}

#[test]
fn a_path_with_a_newline_or_with_its_escape_is_found_after_an_attach() {
    for name in ["a\nb", r"a\012b"] {
        let program = Program::build("");
        fs::rename(&program.path, program.file(name)).unwrap();
        let call = call_after_attach(start(&program, &format!("exec './{name}' on-cue")));
        assert_whole(&call, NAMED);
        assert_eq!(call["stack"][1]["module"], program.file(name).to_str().unwrap());
    }
}

#[test]
fn the_target_can_unmount_a_program_as_soon_as_it_has_run() {
    let text = format!("{IN_MEMORY}; root/usr/bin/true on-cue; umount root");
    assert_whole(&call_of_command(&Program::build(""), "--mount", &text), NAMED);
}

#[test]
fn generated_code_is_named_from_the_targets_tmp_under_its_own_pid() {
    let text = format!("{IN_MEMORY}; {ENTER} generated");
    let call = call_of_command(&Program::build("-static"), "--mount --pid --fork", &text);
    assert!(
        functions(&call).starts_with(&["close", "inner", "outer", "made_at_run_time"]),
        "{call}"
    );
}
