//! `arch_prctl`, which only x86 has.

use super::notation::{HEX_ADDRESS, annotated, integer_in};
use crate::syscall::vocabulary::*;

const ARCH_SET_GS: u32 = 0x1001;
const ARCH_SET_FS: u32 = 0x1002;
const ARCH_GET_FS: u32 = 0x1003;
const ARCH_GET_GS: u32 = 0x1004;
const ARCH_GET_CPUID: u32 = 0x1011;
const ARCH_SET_CPUID: u32 = 0x1012;
const ARCH_GET_XCOMP_SUPP: u32 = 0x1021;
const ARCH_GET_XCOMP_PERM: u32 = 0x1022;
const ARCH_REQ_XCOMP_PERM: u32 = 0x1023;
const ARCH_GET_XCOMP_GUEST_PERM: u32 = 0x1024;
const ARCH_REQ_XCOMP_GUEST_PERM: u32 = 0x1025;
const ARCH_MAP_VDSO_X32: u32 = 0x2001;
const ARCH_MAP_VDSO_32: u32 = 0x2002;
const ARCH_MAP_VDSO_64: u32 = 0x2003;
const ARCH_GET_UNTAG_MASK: u32 = 0x4001;
const ARCH_ENABLE_TAGGED_ADDR: u32 = 0x4002;
const ARCH_GET_MAX_TAG_BITS: u32 = 0x4003;
const ARCH_FORCE_TAGGED_SVA: u32 = 0x4004;
const ARCH_SHSTK_ENABLE: u32 = 0x5001;
const ARCH_SHSTK_DISABLE: u32 = 0x5002;
const ARCH_SHSTK_LOCK: u32 = 0x5003;
const ARCH_SHSTK_UNLOCK: u32 = 0x5004;
const ARCH_SHSTK_STATUS: u32 = 0x5005;

const OPERATIONS: &[Case] = cases! {
    ARCH_GET_FS | ARCH_GET_GS => output(&ADDRESS),
    ARCH_GET_CPUID => NOTHING,
    ARCH_GET_XCOMP_SUPP | ARCH_GET_XCOMP_PERM | ARCH_GET_XCOMP_GUEST_PERM => output(&custom(&U64, features)),
    ARCH_REQ_XCOMP_PERM | ARCH_REQ_XCOMP_GUEST_PERM => custom(&ULONG, feature),
    ARCH_SET_GS | ARCH_SET_FS => HEX_ADDRESS,
    ARCH_SET_CPUID | ARCH_MAP_VDSO_X32 | ARCH_MAP_VDSO_32 | ARCH_MAP_VDSO_64
    | ARCH_GET_UNTAG_MASK | ARCH_ENABLE_TAGGED_ADDR | ARCH_GET_MAX_TAG_BITS | ARCH_FORCE_TAGGED_SVA
    | ARCH_SHSTK_ENABLE | ARCH_SHSTK_DISABLE | ARCH_SHSTK_LOCK | ARCH_SHSTK_UNLOCK | ARCH_SHSTK_STATUS => HEX_LONG,
};

/// A component of the state that `XSAVE` saves.
fn feature(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    const FEATURES: &Names = names!("XFEATURE_???":
        XFEATURE_FP = 0, XFEATURE_SSE = 1, XFEATURE_YMM = 2, XFEATURE_BNDREGS = 3, XFEATURE_BNDCSR = 4,
        XFEATURE_OPMASK = 5, XFEATURE_ZMM_Hi256 = 6, XFEATURE_Hi16_ZMM = 7, XFEATURE_PT_UNIMPLEMENTED_SO_FAR = 8,
        XFEATURE_PKRU = 9, XFEATURE_PASID = 10, XFEATURE_LBR = 15, XFEATURE_XTILE_CFG = 17,
        XFEATURE_XTILE_DATA = 18,
    );
    annotated(decoder.out(), integer_in(bytes), Notation::Hex, FEATURES);
}

/// `0x7 /* XFEATURE_MASK_FPSSE|XFEATURE_MASK_YMM */`
fn features(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    const MASKS: Type = U64.flags(flags!("XFEATURE_MASK_???":
        XFEATURE_MASK_FPSSE = 3, XFEATURE_MASK_FP = 1, XFEATURE_MASK_SSE = 2, XFEATURE_MASK_YMM = 4,
        XFEATURE_MASK_BNDREGS = 8, XFEATURE_MASK_BNDCSR = 0x10, XFEATURE_MASK_AVX512 = 0xe0,
        XFEATURE_MASK_OPMASK = 0x20, XFEATURE_MASK_ZMM_Hi256 = 0x40, XFEATURE_MASK_Hi16_ZMM = 0x80,
        XFEATURE_MASK_PT = 0x100, XFEATURE_MASK_PKRU = 0x200, XFEATURE_MASK_PASID = 0x400,
        XFEATURE_MASK_LBR = 0x8000, XFEATURE_MASK_XTILE = 0x6_0000, XFEATURE_MASK_XTILE_CFG = 0x2_0000,
        XFEATURE_MASK_XTILE_DATA = 0x4_0000,
    ));
    const NAMED: u64 = 0x6_87ff;
    if integer_in(bytes) & NAMED == 0 {
        return decoder.show(&MASKS, bytes);
    }
    decoder.out().open(Group::Annotated(integer_in(bytes), Notation::Hex));
    decoder.show(&MASKS, bytes);
    decoder.out().close();
}

pub const ROWS: &[Syscall] = syscalls! {
    [] arch_prctl(op: UINT.key_of(OPERATIONS, "ARCH_???"), addr: switch(of("op"), OPERATIONS, &HEX_LONG));
};
