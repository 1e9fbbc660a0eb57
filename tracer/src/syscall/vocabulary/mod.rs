//! The words that rows are written in. `docs/adding-a-syscall.md` teaches them.
//!
//! Everything here is constant data. The plan compiler reads it to learn what to copy, and the
//! decoder to learn what to show.

mod integer;
mod layout;
mod macros;
mod types;
mod value;
mod visitor;

pub use integer::*;
pub use layout::*;
pub(crate) use macros::*;
pub use types::*;
pub use value::*;
pub use visitor::*;

pub use super::Syscall;
pub use crate::syscall::capture::{Abi, Phase};
