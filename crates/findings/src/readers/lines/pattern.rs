use std::str::FromStr;

use regex::Regex;
use serde::Deserialize;

use crate::collector::{RawFinding, Region};
use crate::readers::input::Input;
use crate::readers::{Result, severity_named};
use crate::{Collector, Severity};

const GROUPS: [&str; 7] = ["path", "line", "column", "end_line", "severity", "rule", "message"];

/// A regular expression whose named groups pick a finding out of a line.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct LinePattern {
    regex: Regex,
    /// The index of each of `GROUPS`.
    groups: [Option<usize>; GROUPS.len()],
}

impl PartialEq for LinePattern {
    fn eq(&self, other: &Self) -> bool {
        self.regex.as_str() == other.regex.as_str()
    }
}

impl FromStr for LinePattern {
    type Err = String;

    fn from_str(source: &str) -> std::result::Result<Self, String> {
        let regex = Regex::new(source).map_err(|error| error.to_string())?;
        let mut groups = [None; GROUPS.len()];
        for (index, name) in regex.capture_names().enumerate().filter_map(|(index, name)| Some((index, name?))) {
            let name = match name {
                "file" => "path",
                "col" => "column",
                name => name,
            };
            let known = GROUPS.iter().position(|known| *known == name);
            groups[known.ok_or_else(|| format!("unknown group `{name}`, expected one of `{}`", GROUPS.join("`, `")))?] = Some(index);
        }
        match groups {
            [.., None] => Err("a pattern needs a group for the message, as in `(?<message>.+)`".into()),
            _ => Ok(Self { regex, groups }),
        }
    }
}

impl TryFrom<String> for LinePattern {
    type Error = String;

    fn try_from(source: String) -> std::result::Result<Self, String> {
        source.parse()
    }
}

impl LinePattern {
    pub(in crate::readers) fn read(&self, input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
        let mut found = self.regex.capture_locations();
        input.lines(|text| {
            if self.regex.captures_read(&mut found, text).is_some() {
                let [path, line, column, end_line, severity, rule, message] =
                    self.groups.map(|index| index.and_then(|it| found.get(it)).map_or("", |(start, end)| &text[start..end]));
                let [line, column, end_line] = [line, column, end_line].map(|number| number.parse().unwrap_or(0));
                let place = collector.place(path, Region::new(line, column, end_line));
                collector.add(RawFinding::new(rule, severity_named(severity).unwrap_or(Severity::Error), message, place));
            }
            Ok(())
        })
    }
}
