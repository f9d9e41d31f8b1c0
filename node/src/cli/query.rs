//! `gale query`: reads a running bolt's keyed state.

use clap::Args;
use gale_dataplane::Local;
use gale_topology::Topology;
use gale_ui::text;
use gale_wire::api::{StateEntry, StateReply, encode_id};
use gale_wire::request::{Query, Select};

use super::arguments::Target;
use super::client::Client;
use super::error::Result;
use super::output::{Output, table, tell};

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

/// Shows the top keys of each `count` bolt that nothing reads, which would otherwise have nothing to show.
pub fn tell_unread_counts(local: &Local, topology: &Topology) {
    let counters = topology.components.iter().filter(|bolt| bolt.type_name.as_deref() == Some("count"));
    for bolt in counters.filter(|bolt| topology.edges.iter().all(|edge| edge.from != bolt.id)) {
        let query = Query { component: bolt.id.clone(), state: None, select: Select::Top { count: 5, by: None } };
        if let Ok(top) = local.query(&query) {
            let entries = top.entries.iter().map(|entry| format!("{} {}", key_on_one_line(entry), entry.value));
            tell(&format!("Top keys of {}: {}", bolt.id, Vec::from_iter(entries).join(", ")));
        }
    }
}

fn key_on_one_line(entry: &StateEntry) -> String {
    text::key(&entry.key).replace('\n', "\\n")
}

fn entry_table(reply: &StateReply) -> String {
    let rows = reply.entries.iter().map(|entry| [key_on_one_line(entry), entry.value.to_string()]);
    table([&reply.fields.join(", ").to_uppercase(), &reply.state.to_uppercase()], rows)
}
