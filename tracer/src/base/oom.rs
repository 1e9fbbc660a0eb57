//! Makes the tracer the first that the kernel kills when memory runs out, and never its children.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Mutex, OnceLock};

use rustix::process::{DumpableBehavior, dumpable_behavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// It adds all of the memory to the process's score.
const FIRST: &str = "1000";

struct Adjustment {
    file: File,
    as_found: String,
}

static ADJUSTMENT: OnceLock<Mutex<Adjustment>> = OnceLock::new();

/// Does nothing where `/proc` does not let it, for the tracer can do without.
pub fn volunteer() {
    if let Ok(adjustment) = Adjustment::open()
        && adjustment.set(FIRST).is_ok()
    {
        let _ = ADJUSTMENT.set(Mutex::new(adjustment));
    }
}

/// For starting a child, which inherits the value that the tracer has at that moment.
pub fn as_found<T>(start: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(Ok(adjustment)) = ADJUSTMENT.get().map(Mutex::lock) else { return start() };
    adjustment.set(&adjustment.as_found)?;
    let started = start();
    // The child is running, so there is no failing now.
    let _ = adjustment.set(FIRST);
    started
}

impl Adjustment {
    fn open() -> io::Result<Self> {
        // With capabilities from its file the tracer is not dumpable, and its files in /proc are root's.
        // For this moment it is still those capabilities that keep its user from tracing it.
        let is_hidden = dumpable_behavior()? == DumpableBehavior::NotDumpable;
        if is_hidden {
            set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        }
        let file = File::options().read(true).write(true).open("/proc/self/oom_score_adj");
        if is_hidden {
            set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        }
        let mut adjustment = Self { file: file?, as_found: String::new() };
        adjustment.file.read_to_string(&mut adjustment.as_found)?;
        Ok(adjustment)
    }

    /// A writer with `CAP_SYS_RESOURCE` also sets the least value that one without it may go back to,
    /// which children inherit too. So this is written without.
    fn set(&self, value: &str) -> io::Result<()> {
        let held = capabilities(None)?;
        let effective = held.effective - CapabilitySet::SYS_RESOURCE;
        set_capabilities(None, CapabilitySets { effective, ..held })?;
        let written = (&self.file).write_all(value.as_bytes());
        set_capabilities(None, held)?;
        written
    }
}
