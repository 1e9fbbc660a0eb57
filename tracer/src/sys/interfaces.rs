//! The network interfaces of this process's namespace.

#![expect(unsafe_code, reason = "calls if_nameindex")]

use std::ffi::CStr;

/// The index and name of each, or none if they cannot be listed.
pub fn list() -> Vec<(u32, Vec<u8>)> {
    // SAFETY: the array ends in an entry of index 0, each name before it is a C string, and all of it
    // is ours until it is freed.
    unsafe {
        let array = libc::if_nameindex();
        if array.is_null() {
            return Vec::new();
        }
        let interfaces = (0..)
            .map(|index| &*array.add(index))
            .take_while(|entry| entry.if_index != 0)
            .map(|entry| (entry.if_index, CStr::from_ptr(entry.if_name).to_bytes().to_vec()))
            .collect();
        libc::if_freenameindex(array);
        interfaces
    }
}
