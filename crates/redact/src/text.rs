use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Redactor;

/// Redacted text of at most `MAX` characters, with no control characters but tabs and newlines.
///
/// [`Redactor::text`] is the only way to make one. Deserializing goes through it too, so whoever receives a
/// document redacts it once more.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Text<const MAX: usize>(Arc<str>);

impl Redactor {
    /// Decodes, redacts and then truncates, so that a cut never leaves half a secret.
    pub fn text<const MAX: usize>(&self, raw: &str) -> Text<MAX> {
        let masked = self.readable(raw);
        if masked.len() <= MAX || masked.chars().nth(MAX).is_none() {
            return Text(masked.as_ref().into());
        }
        Text(masked.chars().take(MAX - 1).chain(['…']).collect::<String>().into())
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> fmt::Display for Text<MAX> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl<const MAX: usize> fmt::Debug for Text<MAX> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Text<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Raw<'a>(#[serde(borrow)] Cow<'a, str>);

        Ok(Redactor::without_secrets().text(&Raw::deserialize(deserializer)?.0))
    }
}

impl<const MAX: usize> JsonSchema for Text<MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Text{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX})
    }
}
