//! Kernel text, all the way to C.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| pleach_fuzz::exercise(pleach::parse(text), text));
