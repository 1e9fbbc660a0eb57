//! The harness of the live tests, which run the real `tracer` binary on the real kernel.
//!
//! The `suite` binary holds the tests, and the `workload` binary the programs that they trace.
//!
//! ```no_run
//! use tracer_tests::{Process, tracer};
//!
//! let trace = tracer("-e trace=close").workload("close 700").run();
//! trace.assert_line("close(700) = -1 EBADF (Bad file descriptor)");
//!
//! let mut target = Process::ready("on-cue close 700");
//! let tracing = tracer("--json").attach(&target);
//! target.release();
//! assert_eq!(tracing.finish().calls("close")[0]["errno"], "EBADF");
//! ```
//!
//! Tests run in parallel, on loaded machines and under emulation. They wait for conditions, never
//! for times, and any call may be preempted for seconds.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `TRACER_BIN` | the tracer | `tracer` in the test binary's profile directory |
//! | `TRACER_WORKLOAD` | the workloads | `workload` in the same directory |
//! | `TRACER_STRACE` | the oracle, strace 7.2 | `strace` on the `PATH` |
//! | `TRACER_NEWER_GO`, `TRACER_NEWER_PYTHON` | versions to trace besides the system's | |
//! | `TRACER_PYTHON_TOOLS` | the directory of the Python tools' executables | |
//! | `TRACER_IN_VM` | `1` in a guest, which is slow and may be changed at will | |
//! | `TRACER_ROWS_ORACLE` | `1` runs the [`case`]s under strace in place of the tracer | |

mod alone;
pub mod arch;
pub mod case;
pub mod cue;
pub mod environment;
mod process;
pub mod rows;
mod run;
pub mod text;
mod trace;
pub mod usage;

pub use alone::Alone;
pub use process::{Process, Status, wait_until};
pub use run::{Run, Tracing, strace, tracer};
pub use trace::Trace;
