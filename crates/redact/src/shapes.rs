//! Credentials that can be told by their form.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use regex::bytes::Regex;

use crate::{Span, private_key, urls};

/// One vectorized pass looks for every trigger. A shape's own pattern is compiled and run only where one occurs.
struct Shape {
    triggers: &'static [&'static str],
    rule: Rule,
}

/// Patterns are matched from the trigger's first byte.
enum Rule {
    /// The match is the secret, wherever it stands.
    Token(&'static str),
    /// The prefix is short enough to occur in other words, so the match must begin one.
    Word(&'static str),
    /// As `Word`, with a dot after a first part of any length. Where it fails, it would in the rest of that part.
    Dotted(&'static str),
    /// The marker stands inside the secret, which reaches back to the start of the word.
    Marked(&'static str),
    /// The trigger ends a label, and whichever group matched is the secret.
    Labelled(&'static str),
    Url,
    PrivateKey,
}

use Rule::{Dotted, Labelled, Marked, PrivateKey, Token, Url, Word};

#[rustfmt::skip]
const SHAPES: &[Shape] = &[
    // GitHub. An installation token now holds an app id and a JWT.
    Shape { triggers: &["ghs_"], rule: Token(r"ghs_(?:[\w.-]{36,}|[[:alnum:]]{20,})") },
    Shape { triggers: &["ghp_", "gho_", "ghu_", "ghr_"], rule: Token(r"gh._(?:[[:alnum:]]{4,}\.\.\.[[:alnum:]]+|[[:alnum:]]{20,})") },
    Shape { triggers: &["b_pat_"], rule: Marked(r"b_pat_\w{22,}") },
    // Checkpost's own enrollment, API, sign-in and session tokens.
    Shape { triggers: &["ckp_"], rule: Token(r"ckp_[a-z]+_[0-9a-f]{32,}") },
    // AWS, and Azure's shared access keys.
    Shape { triggers: &["AKIA", "ASIA", "ABIA", "ACCA"], rule: Word(r"[A-Z]{4}[A-Z0-9]{16}\b") },
    Shape {
        triggers: &["ss_key", "SS_KEY", "ssKey", "ntKey", "n_token", "N_TOKEN", "nToken"],
        rule: Labelled(r#"(?i:[a-z]{1,16}_?(?:key|token))(?:\\?["'])? *[:=> ] *(?:\\?["'])?([[:alnum:]/+]{40,}=*)"#),
    },
    // Google.
    Shape { triggers: &["AIza"], rule: Word(r"AIza[\w-]{35,}") },
    Shape { triggers: &["GOCSPX-", "ya29."], rule: Token(r"(?:GOCSPX-|ya29\.)[\w.-]{20,}") },
    // Azure: Entra client secrets, and the keys that carry Microsoft's marker.
    Shape { triggers: &["7Q~", "8Q~"], rule: Marked(r".Q~[\w.~-]{31,}") },
    Shape { triggers: &["JQQJ99"], rule: Marked(r"JQQJ99[[:alnum:]]{20,}=*") },
    // GitLab.
    Shape {
        triggers: &["glpat", "glptt", "gldt-", "glrt", "glcbt", "gloas", "glft-", "glffct", "glimt", "glsoat", "glagent"],
        rule: Token(r"gl[a-z]{2,5}-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]+|\.[0-9a-z]{9})?"),
    },
    Shape { triggers: &["GR1348941"], rule: Token(r"GR1348941[\w-]{20,}") },
    // Slack.
    Shape { triggers: &["xox", "xapp-"], rule: Token(r"(?:xoxe\.)?(?:xox[a-z]|xapp)-[0-9][\w-]{10,}") },
    Shape { triggers: &["slack.com/"], rule: Labelled(r"slack\.com/(?:services|workflows|triggers)/([\w/]{20,})") },
    // Stripe.
    Shape { triggers: &["k_live_", "k_test_"], rule: Marked(r"k_(?:live|test)_[[:alnum:]]{20,}") },
    Shape { triggers: &["whsec_"], rule: Token(r"whsec_[[:alnum:]+/]{24,}=*") },
    // npm, PyPI and crates.io.
    Shape { triggers: &["npm_"], rule: Token(r"npm_[[:alnum:]]{36,}") },
    Shape { triggers: &["pypi-Ag"], rule: Token(r"pypi-Ag[\w-]{40,}") },
    Shape { triggers: &["cio"], rule: Word(r"cio[[:alnum:]]{32}\b") },
    // OpenAI, Anthropic and Hugging Face.
    Shape { triggers: &["sk-"], rule: Word(r"sk-(?:(?:ant|proj|svcacct|admin|None)-[\w-]{20,}|[[:alnum:]]{32,})") },
    Shape { triggers: &["hf_"], rule: Word(r"hf_[[:alnum:]]{30,}") },
    // JSON Web Tokens, signed or encrypted.
    Shape { triggers: &["eyJ"], rule: Dotted(r"eyJ[\w-]{8,}\.[\w-]*\.[\w-]*(?:\.[\w-]+)*") },
    // HTTP credentials. Without a known scheme, only what cannot be a word is taken for one.
    Shape {
        triggers: &["zation", "ZATION"],
        rule: Labelled(concat!(
            r#"(?i)zation(?:\\?["'])?\]? *(?:=>|[:=,]) *\[?b?(?:\\?["'])?(?:"#,
            r"(?:basic|bearer|token|negotiate|ntlm|apikey|api-key|bot|key|ssws|splunk) +([\w.~+/=:%|!-]{4,})",
            r"|(?:digest|oauth|hawk|signature|sharedkey\w*|aws[\w-]*) +([\w-]+[=:][^\r\n]+)",
            r"|(?:[a-z-]+ +)?([\w.~+/-]{15,}[0-9][\w.~+/=-]*|[\w.~+/-]*[0-9][\w.~+/=-]{15,}))",
        )),
    },
    Shape { triggers: &["Bearer "], rule: Labelled(r"Bearer +([\w.~+/=-]{20,})") },
    Shape { triggers: &["://", r":\/\/"], rule: Url },
    Shape { triggers: &["-BEGIN "], rule: PrivateKey },
];

struct Triggers {
    searcher: AhoCorasick,
    shape_of: Vec<usize>,
}

static TRIGGERS: LazyLock<Triggers> = LazyLock::new(|| {
    let all = SHAPES.iter().enumerate().flat_map(|(index, shape)| shape.triggers.iter().map(move |it| (index, *it)));
    let (shape_of, triggers): (Vec<_>, Vec<_>) = all.unzip();
    // The vectorized prefilter does the searching, and building a DFA behind it would take most of a short run.
    let kind = Some(AhoCorasickKind::ContiguousNFA);
    let searcher = AhoCorasick::builder().kind(kind).match_kind(MatchKind::LeftmostFirst).build(triggers);
    Triggers { searcher: searcher.expect("the triggers are few and short"), shape_of }
});

static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

pub(crate) fn find(text: &[u8], spans: &mut Vec<Span>) {
    let triggers = &*TRIGGERS;
    let (mut from, mut undotted_until) = (0, 0);
    while let Some(trigger) = triggers.searcher.find(&text[from..]) {
        let (start, end) = (from + trigger.start(), from + trigger.end());
        let index = triggers.shape_of[trigger.pattern()];
        let pattern = |source: &str| {
            PATTERNS[index].get_or_init(|| Regex::new(&format!("(?-u)^(?:{source})")).expect("a test compiles each"))
        };
        let match_end = |source| pattern(source).find(&text[start..]).map(|found| start + found.end());
        let secret = match SHAPES[index].rule {
            Token(source) => match_end(source).map(|end| start..end),
            Word(source) => starts_word(&text[..start]).then(|| match_end(source)).flatten().map(|end| start..end),
            Dotted(_) if start < undotted_until || !starts_word(&text[..start]) => None,
            Dotted(source) => match_end(source).map(|end| start..end).or_else(|| {
                let in_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
                undotted_until = start + text[start..].iter().take_while(in_part).count();
                None
            }),
            Marked(source) => match_end(source).map(|end| word_start(&text[..start])..end),
            Labelled(source) => pattern(source).captures(&text[start..]).and_then(|groups| {
                groups.iter().skip(1).flatten().next().map(|found| start + found.start()..start + found.end())
            }),
            PrivateKey => private_key::find(text, start),
            Url => {
                urls::find(text, end, spans);
                None
            }
        };
        from = secret.as_ref().map_or(start + 1, |span| span.end);
        spans.extend(secret);
    }
}

/// A colour code, a `\n` escape or a `%3D` ends in a letter or digit, and yet separates words.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => true,
        [.., b'0'..=b'9' | b'[', b'm' | b'K'] => before.iter().rev().take(24).any(|byte| *byte == b'['),
        [rest @ .., last] => !last.is_ascii_alphanumeric() || ends_in_open_escape(rest),
        [] => true,
    }
}

/// So the next byte is a parameter of it, or its end.
fn ends_in_open_escape(text: &[u8]) -> bool {
    let parameters = text.iter().rev().take(24).take_while(|byte| (0x20..0x40).contains(*byte)).count();
    matches!(text[..text.len() - parameters], [.., 0x1b, b'[' | b'('])
}

fn word_start(before: &[u8]) -> usize {
    const LONGEST_LEAD: usize = 64;
    let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.~+/-".contains(byte);
    before.len() - before.iter().rev().take(LONGEST_LEAD).take_while(in_word).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        for trigger in SHAPES.iter().flat_map(|shape| shape.triggers) {
            find(trigger.as_bytes(), &mut Vec::new());
        }
        for (shape, pattern) in SHAPES.iter().zip(&PATTERNS) {
            assert_eq!(pattern.get().is_none(), matches!(shape.rule, Url | PrivateKey), "{:?}", shape.triggers);
        }
    }
}
