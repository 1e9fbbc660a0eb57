#![no_main]

use tracer::fuzzing::{filters, sow};

libfuzzer_sys::fuzz_target!(init: sow(filters::seeds), |input| filters::run(input));
