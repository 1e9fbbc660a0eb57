//! Lets a test that changes the machine under all tracers run while no other test does.
//!
//! Every other test shares the machine from its first process to the end of its thread.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static MACHINE: RwLock<()> = RwLock::new(());

enum Claim {
    None,
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Whole,
}

thread_local! {
    static CLAIM: RefCell<Claim> = const { RefCell::new(Claim::None) };
}

/// No other test has a process for as long as this lives.
pub struct Alone {
    _guard: RwLockWriteGuard<'static, ()>,
}

impl Alone {
    pub fn wait() -> Self {
        CLAIM.set(Claim::Whole);
        Self { _guard: MACHINE.write().unwrap_or_else(PoisonError::into_inner) }
    }
}

impl Drop for Alone {
    fn drop(&mut self) {
        CLAIM.set(Claim::None);
    }
}

pub(crate) fn share_machine() {
    // A thread without a name was started by a test, and must not wait for what waits for that test.
    if std::thread::current().name().is_some() && CLAIM.with_borrow(|it| matches!(it, Claim::None))
    {
        CLAIM.set(Claim::Shared { _guard: MACHINE.read().unwrap_or_else(PoisonError::into_inner) });
    }
}
