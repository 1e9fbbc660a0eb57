//! The tracer in a real terminal: a tmux of the test's own.

use std::fs;
use std::process::Command;

use regex_lite::Regex;
use tempfile::TempDir;
use tracer_tests::Process;
use tracer_tests::environment::tracer_path;

/// The shell outlives Ctrl-C, and notes the terminal's modes before and after.
const SCRIPT: &str = r#"trap : INT; stty -g >before; sh -c 'echo $$ >pid; exec "$@"' - "$@"
    echo "status $?"; stty -g >after; echo over; exec cat"#;

pub struct Terminal {
    server: Process,
    pub directory: TempDir,
}

impl Terminal {
    /// At 80x24.
    pub fn start(arguments: &[&str]) -> Self {
        Self::with_variable("LC_ALL=C", arguments)
    }

    pub fn with_variable(variable: &str, arguments: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let mut server = Command::new("tmux");
        server.args(["-u", "-f", "/dev/null", "-S", "socket", "-D"]).current_dir(&directory);
        server.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let server = Process::start(server.env("TMPDIR", directory.path()));
        server.wait_for("tmux", || directory.path().join("socket").exists().then_some(()));
        let (terminal, tracer) = (Self { server, directory }, tracer_path());
        let session = ["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", SCRIPT, "-"];
        terminal.tmux(
            &[&session[..], &["env", variable, tracer.to_str().unwrap()], arguments].concat(),
        );
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        let mut client = Command::new("tmux");
        Process::output(
            client.args(["-u", "-S", "socket"]).args(words).current_dir(&self.directory),
        )
    }

    pub fn press(&self, keys: &str) {
        self.tmux(&Vec::from_iter(["send-keys"].into_iter().chain(keys.split_whitespace())));
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn with_colours(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// Returns the first screen that matches.
    #[track_caller]
    pub fn wait_for(&self, pattern: &str) -> String {
        let (pattern, mut last) = (Regex::new(&format!("(?m){pattern}")).unwrap(), String::new());
        self.server.wait_for(pattern.as_str(), || {
            let screen = self.screen();
            if screen != last {
                // The harness shows this only if the test fails.
                println!("{screen}");
                last.clone_from(&screen);
            }
            pattern.is_match(&screen).then_some(screen)
        })
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }

    pub fn signal(&self, name: &str) {
        Process::output(
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.read("pid"))),
        );
    }

    /// Waits for the tracer to end and leave the terminal as it found it. Returns the screen.
    #[track_caller]
    pub fn finish(&self, status: i32) -> String {
        let screen = self.wait_for("^over$");
        assert!(screen.contains(&format!("status {status}\n")), "{screen}");
        assert_eq!(self.read("before"), self.read("after"));
        assert_eq!(self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        screen
    }
}
