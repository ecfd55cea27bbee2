//! A finding about a hard-coded secret must not publish that secret, though the redactor has never heard of it.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use checkpost_redact::MASK;
use regex::Regex;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the tests use each pattern")
}

/// Spares most text the patterns below, and most runs their compilation.
static HINTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let words = ["passw", "passphrase", "pwd", "secret", "credential", "token", "key"];
    let spellings =
        words.into_iter().flat_map(|word| [word.into(), word.to_uppercase(), word[..1].to_uppercase() + &word[1..]]);
    let kind = Some(AhoCorasickKind::ContiguousNFA);
    AhoCorasick::builder()
        .kind(kind)
        .match_kind(MatchKind::LeftmostFirst)
        .build(spellings)
        .expect("the words are few and short")
});

const NOUNS: &str = "passw(?:or)?d|passphrase|secret|credential|\
    (?:api|access|private|signing|encryption|auth[a-z]*|bearer|session|github|slack)[ _-]?(?:key|token)";

static SECRET_RULE: LazyLock<Regex> = LazyLock::new(|| compile(&format!("(?i-u){NOUNS}|[._-]token$")));
static SECRET_MESSAGE: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r"(?i-u)\b(?:{NOUNS})s?\b|(?:hard[ -]?coded|leak)[a-z ]*\b(?:key|token)")));
static LABELLED_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(r"(?i-u:{NOUNS}|key|token|match|value|found|detected)[A-Za-z0-9_]* ?[:=] *([^\n ][^\n]*)"))
});
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r#"(?i-u:{NOUNS}|pwd|token)[^=:\n]{{0,24}}[:=](.*)"#)));

/// Rules whose ids do not say what they are about: Bandit, Ruff, gosec, Sonar and the CWE list.
const SECRET_RULE_IDS: &[&str] =
    &["B105", "B106", "B107", "S105", "S106", "S107", "G101", "S2068", "S6418", "CWE-259", "CWE-798"];

pub(super) fn is_secret_rule(rule: &str) -> bool {
    SECRET_RULE_IDS.iter().any(|id| rule.ends_with(id)) || (HINTS.is_match(rule) && SECRET_RULE.is_match(rule))
}

/// A secret word counts only outside quotes: "`password` is never used" is about a variable.
pub(super) fn is_secret_message(message: &str) -> bool {
    let mut quotes = quoted(message).peekable();
    HINTS.is_match(message)
        && SECRET_MESSAGE.find_iter(message).any(|word| {
            while quotes.next_if(|quote| quote.end <= word.start()).is_some() {}
            quotes.peek().is_none_or(|quote| !quote.contains(&word.start()))
        })
}

/// The message without what it quotes, if the finding is about a secret.
pub(super) fn without_secret_literals(message: &str, secret_rule: bool, line: Option<&str>) -> Option<String> {
    if !secret_rule && !is_secret_message(message) {
        return None;
    }
    let mut message = message.to_owned();
    // From the first quote to the last, because the secret may hold quotes itself.
    let first = quoted(&message).next();
    if let Some(first) = first {
        let end = message.rfind(CLOSING_QUOTES).filter(|last| *last >= first.end).unwrap_or(first.end);
        message.replace_range(first.start..end, MASK);
    }
    for literal in line.into_iter().flat_map(|line| quoted(line).map(|range| &line[range])) {
        if literal.len() >= 4 && !MASK.contains(literal) {
            message = message.replace(literal, MASK);
        }
    }
    let masked = LABELLED_VALUE.replace_all(&message, |groups: &regex::Captures<'_>| {
        let (whole, value) = (&groups[0], &groups[1]);
        let is_masked = value.trim_start_matches(OPENING_QUOTES).starts_with(MASK);
        if is_masked { whole.to_owned() } else { format!("{}{MASK}", &whole[..whole.len() - value.len()]) }
    });
    Some(masked.into_owned())
}

/// A source line without the value that it gives to a secret-looking name.
pub(super) fn without_values(line: &str, about_secret: bool) -> Cow<'_, str> {
    let assigned = HINTS.is_match(line).then(|| ASSIGNMENT.captures(line)).flatten().and_then(|groups| groups.get(1));
    let start = match assigned {
        _ if about_secret => line.find(['=', ':', '"', '\'', '`']).map_or(0, |at| at + 1),
        Some(value) if value.as_str().contains(['"', '\'']) || !value.as_str().contains(['(', ';', ',', '{']) => {
            value.start()
        }
        _ => return Cow::Borrowed(line),
    };
    Cow::Owned(format!("{} {MASK}", &line[..start]))
}

const OPENING_QUOTES: [char; 5] = ['\'', '"', '`', '‘', '“'];
const CLOSING_QUOTES: [char; 5] = ['\'', '"', '`', '’', '”'];

/// What stands between each pair of quotes. An apostrophe opens nothing, and an unclosed quote runs to the end.
fn quoted(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let (at, opening) =
            text.get(from..)?.char_indices().map(|(at, it)| (from + at, it)).find(|(at, character)| {
                let before = &text[..*at];
                let is_apostrophe =
                    || *character == '\'' && before.ends_with(char::is_alphanumeric) && !before.ends_with(" b");
                OPENING_QUOTES.contains(character) && !is_apostrophe()
            })?;
        let closing = CLOSING_QUOTES[OPENING_QUOTES.iter().position(|quote| *quote == opening)?];
        let start = at + opening.len_utf8();
        let end = text[start..].find(closing).map_or(text.len(), |length| start + length);
        from = end + closing.len_utf8();
        Some(start..end)
    })
}
