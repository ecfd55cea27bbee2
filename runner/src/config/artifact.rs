use std::time::Duration;

use checkpost_protocol::Label;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::Glob;

pub(crate) struct ArtifactConfig(pub(crate) ArtifactTable);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ArtifactTable {
    #[schemars(with = "String")]
    pub(crate) path: Glob,
    /// A word for what it is. The default is "file".
    #[schemars(with = "Option<String>")]
    pub(crate) kind: Option<Label>,
    /// A word for what it is for. The default is the check's id.
    #[schemars(with = "Option<String>")]
    pub(crate) role: Option<Label>,
    /// How long to keep it, such as "7days", whatever the server's policy says.
    #[schemars(with = "Option<String>")]
    #[serde(default, deserialize_with = "length_of_time")]
    pub(crate) retain: Option<Duration>,
}

fn length_of_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
    let duration = humantime::parse_duration(&String::deserialize(deserializer)?).ok().filter(|it| *it <= LONGEST);
    duration
        .map(Some)
        .ok_or_else(|| de::Error::custom("`retain` is a length of time such as \"7days\", of at most 3650 days"))
}

impl<'de> Deserialize<'de> for ArtifactConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = match toml::Value::deserialize(deserializer)? {
            table @ toml::Value::Table(_) => table,
            path => toml::Table::from_iter([("path".into(), path)]).into(),
        };
        table.try_into().map(Self).map_err(|error: toml::de::Error| de::Error::custom(error.message()))
    }
}

impl JsonSchema for ArtifactConfig {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Artifact".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, ArtifactTable::json_schema(generator)]})
    }
}
