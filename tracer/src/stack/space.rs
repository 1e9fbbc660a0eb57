//! An address space: which code is at an address.

use std::rc::Rc;

use super::catalog::Module;
use super::interner::{CodeId, Place};
use super::ranges::Ranges;
use super::walk::Pc;
use super::{Frame, Name};

/// Past this many names, or bytes of them, those of an address space are dropped and it starts afresh.
const MAX_ROUTINES: usize = 500_000;
const MAX_NAME_BYTES: usize = 64 << 20;

/// A fork shares both tables with its parent until one of them changes.
#[derive(Clone, Default)]
pub struct Space {
    regions: Rc<Ranges<Region>>,
    routines: Rc<Ranges<Routine>>,
    name_bytes: usize,
}

#[derive(Clone)]
pub enum Region {
    /// `base` is where the start of the file would be.
    File {
        module: Rc<Module>,
        base: u64,
    },
    Generated,
    /// The vDSO of a 32-bit process, which is not the image that the tracer has.
    CompatVdso {
        base: u64,
    },
}

/// A function that no file describes: generated code, or the kernel's.
#[derive(Clone)]
pub struct Routine {
    pub id: CodeId,
    pub start: u64,
    pub len: u64,
    pub name: Name,
    pub module: Name,
}

/// What is at an address.
pub enum Code<'a> {
    File { module: &'a Module, offset: Pc },
    Generated(Option<&'a Routine>),
    CompatVdso { offset: Pc },
    Unmapped,
}

impl Space {
    pub fn map(&mut self, start: u64, len: u64, region: Region) {
        Rc::make_mut(&mut self.regions).insert(start, len, region);
    }

    pub fn add_routine(&mut self, start: u64, len: u64, name: &[u8], module: &Name) {
        let is_same =
            |known: &Routine| (known.start, known.len, &*known.name) == (start, len, name);
        if self.routines.get(start).is_some_and(is_same) {
            return;
        }
        if self.routines.len() >= MAX_ROUTINES || self.name_bytes >= MAX_NAME_BYTES {
            (self.routines, self.name_bytes) = Default::default();
        }
        let (name, module) = (Name::new(name), module.clone());
        self.name_bytes += name.len();
        let routine = Routine { id: CodeId::new(), start, len, name, module };
        Rc::make_mut(&mut self.routines).insert(start, len, routine);
    }

    /// The bits that an address of code can have. The vDSO lies near the top of user space, so
    /// this leaves out those in which arm64 signs a return address, whatever the kernel's layout.
    pub fn address_mask(&self) -> u64 {
        let last = self.regions.end().map_or(0, |end| end - 1);
        u64::MAX >> (last | u64::from(u32::MAX)).leading_zeros()
    }

    pub fn routine(&self, pc: Pc) -> Option<&Routine> {
        self.routines.get(pc.within())
    }

    pub fn code(&self, pc: Pc) -> Code<'_> {
        let from = |base: &u64| Pc { address: pc.address.wrapping_sub(*base), ..pc };
        match self.regions.get(pc.within()) {
            Some(Region::File { module, base }) => Code::File { module, offset: from(base) },
            Some(Region::Generated) => Code::Generated(self.routine(pc)),
            Some(Region::CompatVdso { base }) => Code::CompatVdso { offset: from(base) },
            None => Code::Unmapped,
        }
    }
}

impl Code<'_> {
    /// Whether both are known, and no one function can hold both.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { module, .. }, Self::File { module: other, .. }) => module.id != other.id,
            (Self::File { .. }, Self::Generated(_)) | (Self::Generated(_), Self::File { .. }) => {
                true
            }
            _ => false,
        }
    }

    pub fn place(&self, pc: Pc) -> Place {
        match *self {
            Self::File { module, offset } => Place { code: module.id, pc: offset },
            Self::Generated(Some(routine)) => Place { code: routine.id, pc },
            Self::Generated(None) => Place { code: CodeId::GENERATED, pc },
            Self::CompatVdso { offset } => Place { code: CodeId::COMPAT_VDSO, pc: offset },
            Self::Unmapped => Place { code: CodeId::UNMAPPED, pc },
        }
    }
}

impl Routine {
    pub fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start)
    }

    pub fn frame(&self, address: u64) -> Frame {
        Frame {
            function: Some(self.name.clone()),
            function_offset: Some(self.offset(address)),
            module: Some(self.module.clone()),
            address,
            ..Frame::default()
        }
    }
}
