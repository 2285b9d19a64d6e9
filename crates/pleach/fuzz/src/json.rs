//! A kernel as JSON, all the way to C.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| pleach_fuzz::exercise(pleach::Kernel::from_json(text), text));
