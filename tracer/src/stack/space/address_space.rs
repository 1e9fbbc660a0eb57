//! One process's executable memory.

use std::ops::Range;
use std::sync::Arc;

use super::ranges::Ranges;
use super::routines::{Routine, Routines};
use crate::stack::code::{CodeId, Pc, Place};
use crate::stack::files::Module;

const GRANULE_BITS: u32 = 22;
const GRANULES: u64 = 4096;

/// A fork shares its tables with its parent until one of them changes.
#[derive(Default)]
pub struct Space {
    regions: Arc<Regions>,
    pub(super) routines: Routines,
    /// It has mapped the JVM.
    pub is_hotspot: bool,
}

#[derive(Clone)]
struct Regions {
    ranges: Ranges<Region>,
    /// A bit for each 4 MB that has had code, with addresses folded. It turns most data away.
    granules: [u64; GRANULES as usize / 64],
}

#[derive(Clone)]
pub enum Region {
    /// `base` is where the start of the file would be.
    File {
        module: Arc<Module>,
        base: u64,
    },
    Generated,
    /// The vDSO of a 32-bit process, which is not the image that the tracer has.
    CompatVdso {
        base: u64,
    },
}

/// Saves a search, since a caller is most often in the same file as its callee.
#[derive(Default)]
pub struct LastRegion<'a> {
    addresses: Range<u64>,
    region: Option<&'a Region>,
}

/// What is at an address.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    File { module: &'a Arc<Module>, offset: Pc },
    Generated(Option<&'a Arc<Routine>>),
    Kernel(Option<&'a Arc<Routine>>),
    CompatVdso { offset: Pc },
    Unmapped,
}

impl Default for Regions {
    fn default() -> Self {
        Self { ranges: Ranges::default(), granules: [0; _] }
    }
}

impl Space {
    pub(super) fn map(&mut self, start: u64, len: u64, region: Region) {
        let regions = Arc::make_mut(&mut self.regions);
        regions.ranges.insert(start, len, region);
        let granules = start >> GRANULE_BITS..=start.saturating_add(len) >> GRANULE_BITS;
        for granule in granules.take(GRANULES as usize) {
            regions.granules[(granule % GRANULES / 64) as usize] |= 1 << (granule % 64);
        }
    }

    pub(super) fn fork(&self) -> Self {
        Self { regions: self.regions.clone(), routines: self.routines.fork(), ..*self }
    }

    /// The bits that an address of code can have. The vDSO lies near the top of user space, so
    /// this leaves out those in which arm64 signs a return address, whatever the kernel's layout.
    pub fn address_mask(&self) -> u64 {
        let last = self.regions.ranges.end().map_or(0, |end| end - 1);
        u64::MAX >> (last | u64::from(u32::MAX)).leading_zeros()
    }

    /// A quick test, which is true of all code and of little else.
    #[inline]
    pub fn may_have_code(&self, address: u64) -> bool {
        let granule = address >> GRANULE_BITS;
        self.regions.granules[(granule % GRANULES / 64) as usize] & 1 << (granule % 64) != 0
    }

    pub fn code(&self, pc: Pc) -> Code<'_> {
        self.code_near(pc, &mut LastRegion::default())
    }

    pub fn code_near<'a>(&'a self, pc: Pc, last: &mut LastRegion<'a>) -> Code<'a> {
        let address = pc.within();
        if address < last.addresses.start || address >= last.addresses.end {
            let Some((addresses, region)) = self.regions.ranges.around(address) else {
                return Code::Unmapped;
            };
            *last = LastRegion { addresses, region: Some(region) };
        }
        let from = |base: &u64| Pc { address: pc.address.wrapping_sub(*base), ..pc };
        match last.region {
            Some(Region::File { module, base }) => Code::File { module, offset: from(base) },
            Some(Region::Generated) => Code::Generated(self.routines.get(address)),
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
            Self::Generated(Some(routine)) | Self::Kernel(Some(routine)) => {
                Place { code: routine.id, pc }
            }
            Self::Generated(None) => Place { code: CodeId::GENERATED, pc },
            Self::Kernel(None) => Place { code: CodeId::KERNEL, pc },
            Self::CompatVdso { offset } => Place { code: CodeId::COMPAT_VDSO, pc: offset },
            Self::Unmapped => Place { code: CodeId::UNMAPPED, pc },
        }
    }
}
