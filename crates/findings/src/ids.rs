//! Values whose form is checked wherever one is made or parsed.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use checkpost_redact::{MASK, Redactor, Text};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::paths::{is_absolute, last_segment};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(&'static str);

/// A git commit's full id, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$"))]
pub struct CommitId(String);

impl TryFrom<String> for CommitId {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}

impl FromStr for CommitId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err(InvalidValue("a commit id is 40 or 64 hexadecimal digits, as `git rev-parse HEAD` prints it"))
        }
    }
}

impl CommitId {
    /// Stands for a folder that has no commit.
    pub fn zero() -> Self {
        Self("0".repeat(40))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What makes a finding the same one in another run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub(crate) [u8; 16]);

impl Fingerprint {
    fn with_hex<T>(&self, using: impl FnOnce(&str) -> T) -> T {
        let mut digits = [0; 32];
        const_hex::encode_to_slice(self.0, &mut digits).expect("two digits for each byte");
        using(str::from_utf8(&digits).expect("hexadecimal digits are ASCII"))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|digits| formatter.write_str(digits))
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|digits| serializer.serialize_str(digits))
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut bytes = [0; 16];
        const_hex::decode_to_slice(String::deserialize(deserializer)?, &mut bytes)
            .map_err(|_| serde::de::Error::custom("a fingerprint is 32 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl JsonSchema for Fingerprint {
    fn schema_name() -> Cow<'static, str> {
        "Fingerprint".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9a-f]{32}$"})
    }
}

/// A path with `/` separators, relative to the repository. Any other path loses its folders on the way in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Text<1024>")]
pub struct RepoPath(Text<1024>);

impl From<Text<1024>> for RepoPath {
    fn from(path: Text<1024>) -> Self {
        if is_absolute(&path) || path.contains('\\') || path.split('/').any(|segment| segment == "..") {
            return Self(Redactor::without_secrets().text(last_segment(&path)));
        }
        Self(path)
    }
}

impl Deref for RepoPath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An `https://` address that holds no secret and needs no escaping in a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Text<2048>")]
pub struct HttpsUrl(Text<2048>);

impl TryFrom<Text<2048>> for HttpsUrl {
    type Error = InvalidValue;

    fn try_from(url: Text<2048>) -> Result<Self, InvalidValue> {
        let allowed = |byte: u8| byte.is_ascii_graphic() && !b"<>\"`\\|".contains(&byte);
        if url.contains(MASK) {
            Err(InvalidValue("this link holds a secret, and links are published"))
        } else if url.strip_prefix("https://").is_some_and(|rest| !rest.is_empty() && rest.bytes().all(allowed)) {
            Ok(Self(url))
        } else {
            Err(InvalidValue("a link is a percent-encoded `https://` address of at most 2,048 characters"))
        }
    }
}

impl Deref for HttpsUrl {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
