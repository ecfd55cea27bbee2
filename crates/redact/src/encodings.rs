//! The ways in which one secret value can be written.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::{MIN_SECRET_LENGTH, looks_secret};

/// Shorter lines of a multi-line value, and shorter strings of a JSON one, are too ordinary to mask alone.
const MIN_LINE_LENGTH: usize = 8;
const MIN_JSON_STRING_LENGTH: usize = 16;

pub(crate) fn spellings(value: &str) -> BTreeSet<String> {
    let mut parts = BTreeSet::new();
    collect_parts(value, &mut parts);
    let mut spellings = BTreeSet::new();
    for part in parts {
        spellings.extend(base64(part.as_bytes()));
        spellings.extend([hex::encode(&part), hex::encode_upper(&part)]);
        if !part.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            spellings.extend(percent_encoded(&part));
            spellings.extend(backslash_escaped(&part));
            spellings.extend(xml_escaped(&part));
        }
        spellings.insert(part);
    }
    spellings
}

/// The value, and each piece of it that gives the secret away when printed alone.
fn collect_parts(value: &str, parts: &mut BTreeSet<String>) {
    let unix = value.replace("\r\n", "\n");
    parts.extend([value.to_owned(), unix.replace('\n', "\r\n"), unix]);
    match serde_json::from_str(value) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => collect_json_strings("", &json, parts),
        _ => {
            let lines = value.lines().map(str::trim);
            parts.extend(lines.filter(|it| it.len() >= MIN_LINE_LENGTH && !it.starts_with("-----")).map(String::from));
        }
    }
}

fn collect_json_strings(key: &str, json: &Value, parts: &mut BTreeSet<String>) {
    match json {
        Value::Object(members) => members.iter().for_each(|(key, value)| collect_json_strings(key, value, parts)),
        Value::Array(items) => items.iter().for_each(|item| collect_json_strings(key, item, parts)),
        Value::String(text) => {
            let shortest = if looks_secret(key) { MIN_SECRET_LENGTH } else { MIN_JSON_STRING_LENGTH };
            if text.trim().len() >= shortest {
                collect_parts(text.trim(), parts);
            }
        }
        _ => {}
    }
}

/// The value alone, and at each of the three alignments the characters that its neighbours cannot change.
fn base64(value: &[u8]) -> impl Iterator<Item = String> {
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD].into_iter().flat_map(move |engine| {
        let alone = engine.encode(value);
        let aligned = (0..3).map(move |lead: usize| {
            let shifted = [&[0; 2][..lead], value].concat();
            engine.encode(&shifted)[(lead * 8).div_ceil(6)..shifted.len() * 8 / 6].to_owned()
        });
        aligned.chain([alone])
    })
}

fn percent_encoded(value: &str) -> Vec<String> {
    // What the common encoders leave alone, beside letters and digits.
    let kept_sets = ["", "-_.", "-_.~", "-_.*", "-_.~/", "-_.~!*'()", "-_.!*()", "-_.~!*'();/?:@&=+$,#"];
    let mut spellings = Vec::new();
    for kept in kept_sets {
        let (mut upper, mut lower) = (String::new(), String::new());
        for byte in value.bytes() {
            if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) {
                upper.push(byte.into());
                lower.push(byte.into());
            } else {
                upper.push_str(percent_encoding::percent_encode_byte(byte));
                lower.push_str(&percent_encoding::percent_encode_byte(byte).to_ascii_lowercase());
            }
        }
        spellings.extend([upper.replace("%20", "+"), lower.replace("%20", "+"), upper, lower]);
    }
    spellings
}

fn backslash_escaped(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let non_ascii = |character: char| !character.is_ascii();
    let ascii = unicode_escaped(json, non_ascii, false);
    vec![
        // PHP, Go, .NET, Python's and Rust's string literals, and JSON inside JSON.
        json.replace('/', "\\/"),
        ascii.replace('/', "\\/"),
        unicode_escaped(json, |character| "<>&".contains(character), false),
        unicode_escaped(&json.replace("\\\"", "\""), |it| non_ascii(it) || "<>&'\"+`".contains(it), true),
        json.replace("\\\"", "\""),
        json.replace("\\\"", "\"").replace('\'', "\\'"),
        json.replace('\\', "\\\\").replace('"', "\\\""),
        json.to_owned(),
        ascii,
    ]
}

fn unicode_escaped(text: &str, needs_escape: impl Fn(char) -> bool, upper_case: bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if !needs_escape(character) {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = if upper_case { write!(escaped, "\\u{unit:04X}") } else { write!(escaped, "\\u{unit:04x}") };
        }
    }
    escaped
}

fn xml_escaped(value: &str) -> Vec<String> {
    let choices: [(char, &[&str]); 4] = [
        ('>', &[">", "&gt;"]),
        ('"', &["\"", "&quot;", "&#34;"]),
        ('\'', &["'", "&apos;", "&#39;", "&#039;", "&#x27;"]),
        ('\n', &["\n", "&#10;", "&#xA;"]),
    ];
    let mut spellings = vec![value.replace('&', "&amp;").replace('<', "&lt;")];
    for (character, escapes) in choices.into_iter().filter(|(character, _)| value.contains(*character)) {
        spellings =
            spellings.iter().flat_map(|it| escapes.iter().map(|escape| it.replace(character, escape))).collect();
    }
    spellings
}
