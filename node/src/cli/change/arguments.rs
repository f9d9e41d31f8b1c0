//! What the user may type to change a running topology, in Storm's forms and in JStorm's.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use gale_topology::{Config, parse_config};
use gale_wire::api::RebalanceOptions;

use crate::cli::arguments::{Reading, Settings, Target};
use crate::cli::error::{Error, Result};
use crate::cli::source::read_settings;

#[derive(Subcommand)]
pub enum ChangeCommand {
    /// Give a running topology other numbers of workers, executors or tasks, or spread it anew
    Rebalance(Rebalance),
    /// Give a running topology new code, a new graph or new settings
    Update(Update),
    /// Return a topology to its previous version
    Rollback {
        #[command(flatten)]
        target: Target,
        /// The version to return to, as `gale history` numbers them
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
        #[command(flatten)]
        manner: Manner,
    },
    /// Replace a topology's workers with new ones, which take over their state
    Restart {
        #[command(flatten)]
        target: Target,
        /// Settings to change as well
        #[arg(value_name = "CONF.yaml")]
        conf: Option<PathBuf>,
        #[command(flatten)]
        manner: Manner,
    },
    /// List a topology's versions
    History(Target),
}

/// How a change is carried out.
#[derive(Args)]
pub struct Manner {
    /// The longest time to let the old workers drain [default: its message time-out]
    #[arg(short, long, alias = "wait-time", value_name = "SECS")]
    pub wait: Option<u64>,
    /// Give up the state of these components
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    pub drop_state: Vec<String>,
    /// Return once the change is recorded, without waiting for its outcome
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    pub target: Target,
    /// A topology file or a Rust topology binary. Without it only settings change, and nothing restarts
    pub file: Option<PathBuf>,
    /// Settings to change, over any in FILE
    #[arg(long, value_name = "CONF.yaml")]
    pub conf: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub manner: Manner,
    /// Arguments for a Rust topology binary
    #[arg(last = true, requires = "file")]
    pub arguments: Vec<String>,
}

#[derive(Args)]
pub struct Rebalance {
    /// Worker processes
    #[arg(short = 'n', long, alias = "num-workers", value_name = "WORKERS")]
    workers: Option<u32>,
    /// A component's threads. It gets more tasks if it has too few
    #[arg(short, long, alias = "executors", value_name = "COMPONENT=N", value_parser = count_for)]
    executor: Vec<(String, u32)>,
    /// A component's tasks
    #[arg(long, value_name = "COMPONENT=N", value_parser = count_for)]
    tasks: Vec<(String, u32)>,
    /// Place it as if it were new
    #[arg(short, long, alias = "resources")]
    reassign: bool,
    /// Settings to change, as JSON
    #[arg(short, long, value_name = "JSON", value_parser = parse_config)]
    topology_conf: Option<Config>,
    /// Only show where it would be placed
    #[arg(long)]
    pub plan: bool,
    #[command(flatten)]
    pub manner: Manner,
    #[command(flatten)]
    pub target: Target,
    /// A file of settings; JStorm's wait in seconds; or, after -r, Storm's JSON of resources by component
    #[arg(value_name = "CONF.yaml", help_heading = None)]
    more: Vec<String>,
}

impl Rebalance {
    /// What to change, and how long to wait.
    pub fn options(&self) -> Result<(RebalanceOptions, Option<u64>)> {
        let (executors, tasks) = (self.executor.iter().cloned().collect(), self.tasks.iter().cloned().collect());
        let mut options = RebalanceOptions {
            num_workers: self.workers,
            executors,
            tasks,
            reassign: self.reassign,
            ..Default::default()
        };
        let mut wait = self.manner.wait;
        for word in &self.more {
            if let Ok(seconds) = word.parse() {
                wait = wait.or(Some(seconds));
            } else if word.trim_start().starts_with('{') {
                let advice = r#"write resources as {"COMPONENT": {"cpu.pcore.percent": 50, "onheap.memory.mb": 256}}"#;
                options.resources =
                    serde_json::from_str(word).map_err(|error| Error::Usage(format!("{advice}: {error}")))?;
            } else {
                options.conf.extend(read_conf(Some(word.into()))?);
            }
        }
        options.conf.extend(self.topology_conf.clone().unwrap_or_default());
        Ok((options, wait))
    }
}

/// The settings in a file, if one is named.
pub fn read_conf(config: Option<PathBuf>) -> Result<Config> {
    Ok(read_settings(&Settings { config, overrides: Vec::new() })?.0)
}

fn count_for(text: &str) -> std::result::Result<(String, u32), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(id, count)| Some((id.trim().to_owned(), count.trim().parse().ok()?)));
    parsed.ok_or("write a component's id and a number, such as count=4")
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;
    use crate::cli::arguments::{Arguments, Command};

    fn options(line: &str) -> (RebalanceOptions, Option<u64>) {
        match Arguments::try_parse_from(line.split(' ')).unwrap().command {
            Command::Change(ChangeCommand::Rebalance(rebalance)) => rebalance.options().unwrap(),
            _ => panic!("not a rebalance"),
        }
    }

    #[test]
    fn a_rebalance_is_read_in_storms_form_and_in_jstorms() {
        let (storm, wait) = options(r#"gale rebalance job -w 3 -n 2 -e a=4 -e b=1 -r {"a":{"gpu":1}} -t {"k":true}"#);
        let expected = json!({
            "numWorkers": 2, "executors": { "a": 4, "b": 1 }, "tasks": {}, "resources": { "a": { "gpu": 1.0 } },
            "conf": { "k": true }, "reassign": true,
        });
        assert_eq!((json!(storm), wait), (expected, Some(3)));

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "topology.bolt.parallelism: { count: 6 }").unwrap();
        let (jstorm, wait) = options(&format!("gale rebalance -r job 7 {}", file.path().display()));
        let expected = json!({ "topology.bolt.parallelism": { "count": 6 } });
        assert_eq!((json!(jstorm.conf), jstorm.reassign, wait), (expected, true, Some(7)));
    }
}
