//! Credentials in URLs: before the host, and in the query.

use crate::{MASK, Span, looks_secret};

const LONGEST_URL: usize = 4096;
/// A user name alone is a credential only if it is as long as a token: `git@` is not one.
const SHORTEST_TOKEN: usize = 16;

/// Adds the credentials of the URL whose authority begins at `start`.
pub(crate) fn find(text: &[u8], start: usize, spans: &mut Vec<Span>) {
    let url = rest_of_url(&text[start..]);
    if let Some(user) = user_info(url)
        && (user.contains(&b':') || user.len() >= SHORTEST_TOKEN)
    {
        spans.push(start..start + user.len());
    }
    let Some(query) = memchr::memchr2(b'?', b';', url) else { return };
    let mut at = start + query + 1;
    for parameter in url[query + 1..].split(|byte| b"?&;#')".contains(byte)) {
        if let Some(equals) = memchr::memchr(b'=', parameter)
            && is_secret_parameter(&parameter[..equals], &parameter[equals + 1..])
        {
            spans.push(at + equals + 1..at + parameter.len());
        }
        at += parameter.len() + 1;
    }
}

/// The password of each URL in `text`.
pub(crate) fn passwords(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let user = user_info(rest_of_url(&text.as_bytes()[at + separator.len()..]))?;
        let user = str::from_utf8(user).ok()?;
        user.split_once(':').map(|(_, password)| password).or((user.len() >= SHORTEST_TOKEN).then_some(user))
    })
}

fn rest_of_url(text: &[u8]) -> &[u8] {
    let text = &text[..text.len().min(LONGEST_URL)];
    let length = text.iter().position(|byte| *byte <= b' ' || matches!(byte, b'"' | b'<' | b'>' | b'`'));
    let url = &text[..length.unwrap_or(text.len())];
    // The backslash that escapes a closing quote.
    url.strip_suffix(b"\\").unwrap_or(url)
}

fn user_info(url: &[u8]) -> Option<&[u8]> {
    let first_at = memchr::memchr(b'@', url)?;
    let authority = &url[..memchr::memchr3(b'/', b'?', b'#', url).unwrap_or(url.len())];
    if let Some(last_at) = memchr::memrchr(b'@', authority) {
        return Some(&url[..last_at]);
    }
    // People leave `/`, `?` and `#` unescaped in passwords. What follows the colon is then no port.
    let after_colon = &authority[memchr::memchr(b':', authority)? + 1..];
    let is_port = after_colon.iter().all(u8::is_ascii_digit) && !after_colon.is_empty();
    (!is_port && !url.starts_with(b"[") && authority.len() - after_colon.len() > 2).then(|| &url[..first_at])
}

fn is_secret_parameter(name: &[u8], value: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let shortest = if name.contains("pass") { 1 } else { SHORTEST_TOKEN / 2 };
    (looks_secret(&name) || name == "sig" || name.ends_with("signature"))
        && value.len() >= shortest
        && !value.starts_with(MASK.as_bytes())
}
