//! The JSON Schema of a topology file, for editors.

use serde_json::{Map, Value, json};

use super::read::{COMPONENT_KEYS, FILE_KEYS, GROUPINGS};
use crate::{Catalogue, ComponentType, Role};

/// A schema that completes and checks the keys of a topology file, and the options of the types in `catalogue`.
pub fn file_schema(catalogue: &dyn Catalogue) -> Value {
    let types = catalogue.types();
    let grouping = json!({
        "type": "object",
        "properties": { "type": { "enum": GROUPINGS }, "args": { "type": "array" }, "streamId": { "type": "string" } },
        "required": ["type"],
    });
    let stream = json!({
        "type": "object",
        "properties": { "from": { "type": "string" }, "to": { "type": "string" }, "grouping": grouping },
        "required": ["from", "to"],
    });
    let mut schema = record(
        FILE_KEYS,
        json!({
            "name": { "type": "string" },
            "config": { "type": "object" },
            "spouts": { "type": "array", "items": component(Role::Spout, &types) },
            "bolts": { "type": "array", "items": component(Role::Bolt, &types) },
            "streams": { "type": "array", "items": stream },
        }),
    );
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Gale topology".into();
    schema
}

/// An object with only these keys. Those that have no shape may hold anything.
fn record(keys: &[&str], shapes: Value) -> Value {
    let shape = |key: &&str| ((*key).to_owned(), shapes.get(key).cloned().unwrap_or(true.into()));
    json!({ "type": "object", "properties": keys.iter().map(shape).collect::<Map<_, _>>(), "additionalProperties": false })
}

fn component(role: Role, types: &[ComponentType]) -> Value {
    let types = types.iter().filter(|known| known.role == role);
    let names: Vec<_> = types.clone().map(|known| known.name).collect();
    let (count, load) = (json!({ "type": "integer", "minimum": 1 }), json!({ "type": "number", "minimum": 0 }));
    let shapes = json!({
        "id": { "type": "string" }, "type": { "enum": names }, "config": { "type": "object" },
        "parallelism": count, "numTasks": count, "cpuLoad": load, "memoryLoad": load,
    });
    let options_of = |known: &ComponentType| {
        let is_type = json!({ "properties": { "type": { "const": known.name } }, "required": ["type"] });
        json!({ "if": is_type, "then": { "properties": { "options": options(known.schema.clone()) } } })
    };
    let mut schema = record(COMPONENT_KEYS, shapes);
    schema["required"] = json!(["id"]);
    schema["allOf"] = types.map(options_of).collect();
    schema
}

fn options(mut schema: Value) -> Value {
    schema.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| key != "$schema" && key != "title"));
    // A list of names may be written as one name.
    for option in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        if option["type"] == "array" && option["items"]["type"] == "string" {
            option["type"] = json!(["array", "string"]);
        }
    }
    schema
}
