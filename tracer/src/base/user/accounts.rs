//! Looks users up, wherever the machine keeps them.
//!
//! It asks the machine's own programs, or for want of them reads its files. The C library is not
//! asked: a static one would load the machine's NSS modules, and may crash on those of another version.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::{Gid, Uid};

const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub home: PathBuf,
}

impl Account {
    pub fn named(name: &str) -> Option<Self> {
        listed(name).find(|account| account.name == name)
    }

    pub fn with_id(uid: Uid) -> Option<Self> {
        listed(&uid.to_string()).find(|account| account.uid == uid)
    }

    /// `gid`, and the groups that the user is a member of.
    pub fn groups(&self, gid: Gid) -> Vec<Gid> {
        let text = ask("id", ["-G", "--", &self.name]).unwrap_or_else(|| {
            memberships(&std::fs::read_to_string("/etc/group").unwrap_or_default(), &self.name)
        });
        let others = text.split_whitespace().filter_map(|id| id.parse().ok().map(Gid::from_raw));
        std::iter::once(gid).chain(others.filter(|&other| other != gid)).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let [name, _, uid, gid, _, home, ..] = Vec::from_iter(line.split(':'))[..] else {
            return None;
        };
        let (uid, gid) = (Uid::from_raw(uid.parse().ok()?), Gid::from_raw(gid.parse().ok()?));
        Some(Self { name: name.into(), uid, gid, home: home.into() })
    }
}

/// Some accounts, among them that with this name or id.
fn listed(key: &str) -> impl Iterator<Item = Account> + use<> {
    let text = ask("getent", ["passwd", "--", key])
        .unwrap_or_else(|| std::fs::read_to_string("/etc/passwd").unwrap_or_default());
    Vec::from_iter(text.lines().filter_map(Account::parse)).into_iter()
}

/// The ids of the lines of a `group` file that list a user, as `id -G` prints them.
fn memberships(groups: &str, name: &str) -> String {
    let ids = groups.lines().filter_map(|line| {
        let (id, members) = line.splitn(3, ':').nth(2)?.split_once(':')?;
        members.split(',').any(|member| member == name).then_some(id)
    });
    Vec::from_iter(ids).join(" ")
}

fn ask(program: &str, arguments: [&str; 3]) -> Option<String> {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", SYSTEM_PATH).stdin(Stdio::null());
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machines_programs_agree_with_its_library() {
        let root = nix::unistd::User::from_name("root").unwrap().unwrap();
        let account = Account { name: root.name, uid: root.uid, gid: root.gid, home: root.dir };
        assert_eq!(Account::named("root").as_ref(), Some(&account));
        assert_eq!(Account::with_id(root.uid).as_ref(), Some(&account));
        assert_eq!(account.groups(root.gid), nix::unistd::getgrouplist(c"root", root.gid).unwrap());
    }

    #[test]
    fn a_member_is_matched_by_its_whole_name() {
        assert_eq!(memberships("a:x:1:ann,bo\nbo:x:2:\nc:x:3:bob\nd:x:4:bo\nodd\n", "bo"), "1 4");
    }
}
