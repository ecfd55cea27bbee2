//! Decides which of a process's variables hold secrets.

use std::ffi::OsString;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::{Secrets, urls};

const SECRET_WORDS: &[&str] =
    &["APIKEY", "CREDENTIAL", "CREDENTIALS", "KEY", "KEYS", "PASS", "PASSPHRASE", "PASSWD", "PAT", "SECRETS"];
/// Also secret when run together with another word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &["PASSWORD", "SECRET", "TOKEN"];
const HARMLESS_KEYS: &[&str] = &["CACHE", "PARTITION", "PUBLIC", "SORT"];
#[rustfmt::skip]
const COMMON_VALUES: &[&str] = &[
    "always", "auto", "default", "development", "disabled", "enabled", "false", "localhost", "never", "no", "none",
    "null", "off", "on", "optional", "password", "postgres", "production", "required", "secret", "true",
    "undefined", "yes",
];

/// Whether a variable's or a JSON key's name says that its value is secret.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut previous = "";
    name.split(|character: char| !character.is_ascii_alphabetic()).any(|word| {
        let harmless = word == "KEY" && HARMLESS_KEYS.contains(&previous);
        previous = word;
        !harmless && (SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)))
    })
}

impl Secrets {
    /// Adds the variables whose names look secret or are in `named`, and the password of any URL among the values.
    pub fn add_environment(&mut self, variables: impl IntoIterator<Item = (OsString, OsString)>, named: &[String]) {
        for (name, value) in variables {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if named.iter().any(|wanted| *wanted == name) || (looks_secret(&name) && !is_ordinary(value.trim())) {
                self.add_value(&name, &value);
            }
            for password in urls::passwords(&value).filter(|password| !is_ordinary(password)) {
                self.add_value(&name, password);
                self.add_value(&name, &percent_decode_str(password).decode_utf8_lossy());
            }
        }
    }
}

fn is_ordinary(value: &str) -> bool {
    COMMON_VALUES.iter().any(|common| value.eq_ignore_ascii_case(common))
        || (value.len() <= 2 && !value.contains(char::is_alphabetic))
        || is_path(value)
}

// Base64 can begin with a slash too, but it has no dots and mixes the cases.
fn is_path(value: &str) -> bool {
    let rooted =
        ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) || value.get(1..3) == Some(":\\");
    let tidy = value.chars().all(|character| character.is_alphanumeric() || "/\\:._-~@ ".contains(character));
    let has_folder = value.matches(['/', '\\']).count() >= 2 || !value.starts_with('/');
    let reads_as_names = value.contains(['.', '\\']) || !value.contains(char::is_uppercase);
    (rooted && tidy && has_folder && reads_as_names) || (value.contains(['/', '\\']) && Path::new(value).exists())
}
