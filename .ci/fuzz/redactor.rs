//! A live secret is masked in any surroundings, and a stream's output does not depend on how it was cut into writes.
#![no_main]

use std::io::Write;
use std::sync::LazyLock;

use checkpost_redact::{Redactor, Secrets, Text};

const SECRET: &str = "k7Qp2xVw9Lm4Zt";
const HIGHLIGHTED: &str = "k7Q\x1b[01;31m\x1b[Kp2x\x1b[m\x1b[KVw9Lm4Zt";
const END: &str = "Vw9Lm4Zt";

static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    secrets.add_value("KEY", SECRET);
    secrets.redactor()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [place, size, rest @ ..] = bytes else { return };
    let (before, after) = rest.split_at(rest.len() * usize::from(*place) / 255);
    // Without a Z, the surroundings cannot spell the secret's end by themselves.
    let (written, hidden) = if rest.contains(&b'Z') { (SECRET, SECRET) } else { (HIGHLIGHTED, END) };
    let input = [before, written.as_bytes(), after].concat();
    let streamed = |size: usize| {
        let mut writer = REDACTOR.writer(Vec::new());
        input.chunks(size).for_each(|chunk| writer.write_all(chunk).unwrap());
        String::from_utf8_lossy(&writer.finish().unwrap()).into_owned()
    };
    let (whole, text): (_, Text<4000>) = (streamed(usize::MAX), REDACTOR.text(&String::from_utf8_lossy(&input)));
    assert!(!whole.contains(hidden) && !text.contains(hidden) && text.chars().count() <= 4000);
    assert_eq!(streamed(usize::from(*size) + 1), whole);
});
