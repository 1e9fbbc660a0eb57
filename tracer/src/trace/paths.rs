//! `-P`: whether a call touches one of the paths that were asked for.

use crate::syscall::capture::Invocation;
use crate::syscall::{self, decode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Yes,
    No,
    /// Not in what was copied of it, and a limit has kept some of its files from being known.
    Unknown,
}

/// `is_cut` says that the call had more memory than is copied for one.
pub fn touches(call: &Invocation<'_>, is_cut: bool, wanted: &[Vec<u8>]) -> Touch {
    if wanted.is_empty() {
        return Touch::Yes;
    }
    let mut is_found = false;
    let mut may_be_tail = false;
    let has_all = decode::paths(call, is_cut, |path| {
        is_found |= wanted.iter().any(|wanted| wanted == path);
        // The path of a descriptor that lies too deep lacks its first names.
        if let Some(tail) = path.strip_prefix(b"...") {
            may_be_tail |= wanted.iter().any(|wanted| wanted.ends_with(tail));
        }
    });
    match (is_found, has_all && !may_be_tail) {
        (true, _) => Touch::Yes,
        (false, true) => Touch::No,
        (false, false) => Touch::Unknown,
    }
}

/// For the first call that is [`Touch::Unknown`].
pub fn limit_warning(call: &Invocation<'_>) -> String {
    format!(
        "-P left out a call of {0} whose files are too many, or too deep, for all to be known, and \
         will leave out any like it: to see those, give -y -e trace={0} without -P",
        syscall::name(call.abi, call.number)
    )
}
