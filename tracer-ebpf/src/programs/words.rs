//! Copies and clears a word at a time. The compiler would call `memmove` and `memset`, which here take
//! a turn of a loop for each byte.

use zerocopy::{FromZeros, IntoBytes};

#[inline(always)]
pub fn copy<const N: usize>(to: *mut [u64; N], from: &[u64; N]) {
    for (index, word) in from.iter().enumerate() {
        // SAFETY: the verifier checks the place.
        unsafe { to.cast::<u64>().add(index).write_volatile(*word) };
    }
}

#[inline(always)]
pub fn clear<T: FromZeros + IntoBytes>(value: &mut T) {
    const { assert!(align_of::<T>() == size_of::<u64>()) };
    let words = core::ptr::from_mut(value).cast::<u64>();
    for index in 0..size_of::<T>() / size_of::<u64>() {
        // SAFETY: the words are the value's own, and zeros are a valid one.
        unsafe { words.add(index).write_volatile(0) };
    }
}
