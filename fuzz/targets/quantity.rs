#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| hpa_guard::fuzzing::quantity(input));
