//! Streams an XML document's elements to a visitor. No DTD is read, and no entity of its own is expanded.

use std::borrow::Cow;
use std::sync::Arc;

use quick_xml::events::{BytesStart, Event};

use super::input::Input;
use super::{ReadError, Result};
use crate::collector::clipped;
use crate::limits;

const LONGEST_TEXT: usize = 64 * 1024;

pub(super) trait Visitor {
    const FORMAT: &'static str;
    const ROOTS: &'static [&'static str];

    fn open(&mut self, tag: &Tag<'_>) -> Content;

    /// `text` is the element's own, if `open` asked for it.
    fn close(&mut self, _name: &str, _text: &str) {}
}

#[derive(PartialEq)]
pub(super) enum Content {
    Skip,
    Keep,
}

pub(super) struct Tag<'a>(&'a BytesStart<'a>);

impl<'a> Tag<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.0.local_name().into_inner()
    }

    /// The named attributes, in one pass. One that is missing is empty.
    pub(super) fn attributes<const N: usize>(&self, names: [&str; N]) -> [Cow<'a, str>; N] {
        let mut values = [const { Cow::Borrowed("") }; N];
        for attribute in self.0.attributes().with_checks(false).flatten() {
            if let Some(index) = names.iter().position(|name| *name == attribute.key.0) {
                values[index] = match attribute.value {
                    Cow::Borrowed(raw) if raw.contains('&') => unescaped(raw).into(),
                    raw => raw,
                };
            }
        }
        values
    }
}

/// A count, a line or a column. What is not one is 0.
pub(super) fn number<T: std::str::FromStr + Default>(text: &str) -> T {
    text.trim().parse().unwrap_or_default()
}

/// A duration. Some tools write it for their locale, as `0,25` or `1,024.5`.
pub(super) fn seconds(text: &str) -> f64 {
    text.parse().unwrap_or_else(|_| number(&text.replace(',', if text.contains('.') { "" } else { "." })))
}

pub(super) fn read<V: Visitor>(input: &mut Input<'_>, visitor: &mut V) -> Result<()> {
    let mut reader = quick_xml::Reader::from_reader(input);
    reader.config_mut().allow_dangling_amp = true;
    let (mut buffer, mut text) = (Vec::new(), String::new());
    let (mut depth, mut keeping_at, mut has_root) = (0, None, false);
    loop {
        buffer.clear();
        reader.get_mut().start_entry();
        if keeping_at != Some(depth) {
            reader.get_mut().skip_to(b'<')?;
        }
        let event = reader.read_event_into(&mut buffer).map_err(|error| explain(error, reader.get_ref()))?;
        match &event {
            Event::Start(start) | Event::Empty(start) => {
                let tag = Tag(start);
                if depth == 0 && !V::ROOTS.contains(&tag.name()) {
                    return Err(ReadError::NotA(V::FORMAT));
                }
                if depth == limits::NESTING {
                    return Err(ReadError::TooDeep);
                }
                has_root = true;
                let content = visitor.open(&tag);
                if matches!(event, Event::Empty(_)) {
                    visitor.close(tag.name(), "");
                    continue;
                }
                depth += 1;
                if content == Content::Keep {
                    keeping_at = Some(depth);
                    text.clear();
                }
            }
            Event::End(end) => {
                let kept = keeping_at.take_if(|at| *at == depth).is_some();
                visitor.close(end.local_name().into_inner(), if kept { &text } else { "" });
                depth -= 1;
            }
            Event::Eof if depth > 0 => return Err(reader.get_ref().cut_off()),
            Event::Eof => return if has_root { Ok(()) } else { Err(ReadError::NotA(V::FORMAT)) },
            _ if keeping_at != Some(depth) || text.len() >= LONGEST_TEXT => {}
            Event::Text(_) | Event::CData(_) => text.push_str(clipped(&event, LONGEST_TEXT)),
            Event::GeneralRef(name) => push_entity(name, &mut text),
            _ => {}
        }
    }
}

fn explain(error: quick_xml::Error, input: &Input<'_>) -> ReadError {
    match error {
        quick_xml::Error::Io(error) => match Arc::into_inner(error).map(|error| error.downcast()) {
            Some(Ok(ours)) => ours,
            Some(Err(other)) => ReadError::Io(other),
            None => input.cut_off(),
        },
        _ if input.has_ended() && input.rest().is_empty() && matches!(error, quick_xml::Error::Syntax(_)) => {
            input.cut_off()
        }
        other => input.malformed(other),
    }
}

/// Unlike the parser's own, this keeps going past an entity that it does not know, and keeps newlines.
fn unescaped(raw: &str) -> String {
    let mut parts = raw.split('&');
    let mut text = String::with_capacity(raw.len()) + parts.next().unwrap_or_default();
    for part in parts {
        match part.split_once(';') {
            Some((name, rest)) => {
                push_entity(name, &mut text);
                text.push_str(rest);
            }
            None => text.extend(["&", part]),
        }
    }
    text
}

fn push_entity(name: &str, text: &mut String) {
    let code = name.strip_prefix('#').and_then(|digits| match digits.strip_prefix(['x', 'X']) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => digits.parse().ok(),
    });
    match (code.and_then(char::from_u32), quick_xml::escape::resolve_xml_entity(name)) {
        (Some(character), _) => text.push(character),
        (_, Some(known)) => text.push_str(known),
        _ => text.extend(["&", name, ";"]),
    }
}
