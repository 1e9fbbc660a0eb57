#![no_main]

use tracer::fuzzing::{records, sow};

libfuzzer_sys::fuzz_target!(init: sow(records::seeds), |input| records::run(input));
