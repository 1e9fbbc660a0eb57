//! The address space.

use linux_raw_sys::general::*;

use crate::syscall::vocabulary::*;

const PROTECTION: Type = ULONG.flags(flags!("PROT_???":
    PROT_NONE, PROT_READ, PROT_WRITE, PROT_EXEC, PROT_SEM, PROT_GROWSDOWN, PROT_GROWSUP,
    PROT_BTI = 0x10, PROT_MTE = 0x20,
));

const MAP_FLAGS: Type = UINT.flags(flags!("MAP_???":
    { Part::OneOf(MAP_TYPE, names!("": MAP_FILE, MAP_SHARED, MAP_PRIVATE, MAP_SHARED_VALIDATE, MAP_DROPPABLE)) },
    MAP_FIXED, MAP_ANONYMOUS, MAP_32BIT = 0x40, MAP_ABOVE4G = 0x80, MAP_NORESERVE, MAP_POPULATE, MAP_NONBLOCK,
    MAP_GROWSDOWN, MAP_DENYWRITE, MAP_EXECUTABLE, MAP_LOCKED, MAP_STACK, MAP_HUGETLB, MAP_SYNC,
    MAP_FIXED_NOREPLACE, { Part::Shifted(MAP_HUGE_MASK << MAP_HUGE_SHIFT, "MAP_HUGE_SHIFT") },
));

pub const ROWS: &[Syscall] = syscalls! {
    [DESC MEMORY] mmap(addr: ADDRESS, length: ULONG, prot: PROTECTION, flags: MAP_FLAGS, fd: FD, offset: HEX_LONG) -> ADDRESS;
    [DESC MEMORY I386] mmap(args: ADDRESS) -> ADDRESS;
};
