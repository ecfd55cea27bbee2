//! OpenAPI 3.1, whose schemas are JSON Schema as schemars makes it.

use axum::http::Method;
use checkpost_protocol::{Label, Problem};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::Kind;
use crate::http::call::{DEFAULT_LIMIT, HIGHEST_LIMIT};

const REFUSALS: [(&str, &str); 8] = [
    ("400", "The request is not valid"),
    ("401", "The token is missing, unknown, expired or revoked"),
    ("403", "The token reaches this, but lacks the permission; or the tenant is suspended"),
    ("404", "It does not exist, or the token does not reach it"),
    ("409", "Its state does not allow this"),
    ("413", "It is past a limit"),
    ("429", "The tenant is over its rate limit: wait as `Retry-After` says"),
    ("503", "Something that the server needs does not answer"),
];

/// All that an operation takes.
pub(super) struct Names {
    pub(super) in_query: Vec<String>,
    pub(super) in_body: Vec<String>,
}

pub(super) struct Document {
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
    paths: Value,
}

impl Document {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        let inputs = settings.clone().with(|it| it.inline_subschemas = true).for_deserialize().into_generator();
        Self { inputs, outputs: settings.for_serialize().into_generator(), paths: json!({}) }
    }

    pub(super) fn describe<Input: JsonSchema, Output: JsonSchema>(
        &mut self,
        kind: Kind,
        path: &str,
        summary: &str,
    ) -> Names {
        let (input, output) = (self.inputs.subschema_for::<Input>(), self.outputs.subschema_for::<Output>());
        self.add(kind, path, summary, input.to_value(), output.to_value())
    }

    fn add(&mut self, kind: Kind, path: &str, summary: &str, mut input: Value, output: Value) -> Names {
        let (label, method) = (self.inputs.subschema_for::<Label>(), kind.method().as_str().to_lowercase());
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> =
            names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": label})).collect();
        let mut query =
            |name: &str, schema: Value| parameters.push(json!({"name": name, "in": "query", "schema": schema}));
        if !path.contains("{id}") && !path.ends_with("/tenants") {
            let mut tenant = label.to_value();
            tenant["description"] = "By default the token's own, and `local` for the operator's.".into();
            query("tenant", tenant);
        }
        if kind == Kind::List {
            query("cursor", json!({"type": "string", "description": "The `next_cursor` of the page before."}));
            query(
                "limit",
                json!({"type": "integer", "minimum": 1, "maximum": HIGHEST_LIMIT, "default": DEFAULT_LIMIT}),
            );
        }
        let words: Vec<_> = path.split(['/', '{', '}', '-']).filter(|it| !it.is_empty()).skip(2).collect();
        let mut operation =
            json!({"operationId": format!("{method}_{}", words.join("_")), "summary": summary, "tags": [words[0]]});
        for (name, schema) in
            input["properties"].as_object().into_iter().flatten().filter(|_| kind.method() == Method::GET)
        {
            query(name, never_null(schema.clone()));
        }
        if kind.method() == Method::POST && input["properties"].is_object() {
            input["additionalProperties"] = false.into();
            operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": input}}});
        }
        let in_query = parameters
            .iter()
            .filter(|it| it["in"] == "query")
            .filter_map(|it| it["name"].as_str())
            .map(String::from)
            .collect();
        let in_body = input["properties"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect();
        operation["parameters"] = parameters.into();
        operation["responses"][kind.status().as_str()] =
            json!({"description": "Done", "content": {"application/json": {"schema": output}}});
        for (status, _) in REFUSALS {
            operation["responses"][status] = json!({"$ref": format!("#/components/responses/{status}")});
        }
        self.paths[path][method] = operation;
        Names { in_query, in_body }
    }

    pub(super) fn finish(mut self) -> Value {
        let content = json!({"application/problem+json": {"schema": self.outputs.subschema_for::<Problem>()}});
        let mut responses: Value =
            REFUSALS.iter().map(|(status, why)| (*status, json!({"description": why, "content": content}))).collect();
        responses["429"]["headers"] = json!({"Retry-After": {"required": true, "schema": {"type": "integer"}}});
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Checkpost", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"}},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "responses": responses,
                "schemas": self.outputs.take_definitions(true),
            },
        })
    }
}

/// A query has no way to say null: its parameter is left out.
fn never_null(mut schema: Value) -> Value {
    for key in ["type", "enum", "anyOf"] {
        if let Some(choices) = schema.get_mut(key).and_then(Value::as_array_mut) {
            choices.retain(|it| !it.is_null() && it != "null" && it["type"] != "null");
        }
    }
    schema
}
