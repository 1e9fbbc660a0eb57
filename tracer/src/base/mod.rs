//! What every layer may use, and that knows nothing of tracing.

pub mod cgroups;
pub mod children;
pub mod human;
pub mod ids;
pub mod list;
pub mod memory;
pub mod oom;
pub mod privilege;
pub mod procfs;
pub mod sys;
pub mod threads;
pub mod top_k;
pub mod user;
