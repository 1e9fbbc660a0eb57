//! Restores the inputs of an exec that were not resident at its entry.
//!
//! A forked child has no page tables for its files, so a constant string is often unreadable there,
//! and after the exec it is gone. The kernel side then sends the strings from the new image's stack,
//! and they are put back here at the addresses that the caller gave.

use tracer_ebpf::piece::{image, kind};

use crate::syscall;
use crate::syscall::capture::{Abi, Memory, Phase, push_piece};

pub fn restore_inputs(abi: Abi, number: u32, args: [u64; 6], pieces: &mut Vec<u8>) {
    let memory = Memory::new(pieces);
    let Some(path) = memory.image(image::PATH) else { return };
    let is_relative = syscall::lookup(abi, number).is_some_and(|row| row.name == "execveat");
    let [path_at, arguments_at, environment_at] =
        std::array::from_fn(|i| args[i + usize::from(is_relative)]);
    let mut restored = Vec::new();
    // Under a directory's descriptor, the kernel has made up another path.
    if !(is_relative && path.starts_with(b"/dev/fd/")) {
        push_piece(&mut restored, kind::MEMORY, Phase::Exit, path_at, path);
    }
    let width = if abi.compat_name().is_some() { 4 } else { 8 };
    for (key, array) in [(image::ARGUMENTS, arguments_at), (image::ENVIRONMENT, environment_at)] {
        let strings = memory.image(key).unwrap_or_default().split_inclusive(|&byte| byte == 0);
        for (string, index) in strings.filter(|string| string.ends_with(&[0])).zip(0..) {
            let slot = memory.read(Phase::Entry, array.wrapping_add(index * width as u64), width);
            let Some(slot) = slot.and_then(|bytes| bytes.get(..width)) else { break };
            let address = slot.iter().rfold(0, |address, &byte| address << 8 | u64::from(byte));
            push_piece(&mut restored, kind::MEMORY, Phase::Exit, address, string);
        }
    }
    pieces.extend(restored);
}
