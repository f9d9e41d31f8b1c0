//! `gale query`: reads a running bolt's keyed state.

use clap::Args;
use gale_ui::text;
use gale_wire::api::{StateReply, encode_id};

use super::arguments::Target;
use super::client::Client;
use super::error::Result;
use super::output::{Output, table};

#[derive(Args)]
pub struct QueryArguments {
    /// Show this many of the highest values [default: 10, unless a key is given]
    #[arg(long, value_name = "N", conflicts_with = "key")]
    top: Option<u32>,
    /// The field to rank by, if the values are not numbers
    #[arg(long, value_name = "FIELD", conflicts_with = "key")]
    by: Option<String>,
    /// The state's name, if the bolt has several
    #[arg(long, value_name = "NAME")]
    state: Option<String>,
    #[command(flatten)]
    pub target: Target,
    /// The bolt's id
    #[arg(help_heading = None)]
    bolt: String,
    /// The key to read: one value for each of its fields
    #[arg(allow_negative_numbers = true, help_heading = None)]
    key: Vec<String>,
}

pub fn run(client: &Client, arguments: &QueryArguments, output: Output) -> Result<()> {
    let QueryArguments { top, by, state, target, bolt, key } = arguments;
    let top = top.map(|top| top.to_string());
    let options = [("top", &top), ("by", by), ("state", state)];
    let options = options.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let parameters = key.iter().map(|value| ("key", value)).chain(options);
    let parameters: Vec<String> = parameters.map(|(name, value)| format!("{name}={}", encode_id(value))).collect();
    let path = format!("topology/{}/state/{}?{}", encode_id(&target.name), encode_id(bolt), parameters.join("&"));
    let reply: StateReply = client.get(&path)?;
    output.result(&reply, &entry_table(&reply))
}

/// One line for each entry.
pub fn entry_table(reply: &StateReply) -> String {
    let rows = reply.entries.iter().map(|entry| [text::key(&entry.key).replace('\n', "\\n"), entry.value.to_string()]);
    table([&reply.fields.join(", ").to_uppercase(), &reply.state.to_uppercase()], rows)
}
