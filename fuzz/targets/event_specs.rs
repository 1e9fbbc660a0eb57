#![no_main]

use tracer::fuzzing::{event_specs, sow};

libfuzzer_sys::fuzz_target!(init: sow(event_specs::seeds), |input| event_specs::run(input));
