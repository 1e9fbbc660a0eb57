//! What a test or a workload needs in order to run on both architectures.
//!
//! arm64 lacks the calls that have a newer and more general form, so there that form stands in.

/// Statements about what only x86-64 has.
#[macro_export]
macro_rules! on_x86 {
    ($($statements:tt)*) => {
        #[cfg(target_arch = "x86_64")]
        {
            $($statements)*
        }
    };
}

pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// The call that checks a path's permissions, and its line up to the path.
pub const ACCESS: &str = if IS_ARM64 { "faccessat" } else { "access" };
pub const ACCESS_LINE: &str = if IS_ARM64 { "faccessat(AT_FDCWD, " } else { "access(" };
pub const EPOLL_WAIT: &str = if IS_ARM64 { "epoll_pwait" } else { "epoll_wait" };

/// The numbers of those calls.
pub mod number {
    #[cfg(target_arch = "x86_64")]
    pub use libc::{SYS_access as ACCESS, SYS_epoll_wait as EPOLL_WAIT};
    #[cfg(target_arch = "aarch64")]
    pub use libc::{SYS_epoll_pwait as EPOLL_WAIT, SYS_faccessat as ACCESS};
}
