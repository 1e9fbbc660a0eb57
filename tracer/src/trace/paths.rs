//! `-P`: whether a call touches one of the paths that were asked for.

use crate::syscall::capture::Invocation;
use crate::syscall::decode;

pub fn touches(call: &Invocation<'_>, wanted: &[Vec<u8>]) -> bool {
    let mut found = wanted.is_empty();
    if !found {
        decode::paths(call, |path| found |= wanted.iter().any(|wanted| wanted == path));
    }
    found
}
