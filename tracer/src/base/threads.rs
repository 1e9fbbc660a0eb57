//! Does things on several threads at once.

use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;

/// A thread's panic goes on in the one that waits for it.
pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Does the second on another thread. If both fail, the error is the first one's.
pub fn side_by_side<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, second)?;
        let (first, second) = (first(), join(helper));
        Ok((first?, second?))
    })
}

/// Does the same on so many threads, of which the calling one is the first.
pub fn on_each(threads: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, &work);
        let helpers = (1..threads).map(spawn).collect::<Result<Vec<_>, _>>()?;
        helpers.into_iter().map(join).fold(work(), Result::and)
    })
}
