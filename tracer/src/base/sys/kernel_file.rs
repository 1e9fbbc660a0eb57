//! The bytes of the kernel's description of its types.

#![expect(unsafe_code, reason = "a mapping is sound only while its file stays the same")]

use std::fs::File;
use std::io::{self, Read};

use memmap2::MmapOptions;

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// Reading its megabytes a page at a time is a fifth of the tracer's start, so it is mapped where
/// the kernel allows that, from Linux 6.16 on.
pub fn btf() -> io::Result<Box<dyn AsRef<[u8]>>> {
    let mut file = File::open(BTF_PATH)?;
    // SAFETY: the file is a read-only section of the kernel's image.
    if let Ok(mapping) = unsafe { MmapOptions::new().map_copy_read_only(&file) } {
        return Ok(Box::new(mapping));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Box::new(bytes))
}
