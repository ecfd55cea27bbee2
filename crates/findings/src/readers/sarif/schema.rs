//! The parts of SARIF 2.1.0 that are read.

use std::collections::HashMap;

use serde::Deserialize;

use crate::readers::json::{Deferred, Number, Str, or_default};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct SarifResult<'a> {
    pub(super) rule_id: Str<'a>,
    pub(super) rule_index: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub(super) rule: RuleReference<'a>,
    pub(super) kind: Str<'a>,
    pub(super) level: Str<'a>,
    pub(super) baseline_state: Str<'a>,
    pub(super) message: Message<'a>,
    #[serde(deserialize_with = "or_default")]
    pub(super) locations: Vec<Location<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) analysis_target: ArtifactLocation<'a>,
    #[serde(deserialize_with = "or_default")]
    pub(super) suppressions: Vec<Suppression<'a>>,
    pub(super) fixes: Deferred<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct RuleReference<'a> {
    pub(super) id: Str<'a>,
    pub(super) index: Option<i64>,
    pub(super) tool_component: Option<ComponentReference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ComponentReference {
    pub(super) index: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Message<'a> {
    pub(super) text: Str<'a>,
    pub(super) markdown: Str<'a>,
    pub(super) id: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    pub(super) arguments: Vec<Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Location<'a> {
    #[serde(deserialize_with = "or_default")]
    pub(super) physical_location: PhysicalLocation<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct PhysicalLocation<'a> {
    #[serde(deserialize_with = "or_default")]
    pub(super) artifact_location: ArtifactLocation<'a>,
    #[serde(deserialize_with = "or_default")]
    pub(super) region: SarifRegion<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct ArtifactLocation<'a> {
    pub(super) uri: Str<'a>,
    pub(super) uri_base_id: Str<'a>,
    pub(super) index: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct SarifRegion<'a> {
    pub(super) start_line: Number,
    pub(super) start_column: Number,
    pub(super) end_line: Number,
    #[serde(deserialize_with = "or_default")]
    pub(super) snippet: Snippet<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Snippet<'a> {
    pub(super) text: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Suppression<'a> {
    pub(super) status: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Invocation<'a> {
    pub(super) execution_successful: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    pub(super) tool_execution_notifications: Vec<Notification<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) tool_configuration_notifications: Vec<Notification<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) rule_configuration_overrides: Vec<Override<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Notification<'a> {
    pub(super) level: Str<'a>,
    pub(super) message: Message<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Override<'a> {
    pub(super) descriptor: RuleReference<'a>,
    pub(super) configuration: Configuration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Tool {
    pub(super) driver: Component,
    #[serde(deserialize_with = "or_default")]
    pub(super) extensions: Vec<Component>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Component {
    #[serde(deserialize_with = "or_default")]
    pub(super) rules: Vec<Rule>,
    #[serde(deserialize_with = "or_default")]
    pub(super) global_message_strings: HashMap<String, Template>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rule {
    pub(super) id: String,
    #[serde(deserialize_with = "or_default")]
    pub(super) default_configuration: Configuration,
    #[serde(deserialize_with = "or_default")]
    pub(super) short_description: Template,
    #[serde(deserialize_with = "or_default")]
    pub(super) message_strings: HashMap<String, Template>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Configuration {
    pub(super) level: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Template {
    #[serde(deserialize_with = "or_default")]
    pub(super) text: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Uri {
    #[serde(deserialize_with = "or_default")]
    pub(super) uri: String,
    #[serde(deserialize_with = "or_default")]
    pub(super) uri_base_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Artifact {
    #[serde(deserialize_with = "or_default")]
    pub(super) location: Uri,
}
