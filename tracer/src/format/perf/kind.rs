//! The types of record that perf adds to the kernel's. They have no trailer.

pub const FIRST: u32 = ATTR;

pub const ATTR: u32 = 64;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
pub const AUXTRACE_INFO: u32 = 70;
/// Its first word is the size of a piece of hardware trace, which follows outside the record's size.
pub const AUXTRACE: u32 = 71;
pub const EVENT_UPDATE: u32 = 78;
pub const TIME_CONV: u32 = 79;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;
