//! The names of Go's runtime and libraries.

use super::{PLAIN, Runtime, Sign};
use crate::stack::Frame;
use crate::why::diagnosis::KnownCause::{
    Collection, GoChannel, GoMutex, GoSleep, GoWaitGroup, StopTheWorld,
};

/// The function that has asked for the mutex which a goroutine is waiting for.
pub fn locker(frames: &[Frame]) -> Option<&[u8]> {
    let is_inside = |name: &&[u8]| {
        [&b"runtime."[..], b"sync.", b"internal/"].iter().any(|it| name.starts_with(it))
    };
    frames.iter().filter_map(|frame| frame.function.as_deref()).find(|name| !is_inside(name))
}

#[rustfmt::skip]
pub(super) const TABLE: Runtime = Runtime {
    sources: &["*.go"],
    library_files: &["*/pkg/mod/*", "*@v*/*", "vendor/*", "*/vendor/*"],
    // Where the standard library was built is not known, and `-trimpath` leaves that out.
    library_functions: &[
        "archive/*", "bufio.*", "bytes.*", "cmp.*", "compress/*", "container/*", "context.*",
        "crypto.*", "crypto/*", "database/*", "debug/*", "embed.*", "encoding.*", "encoding/*",
        "errors.*", "expvar.*", "flag.*", "fmt.*", "go/*", "hash.*", "hash/*", "html.*", "html/*",
        "image.*", "image/*", "index/*", "internal/*", "io.*", "io/*", "iter.*", "log.*", "log/*",
        "maps.*", "math.*", "math/*", "mime.*", "mime/*", "net.*", "net/*", "os.*", "os/*",
        "path.*", "path/*", "plugin.*", "reflect.*", "regexp.*", "regexp/*", "runtime.*",
        "runtime/*", "slices.*", "sort.*", "strconv.*", "strings.*", "sync.*", "sync/*",
        "syscall.*", "testing.*", "text/*", "time.*", "unicode.*", "unicode/*", "unique.*",
        "vendor/*", "weak.*", "type:*", "type.*",
    ],
    signs: &[
        Sign::work(Collection, &[
            "runtime.gcAssistAlloc*", "runtime.gcMarkTermination*", "runtime.gcStart*",
        ]),
        Sign {
            is_concurrent: true,
            ..Sign::work(Collection, &["runtime.gcBgMarkWorker*", "runtime.GC"])
        },
        // A mutex parks its waiters on a semaphore, whose functions have had many names.
        Sign::park(GoMutex, &["*sync.(*Mutex).lockSlow", "sync.runtime_Semacquire*Mutex*"]),
        Sign::park(GoChannel, &["runtime.chanrecv", "runtime.chansend", "runtime.selectgo"]),
        Sign::park(GoWaitGroup, &["sync.(*WaitGroup).Wait", "sync.(*Cond).Wait"]),
        Sign::park(GoSleep, &["time.Sleep"]),
        // These run only while the world is stopped.
        Sign::work(StopTheWorld, &[
            "runtime.stopTheWorldWithSema", "runtime.tracebackothers", "runtime.writeheapdump_m",
            "runtime.readmemstats_m",
        ]),
    ],
    ..PLAIN
};
