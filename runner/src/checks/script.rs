//! A script stops at the first command that fails. If that one's code means "problems found", the commands after it
//! have not run, and its findings alone must not decide the check.

use checkpost_findings::Ending;

use crate::config::{Check, Reading};

/// The script, changed so that such a stop has an exit code of its own.
pub(super) fn guarded(check: &Check) -> String {
    let (script, codes) = (&check.run, check.findings_exit_codes());
    let is_needed = cfg!(unix) && check.format != Some(Reading::ExitCode) && !codes.is_empty();
    let Some((start, separator)) = last_command(script).filter(|_| is_needed) else { return script.clone() };
    let codes = codes.iter().map(i32::to_string).collect::<Vec<_>>().join("|");
    let (earlier, last) = script.split_at(start);
    format!(
        "trap 'case $? in {codes}) exit {};; esac' EXIT; {earlier} trap - EXIT {separator} {last}",
        Ending::STOPPED_EARLY
    )
}

/// Where the last of several commands starts, and what joins it to the one before. `None` wherever that is unsure.
fn last_command(script: &str) -> Option<(usize, &'static str)> {
    let (mut last, mut separator, mut quote, mut depth, mut goes_on) = (None, None, None, 0u32, true);
    let mut characters = script.char_indices();
    while let Some((at, character)) = characters.next() {
        let starts_word = at == 0 || script[..at].ends_with(char::is_whitespace);
        match (quote, character) {
            (None | Some('"' | '`'), '\\') if script[at..].starts_with("\\\n") => drop(characters.next()),
            (Some('"' | '`'), '\\') => drop(characters.next()),
            (Some(open), _) => quote = quote.filter(|_| character != open),
            (None, '#') if starts_word => {
                let length = script[at..].lines().next()?.chars().count();
                characters.by_ref().take(length - 1).for_each(drop);
            }
            (None, '\n' | ';') if depth == 0 && !goes_on => separator = separator.or(Some(";")),
            (None, '&') if depth == 0 && script[at..].starts_with("&&") => {
                (separator, _) = (Some("&&"), characters.next())
            }
            (None, _) if character.is_whitespace() => {}
            (None, _) => {
                last = separator.take().map(|separator| (at, separator)).or(last);
                goes_on = character == '|';
                match character {
                    '\\' => drop(characters.next()),
                    '\'' | '"' | '`' => quote = Some(character),
                    '(' => depth += 1,
                    ')' => depth = depth.checked_sub(1)?,
                    _ => {}
                }
            }
        }
    }
    let command = &script[last?.0..];
    let closes_block = matches!(
        command.split(|it: char| it.is_whitespace() || ";|&<>".contains(it)).next()?,
        "fi" | "done" | "esac" | "}"
    );
    last.filter(|_| !closes_block && !command.contains("$?") && !script.contains("<<") && !script.contains("trap "))
}
