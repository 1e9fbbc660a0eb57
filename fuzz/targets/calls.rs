#![no_main]

use tracer::fuzzing::{calls, sow};

libfuzzer_sys::fuzz_target!(init: sow(calls::seeds), |input| calls::run(input));
