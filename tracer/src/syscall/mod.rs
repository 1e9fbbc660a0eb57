//! Each syscall, described once.
//!
//! The rows in [`table`] are written in the [`vocabulary`]. From them come the capture [`Plans`],
//! the classes of a [`Set`], and all that the decoder knows. Rows go by name: an ABI gives them
//! their numbers and their layouts.

pub mod capture;
pub mod decode;
mod errnos;
mod kind;
mod numbers;
mod plan;
pub mod pointers;
mod run;
pub mod selection;
mod set;
pub mod table;
pub mod vocabulary;

pub use errnos::Errnos;
pub use kind::{CallKind, Data};
pub use numbers::{
    all, arg_count, call_kind, futex_word, kernel_number, label, lookup, name, operations,
};
pub use plan::{CaptureOptions, DescriptorCapture, Plans};
pub use run::{Excerpt, Run, Scope};
pub use set::Set;
use vocabulary::{Meaning, Shape, Type};

use crate::syscall::capture::Abi;

/// Every ABI, in the order of `abi as usize`.
const ABIS: [Abi; 4] = [Abi::X86_64, Abi::I386, Abi::Aarch64, Abi::Arm];
/// Those that the rows describe, in the order of [`Abi::column`].
const DESCRIBED: [Abi; 3] = [Abi::X86_64, Abi::I386, Abi::Aarch64];

impl Abi {
    /// Its place among the layouts of a type. Arm's calls have only plain words, laid out as i386's.
    pub(crate) const fn column(self) -> usize {
        (if matches!(self, Self::Arm) { Self::I386 } else { self }) as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Syscall {
    pub name: &'static str,
    pub marks: Marks,
    pub kind: CallKind,
    /// A group of fields, laid out over the registers.
    pub args: &'static Type,
    pub result: &'static Type,
}

bitflags::bitflags! {
    /// The classes that `-e trace=` knows a call by, and what else is special about it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Marks: u32 {
        const FILE = 1 << 0;
        const DESC = 1 << 1;
        const PROCESS = 1 << 2;
        const NETWORK = 1 << 3;
        const SIGNAL = 1 << 4;
        const IPC = 1 << 5;
        const MEMORY = 1 << 6;
        const CREDS = 1 << 7;
        const CLOCK = 1 << 8;
        const PURE = 1 << 9;
        const STAT = 1 << 10;
        const LSTAT = 1 << 11;
        const FSTAT = 1 << 12;
        const STATFS = 1 << 13;
        const FSTATFS = 1 << 14;
        /// In `%%statfs`, but in neither `%statfs` nor `%fstatfs`.
        const OTHER_STATFS = 1 << 15;
        const NEVER_RETURNS = 1 << 16;
        /// Success replaces the process's memory.
        const EXEC = 1 << 17;
        /// The row is for this ABI alone, where it overrides the common row of its name.
        const I386 = 1 << 18;
        const AARCH64 = 1 << 19;
        /// The call has a name and no row.
        const UNDESCRIBED = 1 << 20;
        /// It puts another file behind the descriptor in its second argument.
        const REPLACES = 1 << 21;
        /// It closes the descriptors from its first argument to its second.
        const CLOSES_RANGE = 1 << 22;
        /// A call on an io_uring, or an operation inside one.
        const URING = 1 << 30;
    }
}

impl Syscall {
    pub fn never_returns(&self) -> bool {
        self.marks.contains(Marks::NEVER_RETURNS)
    }

    /// The indices of the registers that always hold a descriptor.
    pub fn descriptor_registers(&self, abi: Abi) -> impl Iterator<Item = usize> + use<> {
        let fields = match self.args.shape {
            Shape::Structure(args) => args.fields,
            _ => &[],
        };
        let descriptors = fields.iter().filter(|field| {
            matches!(field.ty.shape, Shape::Integer(integer)
                if matches!(integer.meaning, Meaning::Descriptor | Meaning::Directory))
        });
        descriptors.map(move |field| field.register(abi))
    }

    /// Whether the call may write to an input, which is then shown as it left it.
    pub fn has_late_argument(&self, abi: Abi) -> bool {
        self.args.holds_late(abi)
    }

    pub fn is_exec(&self) -> bool {
        self.marks.contains(Marks::EXEC)
    }

    /// Whether a loop can make it to see if a file or a process is there.
    pub fn may_check(&self) -> bool {
        self.name == "kill" || (self.marks.contains(Marks::FILE) && !self.is_exec())
    }
}
