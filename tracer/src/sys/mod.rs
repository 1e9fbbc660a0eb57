//! Safe wrappers around the kernel interfaces that no library covers. All `unsafe` code is here.
