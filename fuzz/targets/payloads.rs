#![no_main]

use tracer::fuzzing::{payloads, sow};

libfuzzer_sys::fuzz_target!(init: sow(payloads::seeds), |input| payloads::run(input));
