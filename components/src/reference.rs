//! The built-in components and their options, as a list and as a page, read from the options' own schemas.

use std::fmt::Write;

use gale_topology::{Catalogue, Role};
use serde::Serialize;
use serde_json::Value;

/// One built-in component.
#[derive(Debug, Serialize)]
pub struct Listed {
    /// What follows `type:`.
    #[serde(rename = "type")]
    pub name: &'static str,
    /// Spout or bolt.
    pub role: Role,
    /// What it does.
    pub description: String,
    /// Those that it needs come first.
    pub options: Vec<ListedOption>,
}

/// One option of a built-in component.
#[derive(Debug, Serialize)]
pub struct ListedOption {
    /// Its key.
    pub name: String,
    /// What it may hold, in words.
    pub takes: String,
    /// Whether it must be given.
    pub required: bool,
    /// What it is if it is left out, unless its description says.
    pub default: Option<Value>,
    /// What it does.
    pub description: String,
}

/// Every type in the catalogue: spouts and then bolts, each by name.
pub fn list(catalogue: &dyn Catalogue) -> Vec<Listed> {
    let mut types = catalogue.types();
    types.sort_by_key(|known| (known.role == Role::Bolt, known.name));
    let listed = types.into_iter().map(|known| {
        let properties = known.schema["properties"].as_object().into_iter().flatten();
        let mut options: Vec<_> = properties.map(|(name, option)| list_option(name, option, &known.schema)).collect();
        options.sort_by_key(|option| !option.required);
        Listed { name: known.name, role: known.role, description: description(&known.schema), options }
    });
    listed.collect()
}

fn list_option(name: &str, option: &Value, component: &Value) -> ListedOption {
    let is_empty = |value: &Value| ["null", "[]", "{}", "\"\""].contains(&value.to_string().as_str());
    ListedOption {
        name: name.to_owned(),
        takes: takes(option),
        required: items(&component["required"]).any(|required| required == name),
        default: option.get("default").filter(|value| !is_empty(value)).cloned(),
        description: description(option),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice).iter().filter(|item| !item.is_null())
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn takes(schema: &Value) -> String {
    let words = items(&schema["const"]).chain(items(&schema["enum"])).map(|word| format!("`{}`", plain(word)));
    let branches = items(&schema["oneOf"]).chain(items(&schema["anyOf"])).map(takes);
    let mut choices: Vec<_> = words.chain(branches).collect();
    if schema["format"] == "expression" {
        choices.push("expression".to_owned());
    } else if choices.is_empty() {
        choices.extend(items(&schema["type"]).filter_map(Value::as_str).map(|kind| takes_kind(kind, schema)));
    }
    choices.retain(|choice| !choice.is_empty());
    choices.join(", ")
}

fn takes_kind(kind: &str, schema: &Value) -> String {
    let holding = |container: &str, contents: String| match contents.as_str() {
        "" => container.to_owned(),
        _ => format!("{container} of {contents}"),
    };
    match (kind, schema["properties"].as_object()) {
        ("null", _) => String::new(),
        ("string", _) => "text".to_owned(),
        ("array", _) => holding("list", takes(&schema["items"])),
        ("object", Some(keys)) => {
            format!("map with {}", keys.keys().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", "))
        }
        ("object", None) => holding("map", takes(&schema["additionalProperties"])),
        (other, _) => other.to_owned(),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl ListedOption {
    /// `required`, the default, or nothing.
    pub fn if_left_out(&self) -> String {
        match &self.default {
            _ if self.required => "required".to_owned(),
            Some(default) => format!("`{}`", plain(default)),
            None => String::new(),
        }
    }
}

/// The reference page, in Markdown.
pub fn page(components: &[Listed]) -> String {
    let mut page = String::from(
        "# Component reference\n\n\
         Every built-in `type` with its options. [Built-in components](components.md) explains how they behave.\n\
         `gale components --markdown` writes this page.\n",
    );
    for Listed { name, role, description, options } in components {
        // Writing to a string cannot fail.
        _ = write!(page, "\n## `{name}` {role}\n\n{description}\n");
        if !options.is_empty() {
            page += "\n| Option | Takes | Default | Meaning |\n|---|---|---|---|\n";
        }
        for option in options {
            let cells = [&format!("`{}`", option.name), &option.takes, &option.if_left_out(), &option.description];
            _ = writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page
}
