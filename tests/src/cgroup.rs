//! A cgroup of a test's own, in whichever version has the controller.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::environment::in_vm;
use crate::wait_until;

/// Limits are set on it, and processes go into a child of it.
pub struct Cgroup {
    path: PathBuf,
    pub name: String,
    pub is_v1: bool,
}

impl Cgroup {
    pub fn new(controller: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|it| it == controller).then_some(path)
        });
        let top =
            own.map_or("/sys/fs/cgroup".into(), |own| format!("/sys/fs/cgroup/{controller}{own}"));
        if own.is_none() && in_vm() {
            fs::write(Path::new(&top).join("cgroup.subtree_control"), format!("+{controller}"))
                .unwrap();
        }
        let name =
            format!("tracer-test-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let path = Path::new(&top).join(&name);
        fs::create_dir_all(path.join("child")).unwrap();
        Self { path, name, is_v1: own.is_some() }
    }

    pub fn with_memory(mebibytes: u64) -> Self {
        let group = Self::new("memory");
        let limit = if group.is_v1 { "memory.limit_in_bytes" } else { "memory.max" };
        group.set(limit, &format!("{mebibytes}M"));
        group
    }

    #[track_caller]
    pub fn set(&self, file: &str, value: &str) {
        fs::write(self.path.join(file), value).expect("a cgroup with that controller");
    }

    /// The words that run the command after them inside it.
    pub fn launcher(&self) -> [String; 4] {
        let members = self.path.join("child/cgroup.procs").display().to_string();
        ["sh".into(), "-c".into(), r#"echo $$ >"$0" && exec "$@""#.into(), members]
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_until("the cgroup to empty", || fs::remove_dir(self.path.join("child")).ok());
        let _ = fs::remove_dir(&self.path);
    }
}
