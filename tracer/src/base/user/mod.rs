//! The user on whose behalf the tracer runs a command or writes a file.

mod accounts;

use std::ffi::OsString;
use std::io;
use std::sync::LazyLock;

use accounts::Account;
use anyhow::{Context, Result, ensure};
use nix::unistd::{Gid, Uid};

use crate::base::sys::process::Credentials;

#[derive(Clone, Debug)]
pub struct User {
    pub credentials: Credentials,
    /// None for ids that have no entry in the user database.
    account: Option<Account>,
}

impl User {
    /// A name, or `UID:GID` without any lookup.
    pub fn named(name: &str) -> Result<Self> {
        ensure!(Uid::effective().is_root(), "only root can use -u: run the tracer with sudo");
        if let Some((Ok(uid), Ok(gid))) = name.split_once(':').map(|(u, g)| (u.parse(), g.parse()))
        {
            return Ok(Self::with_ids(Uid::from_raw(uid), Gid::from_raw(gid)));
        }
        let account = Account::named(name).with_context(|| {
            format!(
                "there is no user {name:?}: give -u a name that `getent passwd` lists, or UID:GID"
            )
        })?;
        Ok(Self::with_account(account.gid, account))
    }

    /// The user who ran the tracer through sudo, if one did.
    pub fn behind_sudo() -> Option<Self> {
        static USER: LazyLock<Option<User>> = LazyLock::new(|| {
            let id = |variable| std::env::var(variable).ok()?.parse().ok();
            let uid = Uid::from_raw(id("SUDO_UID")?);
            let gid = Gid::from_raw(id("SUDO_GID")?);
            if uid.is_root() || !Uid::current().is_root() {
                return None;
            }
            Some(match Account::with_id(uid) {
                Some(account) => User::with_account(gid, account),
                None => User::with_ids(uid, gid),
            })
        });
        USER.clone()
    }

    fn with_ids(uid: Uid, gid: Gid) -> Self {
        Self { credentials: Credentials { uid, gid, groups: vec![gid] }, account: None }
    }

    fn with_account(gid: Gid, account: Account) -> Self {
        let credentials = Credentials { uid: account.uid, gid, groups: account.groups(gid) };
        Self { credentials, account: Some(account) }
    }

    /// The variables that say who the user is, with their values.
    pub fn variables(&self) -> Vec<(OsString, Option<OsString>)> {
        let Some(Account { home, name, .. }) = &self.account else { return Vec::new() };
        let values = [("HOME", home.into()), ("USER", name.into()), ("LOGNAME", name.into())];
        values.map(|(variable, value)| (variable.into(), Some(value))).into()
    }
}

/// Opens a file with that user's rights, so that sudo cannot be talked into writing elsewhere.
pub fn act_as<T: Send>(
    user: Option<&User>,
    action: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    use rustix::thread as ids;

    let Some(User { credentials, .. }) = user else { return action() };
    // To the kernel, credentials belong to a thread: this one gives up root and ends.
    let as_user = || {
        let group = |gid: &Gid| ids::Gid::from_raw(gid.as_raw());
        ids::set_thread_groups(&credentials.groups.iter().map(group).collect::<Vec<_>>())?;
        ids::set_thread_gid(group(&credentials.gid))?;
        ids::set_thread_uid(ids::Uid::from_raw(credentials.uid.as_raw()))?;
        action()
    };
    std::thread::scope(|scope| super::threads::join(scope.spawn(as_user)))
}
