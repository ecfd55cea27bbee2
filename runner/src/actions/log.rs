//! The job's log, in which some lines are commands.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Error,
    Warning,
    Notice,
}

/// `::` counts at the start of a line, and `##[` anywhere. GitHub's comparison may skip invisible characters.
static COMMAND_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?mR)(^[\t\x0b\x0c [:^ascii:]]*:)([[:^ascii:]]*:)|(#[[:^ascii:]]*#)([[:^ascii:]]*\[)").expect("tested")
});

/// In a job, `text` with a space put into whatever would start a command.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    if super::is_active() { COMMAND_START.replace_all(text, "$1$3 $2$4") } else { text.into() }
}

/// Setup actions register problem matchers for `path:line: text`, which would annotate each finding again as an error.
/// None takes a no-break space for the space.
pub(crate) fn unmatched(text: &str) -> Cow<'_, str> {
    Regex::new(r"(\.[[:alnum:]]+:(?:[0-9]+:){0,2}) ").expect("tested").replace_all(text, "$1\u{a0}")
}

/// In a job, writes each `#` of a one-line JSON document as an escape, which means the same and starts no command.
pub(crate) struct InertJson<W>(pub(crate) W);

impl<W: Write> Write for InertJson<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if !super::is_active() {
            return self.0.write(json);
        }
        self.0.write_all(&json.split(|byte| *byte == b'#').collect::<Vec<_>>().join(&br"\u0023"[..]))?;
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// One annotation, as a line.
pub(super) fn command(level: Level, properties: &[(&str, String)], message: &str) -> String {
    let escaped = |text: &str| inert(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let name = match level {
        Level::Error => "error",
        Level::Warning => "warning",
        Level::Notice => "notice",
    };
    let properties = properties
        .iter()
        .map(|(key, value)| format!("{key}={}", escaped(value).replace(':', "%3A").replace(',', "%2C")));
    let message = &message[..message.floor_char_boundary(checkpost_github::limits::ANNOTATION_MESSAGE_BYTES)];
    format!("::{name} {}::{}\n", properties.collect::<Vec<_>>().join(","), escaped(message))
}
