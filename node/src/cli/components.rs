//! `gale components`: the built-in spouts and bolts of this binary.

use std::collections::BTreeSet;

use clap::Args;
use gale_components::reference::{self, Listed};
use gale_connectors::BUILT_INS;
use serde_json::json;

use super::error::{Error, Result};
use super::output::Output;

#[derive(Args)]
pub struct ComponentsArguments {
    /// Show only this type
    #[arg(value_name = "TYPE", conflicts_with = "schema")]
    name: Option<String>,
    /// Print the JSON Schema of a topology file, for an editor
    #[arg(long, conflicts_with = "markdown")]
    schema: bool,
    /// Print the list as Markdown
    #[arg(long)]
    markdown: bool,
}

pub fn run(arguments: &ComponentsArguments, output: Output) -> Result<()> {
    if arguments.schema {
        return Output { json: true }.result(&gale_topology::file_schema(&BUILT_INS), "");
    }
    let mut components = reference::list(&BUILT_INS);
    if let Some(name) = &arguments.name {
        if components.iter().all(|component| component.name != name) {
            let names: BTreeSet<_> = components.iter().map(|component| component.name).collect();
            return Err(Error::Usage(gale_topology::unknown("unknown type", name, names)));
        }
        components.retain(|component| component.name == name);
    }
    let text = if arguments.markdown { reference::page(&components) } else { components.iter().map(text).collect() };
    output.result(&json!({ "components": components }), &text)
}

fn text(Listed { name, role, description, options }: &Listed) -> String {
    let width = options.iter().map(|option| option.name.len()).max().unwrap_or(0);
    let options = options.iter().map(|option| {
        let default = match option.if_left_out() {
            none if none.is_empty() => none,
            _ if option.required => "; required".to_owned(),
            default => format!("; default {default}"),
        };
        format!("  {:width$}  {} [{}{default}]\n", option.name, option.description, option.takes)
    });
    format!("{name} ({role}): {description}\n{}\n", options.collect::<String>())
}
