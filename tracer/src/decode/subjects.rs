//! The files that a call is about.

use std::sync::LazyLock;

use super::walker::Walker;
use super::{Options, file_name};
use crate::capture::{Descriptor, Invocation};
use crate::syscall::lookup;
use crate::syscall::vocabulary::{Meaning, Quoting, Shape, Visitor};

/// Gives `found` each path among the arguments, and the name of each descriptor that was described.
/// The working directory is not among them.
pub fn paths(call: &Invocation<'_>, found: impl FnMut(&[u8])) {
    static EVERYTHING: LazyLock<Options> =
        LazyLock::new(|| Options { verbose: true, ..Options::default() });
    Walker::new(call, &EVERYTHING, &mut Paths(found)).args();
}

/// The first argument that is a descriptor, unless it is negative.
pub fn first_descriptor(call: &Invocation<'_>) -> Option<i32> {
    let Shape::Structure(args) = lookup(call.abi, call.number)?.args.shape else { return None };
    let field = args.fields.iter().find(|field| {
        matches!(field.ty.shape, Shape::Integer(integer)
            if matches!(integer.meaning, Meaning::Descriptor | Meaning::Directory))
    })?;
    Some(*call.args.get(field.register(call.abi))? as i32).filter(|&descriptor| descriptor >= 0)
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
