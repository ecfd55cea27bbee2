//! Any bytes are explained as a mistake, or give a configuration that can be used.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| checkpost_runner::use_configuration(bytes));
