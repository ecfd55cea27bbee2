use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::readers::{READERS, Reader};

/// One of the report formats that can be read.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Format(pub(crate) &'static Reader);

impl Format {
    pub fn names() -> impl Iterator<Item = &'static str> {
        READERS.iter().map(|reader| reader.name)
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Whether a clean run may print nothing at all.
    pub fn may_be_empty(self) -> bool {
        self.0.may_be_empty
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.strip_suffix("jsonl").filter(|start| *start == "rd").map_or(name, |_| "rdjson");
        READERS.iter().find(|reader| reader.name == name).map(Self).ok_or_else(|| {
            format!("unknown format `{name}`, expected one of `{}`", Self::names().collect::<Vec<_>>().join("`, `"))
        })
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl JsonSchema for Format {
    fn schema_name() -> Cow<'static, str> {
        "Format".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": Self::names().collect::<Vec<_>>()})
    }
}
