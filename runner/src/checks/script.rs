//! A script stops at the first command that fails. If that one's code means "problems found", the commands after it
//! have not run, and its findings alone must not decide the check.

use checkpost_findings::Ending;

use crate::config::Check;

/// How a script's commands follow each other.
enum Shape {
    OneCommand,
    /// Where the last command starts, and what joins it to the one before.
    List(usize, &'static str),
    /// With a block, a loop or the like, which command is the last cannot be told from the text.
    Other,
}

/// The script, changed so that such a stop has an exit code of its own.
pub(super) fn guarded(check: &Check) -> String {
    let (script, codes) = (&check.run, check.findings_exit_codes());
    if cfg!(windows) || !check.may_exit_with_findings() {
        return script.clone();
    }
    let codes = codes.iter().map(i32::to_string).collect::<Vec<_>>().join("|");
    let trap = format!("trap 'case ${{checkpost_last-}}$? in {codes}) exit {};; esac' EXIT;", Ending::STOPPED_EARLY);
    match shape(script) {
        Shape::OneCommand => script.clone(),
        Shape::List(last, joint) => {
            format!("{trap} {} checkpost_last=yes {joint} {}", &script[..last], &script[last..])
        }
        Shape::Other => format!("{trap} ( {script}\n)"),
    }
}

fn shape(script: &str) -> Shape {
    const BLOCK_WORDS: &[&str] = &["if", "for", "while", "until", "case", "{", "trap", "function"];
    // What closes each quote and substitution that is open.
    let mut open = Vec::new();
    let (mut last, mut joint, mut awaits_command) = (None, None, true);
    let mut characters = script.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        let (rest, is_outside) = (&script[at..], open.is_empty());
        if is_outside {
            let starts_word = at == 0 || script[..at].ends_with([' ', '\t', '\n', ';']);
            if character == '#' && starts_word {
                while characters.next_if(|(_, next)| *next != '\n').is_some() {}
                continue;
            }
            if rest.starts_with("\\\n") || rest.starts_with("&&") {
                characters.next();
                (joint, awaits_command) = if character == '&' { (Some("&&"), true) } else { (joint, awaits_command) };
                continue;
            }
            if matches!(character, '\n' | ';') && !awaits_command {
                (joint, awaits_command) = (Some(";"), true);
            }
            if character.is_whitespace() || character == ';' {
                continue;
            }
            let word = rest.split(char::is_whitespace).next().unwrap_or_default();
            if character == '(' || rest.starts_with("<<") || (awaits_command && BLOCK_WORDS.contains(&word)) {
                return Shape::Other;
            }
            last = joint.take().map(|joint| (at, joint)).or(last);
            awaits_command = character == '|';
        }
        match (open.last(), character) {
            (Some(closer), _) if *closer == character => drop(open.pop()),
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$') => open.extend(
                characters.next_if(|(_, next)| "({".contains(*next)).map(|(_, it)| if it == '(' { ')' } else { '}' }),
            ),
            (Some(')'), '(') => open.push(')'),
            (Some('"'), '\'') => {}
            (_, '\'' | '"' | '`') => open.push(character),
            _ => {}
        }
    }
    match last {
        None => Shape::OneCommand,
        Some((at, joint))
            if open.is_empty() && !script[at..].contains("$?") && !(joint == "&&" && script[at..].contains("||")) =>
        {
            Shape::List(at, joint)
        }
        Some(_) => Shape::Other,
    }
}
