//! Absolute paths inside messages.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::Resolver;

/// A path's folder can hold spaces. Outside quotes that is believed only before a capital or a bracket, as in
/// `Program Files (x86)`, lest the path swallow the sentence.
static ABSOLUTE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"[^\x00-\x20/\\:;,'"`<>|*?()\[\]{}^$‘’“”]+"#;
    let folder = format!(r"{name}(?: [A-Z]{name}| \(x86\))*[/\\]+");
    let start = r"(?:file:/+(?:[A-Za-z]:/)?|(?:\\\\\?\\)?[A-Za-z]:[/\\]+|\\\\)";
    let quoted = format!(r#"['"`‘“](?:{start}|/)(?:{name}(?: +{name})*[/\\]+)+{name}(?: {name})*['"`’”]"#);
    Regex::new(&format!("{quoted}|(?:{start}(?:{folder})*|/(?:{folder})+)(?:{name})?")).expect("tested")
});

const QUOTES: [char; 7] = ['\'', '"', '`', '‘', '’', '“', '”'];

impl Resolver<'_> {
    /// `text` with each absolute path made relative to the repository, or cut to its name.
    pub(crate) fn relativize<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !may_hold_absolute_path(text) {
            return Cow::Borrowed(text);
        }
        let text = self.without_root(text);
        let mut result = String::new();
        let mut copied = 0;
        for found in ABSOLUTE_PATH.find_iter(&text) {
            let path = found.as_str().trim_start_matches(QUOTES);
            let start = found.end() - path.len();
            let path = path.trim_end_matches(QUOTES).trim_end_matches('.');
            // What follows `sqlite://` or `unix://`, whose last letter the pattern took for a drive.
            let scheme = if path.get(1..5) == Some(":///") { 4 } else { 0 };
            let (start, path) = (start + scheme, &path[scheme..]);
            if (scheme > 0 || begins_path(&text[..start], path)) && !is_route(&text[..start], path) {
                result.push_str(&text[copied..start]);
                result.push_str(self.resolve(path).as_ref().map_or(".", |file| &file.path));
                copied = start + path.len();
            }
        }
        Cow::Owned(result + &text[copied..])
    }

    /// The root goes first and literally, because it may hold any character.
    fn without_root(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for root in self.checkout.spellings().iter().filter(|root| root.len() > 1) {
            let escaped_backslashes = root.replace('/', r"\\");
            for root in [format!("file://{root}"), root.clone(), root.replace('/', r"\"), escaped_backslashes] {
                text = remove_root(&text, &root).unwrap_or(text);
            }
        }
        text
    }
}

fn remove_root(text: &str, root: &str) -> Option<String> {
    let (mut result, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(root) {
        let rest = &text[at + root.len()..];
        let below = rest.trim_start_matches(['/', '\\']);
        let in_name = |text: &str| text.starts_with(|it: char| it.is_alphanumeric() || it == '-' || it == '_');
        let name_goes_on = in_name(rest) || rest.strip_prefix('.').is_some_and(in_name);
        if at >= copied
            && !name_goes_on
            && (begins_path(&text[..at], root) || (text[..at].ends_with('/') && !text[..at].ends_with(":/")))
        {
            result.push_str(&text[copied..at]);
            if below.len() == rest.len() || below.is_empty() || below.starts_with(char::is_whitespace) {
                result.push('.');
            }
            copied = text.len() - below.len();
        }
    }
    (copied > 0).then(|| result + &text[copied..])
}

/// A cheap test that spares most messages the pattern.
fn may_hold_absolute_path(text: &str) -> bool {
    memchr::memchr2_iter(b'/', b'\\', text.as_bytes()).any(|at| match text.as_bytes()[..at] {
        [.., b':'] => !text[at..].starts_with("//") || text[at..].starts_with("///") || text[..at].ends_with("file:"),
        [.., before, b'/'] if before != b':' => true,
        _ => begins_path(&text[..at], &text[at..]),
    })
}

fn begins_path(before: &str, path: &str) -> bool {
    match before.as_bytes() {
        // A compiler's `-I/usr/include`, and a newline that stayed escaped.
        [.., b' ', b'-', b'A'..=b'Z'] | [b'-', b'A'..=b'Z'] | [.., b'\\', b'n' | b't'] => true,
        // A URL's host, a closing tag, and the middle of a relative path, a glob or a template.
        [.., b'/' | b'\\' | b'.' | b'_' | b'-' | b'~' | b'*' | b'}' | b')' | b']' | b'%'] => false,
        [.., b'<'] => path.matches('/').count() > 1,
        _ => !before.ends_with(char::is_alphanumeric),
    }
}

fn is_route(before: &str, path: &str) -> bool {
    let last_word = before.trim_end_matches(QUOTES).trim_end().rsplit(|it: char| !it.is_alphabetic()).next();
    ["/api/", "/v1/", "/v2/"].iter().any(|start| path.starts_with(start))
        || matches!(last_word, Some("GET" | "POST" | "PUT" | "PATCH" | "DELETE" | "HEAD"))
}
