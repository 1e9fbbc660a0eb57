//! Requests to block devices, loop devices among them.

use linux_raw_sys::ioctl::*;
use linux_raw_sys::loop_device::*;

use crate::syscall::vocabulary::*;

const PARTITION: Type = structure! {
    start: I64, length: I64, pno: INT, devname: chars(fixed(64)), volname: chars(fixed(64)),
};
const PARTITION_CHANGE: Type = structure! {
    op: INT.one_of(names!("BLKPG_???": BLKPG_ADD_PARTITION = 1, BLKPG_DEL_PARTITION = 2, BLKPG_RESIZE_PARTITION = 3)),
    flags: INT, datalen: INT, data: input(&PARTITION),
};
const TRACE_SETUP: Type = structure! {
    name: chars(fixed(32)).when(&SUCCEEDED), act_mask: U16, buf_size: UINT, buf_nr: UINT, start_lba: U64,
    end_lba: U64, pid: PID;
    shown act_mask, buf_size, buf_nr, start_lba, end_lba, pid, name
};

/// The key that follows these fields is not copied.
const LOOP_STATUS: Type = structure! {
    lo_device: U64.device().verbose(), lo_inode: U64.verbose(), lo_rdevice: U64.device().verbose(),
    lo_offset: U64.hex(), lo_sizelimit: U64.verbose(), lo_number: UINT,
    lo_encrypt_type: UINT.one_of(names!("LO_CRYPT_???": LO_CRYPT_NONE, LO_CRYPT_XOR, LO_CRYPT_CRYPTOAPI)).verbose(),
    lo_encrypt_key_size: UINT.verbose(),
    lo_flags: UINT.flags(flags!("LO_FLAGS_???":
        LO_FLAGS_READ_ONLY = 1, LO_FLAGS_AUTOCLEAR = 4, LO_FLAGS_PARTSCAN = 8, LO_FLAGS_DIRECT_IO = 16,
    )),
    lo_file_name: chars(fixed(LO_NAME_SIZE)), lo_crypt_name: chars(fixed(LO_NAME_SIZE)).verbose(),
};

pub const REQUESTS: &[Case] = cases! {
    BLKRRPART | BLKFLSBUF | BLKTRACESTART | BLKTRACESTOP | BLKTRACETEARDOWN => NOTHING,
    BLKRASET | BLKFRASET => ULONG,
    BLKROSET | BLKBSZSET => input(&INT),
    BLKROGET | BLKSSZGET | BLKBSZGET | BLKALIGNOFF => output(&INT),
    BLKPBSZGET | BLKIOMIN | BLKIOOPT | BLKDISCARDZEROES | BLKGETZONESZ | BLKGETNRZONES => output(&UINT),
    BLKSECTGET | BLKROTATIONAL => output(&U16),
    BLKRAGET | BLKFRAGET => output(&LONG),
    BLKGETSIZE => output(&ULONG),
    BLKGETSIZE64 | BLKGETDISKSEQ => output(&U64),
    BLKDISCARD | BLKSECDISCARD | BLKZEROOUT => input(&array(&U64, fixed(2))),
    BLKPG => input(&PARTITION_CHANGE),
    BLKTRACESETUP => input(&TRACE_SETUP).late(),
    BLKSECTSET | BLKREPORTZONE | BLKRESETZONE | BLKOPENZONE | BLKCLOSEZONE | BLKFINISHZONE => HEX_LONG,

    LOOP_CLR_FD | LOOP_SET_CAPACITY | LOOP_CTL_GET_FREE => NOTHING,
    LOOP_SET_FD | LOOP_CHANGE_FD => FD,
    LOOP_SET_DIRECT_IO | LOOP_SET_BLOCK_SIZE => ULONG,
    LOOP_CTL_ADD | LOOP_CTL_REMOVE => INT,
    LOOP_SET_STATUS64 => input(&LOOP_STATUS),
    LOOP_GET_STATUS64 => output(&LOOP_STATUS),
    LOOP_CONFIGURE => input(&structure! { fd: FD, block_size: UINT, info: LOOP_STATUS }),
    LOOP_SET_STATUS | LOOP_GET_STATUS => HEX_LONG,
};
