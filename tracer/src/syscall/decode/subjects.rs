//! The files that a call is about.

use std::sync::LazyLock;

use super::walker::Walker;
use super::{Options, awaited, file_name};
use crate::syscall::capture::{Descriptor, Invocation};
use crate::syscall::vocabulary::{Quoting, Visitor};
use crate::syscall::{CallKind, call_kind, lookup};

/// Gives `found` each path among the arguments, and the name of each descriptor that was described.
/// The working directory is not among them.
pub fn paths(call: &Invocation<'_>, found: impl FnMut(&[u8])) {
    static EVERYTHING: LazyLock<Options> =
        LazyLock::new(|| Options { verbose: true, ..Options::default() });
    Walker::new(call, &EVERYTHING, &mut Paths(found)).args();
}

/// The descriptor that a call waits on, as `-yy` names it, or else the call's first path.
pub fn main_file(call: &Invocation<'_>) -> Option<Vec<u8>> {
    let mut name = awaited(call).map(|awaited| file_name::detailed_name(&awaited.file));
    let waits_for_several = [CallKind::Polls, CallKind::Selects, CallKind::Epolls]
        .contains(&call_kind(call.abi, call.number));
    if name.is_none() && !waits_for_several {
        paths(call, |path| _ = name.get_or_insert_with(|| path.to_vec()));
    }
    name.filter(|name| !name.is_empty())
}

/// The first argument that is a descriptor, unless it is negative.
pub fn first_descriptor(call: &Invocation<'_>) -> Option<i32> {
    let register = lookup(call.abi, call.number)?.descriptor_registers(call.abi).next()?;
    Some(*call.args.get(register)? as i32).filter(|&descriptor| descriptor >= 0)
}

struct Paths<F>(F);

impl<F: FnMut(&[u8])> Visitor for Paths<F> {
    fn string(&mut self, bytes: &[u8], quoting: Quoting, cut: bool) {
        if quoting == Quoting::Path && !cut {
            self.0(bytes);
        }
    }

    fn descriptor(&mut self, _: i32, is_cwd: bool, file: Option<Descriptor<'_>>) {
        if let Some(file) = file.filter(|_| !is_cwd) {
            file_name::with_name(&file, &mut self.0);
        }
    }
}
