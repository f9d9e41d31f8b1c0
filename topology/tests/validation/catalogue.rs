//! A few component types, with schemas as schemars writes them.

use std::collections::BTreeMap;

use gale_topology::{Catalogue, ComponentType, Description, FieldUse, OptionError, Options, Role, Stream};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub struct Types;

#[derive(Deserialize, JsonSchema)]
struct Split {
    field: String,
    r#as: String,
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    by: Vec<String>,
    r#as: Option<Vec<String>>,
    #[serde(rename = "emit")]
    _emit: Option<Emit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Emit {
    /// A variant with a description becomes a `const` in a `oneOf`.
    Each,
    Changes,
    Final,
}

#[derive(Deserialize, JsonSchema)]
struct Shell {
    #[serde(rename = "command")]
    _command: Vec<String>,
    fields: Option<Vec<String>>,
    #[serde(default)]
    streams: BTreeMap<String, Vec<String>>,
}

fn schema<T: JsonSchema>() -> serde_json::Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn parse<T: DeserializeOwned>(options: &Options) -> Result<T, OptionError> {
    serde_json::from_value(options.clone().into()).map_err(|e| OptionError { option: None, cause: e.to_string() })
}

pub fn emitting(fields: &[&str]) -> Description {
    let fields = fields.iter().map(|field| field.to_string()).collect();
    Description { streams: vec![Stream { name: "default".to_owned(), fields }], ..Description::default() }
}

impl Catalogue for Types {
    fn types(&self) -> Vec<ComponentType> {
        let file =
            json!({ "properties": { "path": {}, "format": { "enum": ["lines", "csv"] } }, "required": ["path"] });
        let generator = json!({ "properties": { "words": {}, "length": {}, "as": {}, "rate": {} } });
        let types = [
            (Role::Spout, "file", file),
            (Role::Spout, "generator", generator),
            (Role::Spout, "shell", schema::<Shell>()),
            (Role::Bolt, "shell", schema::<Shell>()),
            (Role::Bolt, "split", schema::<Split>()),
            (Role::Bolt, "count", schema::<Count>()),
            (Role::Bolt, "print", json!({ "type": "object" })),
        ];
        types.map(|(role, name, schema)| ComponentType { role, name, schema }).into()
    }

    fn describe(&self, _: Role, type_name: &str, options: &Options) -> Result<Description, OptionError> {
        let read = |option: &str, field: &String| FieldUse { option: option.to_owned(), field: field.clone() };
        Ok(match type_name {
            "file" if options["path"] == "" => {
                return Err(OptionError { option: Some("path".to_owned()), cause: "it is empty".to_owned() });
            }
            "file" => emitting(&["line"]),
            "generator" => emitting(&["word"]),
            "split" => {
                let split: Split = parse(options)?;
                Description { reads: vec![read("field", &split.field)], ..emitting(&[&split.r#as]) }
            }
            "count" => {
                let Count { by, r#as, .. } = parse(options)?;
                let fields: Vec<&str> =
                    r#as.as_ref().unwrap_or(&by).iter().map(String::as_str).chain(["count"]).collect();
                let reads = by.iter().map(|field| read("by", field)).collect();
                Description { reads, key: Some(by.clone()), ..emitting(&fields) }
            }
            "shell" => {
                let Shell { fields, streams, .. } = parse(options)?;
                let streams = fields.map(|fields| ("default".to_owned(), fields)).into_iter().chain(streams);
                Description {
                    streams: streams.map(|(name, fields)| Stream { name, fields }).collect(),
                    ..Default::default()
                }
            }
            _ => Description::default(),
        })
    }
}
