//! GitHub Actions' `::error file=…::message`.

use std::borrow::Cow;

use super::syntax::{self, Diagnostic};
use crate::Severity;
use crate::collector::Region;

pub(super) struct Command<'a> {
    severity: Severity,
    file: Cow<'a, str>,
    title: Cow<'a, str>,
    region: Region,
    message: Cow<'a, str>,
}

pub(super) fn parse(line: &str) -> Option<Command<'_>> {
    let (command, message) = line.trim_start().strip_prefix("::")?.split_once("::")?;
    let (name, properties) = command.split_once(' ').unwrap_or((command, ""));
    let severity = match name {
        "error" => Severity::Error,
        "warning" => Severity::Warning,
        "notice" => Severity::Note,
        _ => return None,
    };
    let (mut file, mut title, mut numbers) = ("", "", [0; 3]);
    for (key, value) in properties.split(',').filter_map(|property| property.trim_start().split_once('=')) {
        match key {
            "file" => file = value,
            "title" => title = value,
            "line" => numbers[0] = value.parse().unwrap_or(0),
            "col" => numbers[1] = value.parse().unwrap_or(0),
            "endLine" => numbers[2] = value.parse().unwrap_or(0),
            _ => {}
        }
    }
    let region = Region::new(numbers[0], numbers[1], numbers[2]);
    Some(Command { severity, file: unescaped(file), title: unescaped(title), region, message: unescaped(message) })
}

fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains('%') {
        return Cow::Borrowed(text);
    }
    let escapes = [("%0D", "\r"), ("%0A", "\n"), ("%3A", ":"), ("%2C", ","), ("%25", "%")];
    escapes.into_iter().fold(text.to_owned(), |text, (escape, character)| text.replace(escape, character)).into()
}

impl Command<'_> {
    pub(super) fn diagnostic(&self) -> Diagnostic<'_> {
        // ruff's title is `ruff (F401)`, and its message repeats the place and the rule.
        let rule = self.title.strip_suffix(')').and_then(|it| it.rsplit_once('(')).map_or(&*self.title, |it| it.1);
        let repeated = syntax::location(&self.message).filter(|(_, region, _)| region.line == self.region.line);
        let message = repeated.map_or(&*self.message, |(_, _, rest)| {
            rest.trim_start().strip_prefix(rule).unwrap_or(rest).trim_start_matches(':')
        });
        Diagnostic { path: &self.file, region: self.region, severity: self.severity, rule, message }
    }
}
