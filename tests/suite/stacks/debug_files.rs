//! Stripped programs, whose names are somewhere else.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use tracer_tests::tracer;

use super::{C_SOURCE, NAMED, Program, assert_lines, assert_whole, only_marked_call};

const UNNAMED: &[&str] = &["close", "?", "?", "?"];

/// A stripped program, with what was stripped in `symbols` beside it.
fn stripped(flags: &str) -> Program {
    let program = Program::build(&format!("-g {flags}"));
    program.tool("objcopy --only-keep-debug stacks symbols");
    program.tool("strip stacks");
    program
}

#[test]
fn stripped_code_gets_no_name_from_a_neighbour() {
    let call = stripped("-rdynamic").marked_call("-k", "");
    assert_whole(&call, &["close", "?", "outer", "main"]);
}

#[test]
fn debug_file_is_found_by_build_id() {
    let call = Program::build("").marked_call("-k", "");
    assert_whole(&call, &["close", "inner", "outer", "main", "__libc_start_call_main"]);
}

#[test]
fn debug_link_is_followed_only_to_the_right_file() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let program = stripped(flags);
        program.tool("objcopy --add-gnu-debuglink=symbols stacks");
        let call = program.marked_call("-kk", "");
        assert_lines(&call, ("stacks.c", C_SOURCE), &[("outer", "line of inner")]);

        let other = stripped(&format!("{flags} -Dinner=other"));
        fs::copy(other.file("symbols"), program.file("symbols")).unwrap();
        assert_whole(&program.marked_call("-k", ""), UNNAMED);
    }
}

#[test]
fn mini_debug_info_names_a_stripped_program() {
    let program = stripped("");
    program.tool("strip --strip-debug symbols");
    program.tool("xz symbols");
    program.tool("objcopy --add-section .gnu_debugdata=symbols.xz stacks");
    assert_whole(&program.marked_call("-k", ""), NAMED);
}

#[test]
fn debuginfod_names_a_stripped_program_and_its_failure_is_reported() {
    let program = stripped("-Wl,--build-id=0x0123456789abcdef");
    let symbols = fs::read(program.file("symbols")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // It serves the file once, and from then on hangs up.
    let mut symbols = Some(symbols);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            if !request[0].starts_with("GET /buildid/0123456789abcdef/debuginfo ") {
                stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n").unwrap();
            } else if let Some(symbols) = symbols.take() {
                stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &symbols[..]].concat()).unwrap();
            }
        }
    });
    let run = |cache| {
        let run = tracer("--json -k -Z -e trace=close").env("DEBUGINFOD_URLS", &url);
        let run = run.env("DEBUGINFOD_CACHE_PATH", program.file(cache)).env("no_proxy", "*");
        run.command([&program.path]).run()
    };

    assert_whole(&only_marked_call(&run("cache")), NAMED);
    assert_whole(&only_marked_call(&run("cache")), NAMED);
    let failed = run("empty-cache");
    assert_whole(&only_marked_call(&failed), UNNAMED);
    assert!(failed.stderr.contains(&format!("debuginfod server {url}")), "{failed}");
}
