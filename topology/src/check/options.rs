//! Checks a built-in component's type and options, and asks the catalogue what it does.

use serde_json::Value;

use crate::keys::text_of;
use crate::problems::{Findings, one_line, quoted};
use crate::{Catalogue, ComponentType, Description, DraftComponent, Kind, Options};

/// A catalogue with its list of types at hand.
pub(crate) struct Describer<'a> {
    catalogue: &'a dyn Catalogue,
    types: Vec<ComponentType>,
}

impl<'a> Describer<'a> {
    pub fn new(catalogue: &'a dyn Catalogue) -> Self {
        Self { catalogue, types: catalogue.types() }
    }

    /// What a component reads and emits, or `None` if its type or options are refused.
    pub fn describe(&self, component: &DraftComponent, findings: &mut Findings) -> Option<Description> {
        let (type_name, options) = match &component.kind {
            Kind::Code(description) => return Some(description.clone()),
            Kind::BuiltIn { type_name, options } => (type_name, options),
        };
        let schema = &self.find_type(component, type_name, findings)?.schema;
        if !fits_schema(component, options, schema, findings) {
            return None;
        }
        let refuse = |error: crate::OptionError| {
            let (title, cause) = (component.title(), one_line(error.cause.chars()));
            let source = component.source.at("options");
            match &error.option {
                Some(name) => findings.refuse(source.at(name), format!("{title}, option {}: {cause}", quoted(name))),
                None => findings.refuse(source, format!("{title}: {cause}")),
            }
        };
        self.catalogue.describe(component.role, type_name, options).map_err(refuse).ok()
    }

    fn find_type(&self, component: &DraftComponent, name: &str, findings: &mut Findings) -> Option<&ComponentType> {
        let (role, source) = (component.role, component.source.at("type"));
        let of_role = self.types.iter().filter(|known| known.role == role);
        let found = of_role.clone().find(|known| known.name == name);
        if found.is_none() {
            match self.types.iter().find(|known| known.name == name) {
                Some(ComponentType { role: other, .. }) => {
                    findings.refuse(source, format!("`{name}` is a type of {other}; move it under `{other}s`"));
                }
                None => {
                    findings.unknown(source, &format!("unknown {role} type"), name, of_role.map(|known| known.name))
                }
            }
        }
        found
    }
}

/// Checks the options' names and the words of choices. Other values are the catalogue's to judge.
fn fits_schema(component: &DraftComponent, options: &Options, schema: &Value, findings: &mut Findings) -> bool {
    let (title, source) = (component.title(), component.source.at("options"));
    let properties = &schema["properties"];
    let names = || properties.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let (mut names_known, mut sound) = (true, true);
    for (name, value) in options {
        let Some(property) = properties.get(name) else {
            findings.unknown(source.at(name), &format!("{title} has no option"), name, names());
            names_known = false;
            continue;
        };
        if let Some(words) = words_of(property).filter(|_| !value.is_null())
            && !value.as_str().is_some_and(|word| words.contains(&word))
        {
            findings.unknown(source.at(name), &format!("{title}: `{name}` cannot be"), &text_of(value), words);
            sound = false;
        }
    }
    // A misspelt option is one mistake, not also a missing one.
    if !names_known {
        return false;
    }
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if options.get(name).is_none_or(Value::is_null) {
            findings.refuse(source, format!("{title} needs the option `{name}`"));
            sound = false;
        }
    }
    sound
}

/// The words that a schema allows, if it allows nothing else but null.
fn words_of(schema: &Value) -> Option<Vec<&str>> {
    if let Some(word) = schema.get("const") {
        Some(vec![word.as_str()?])
    } else if let Some(words) = schema["enum"].as_array() {
        words.iter().filter(|word| !word.is_null()).map(Value::as_str).collect()
    } else {
        let branches = schema["oneOf"].as_array().or(schema["anyOf"].as_array())?;
        let not_null = branches.iter().filter(|b| b["type"] != "null" && b.get("const") != Some(&Value::Null));
        Some(not_null.map(words_of).collect::<Option<Vec<_>>>()?.concat())
    }
}
