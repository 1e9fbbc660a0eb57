#![no_main]

use tracer::fuzzing::{perf_data, sow};

libfuzzer_sys::fuzz_target!(init: sow(perf_data::seeds), |input| perf_data::run(input));
