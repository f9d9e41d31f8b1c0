//! `gale cluster`: looks at the nodes, and changes their parts.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use gale_ui::text::several;
use gale_wire::api::{ClusterStatus, NodeReply, NodeStatus, encode_id};

use super::arguments::Address;
use super::backup;
use super::client::Client;
use super::error::Result;
use super::output::{Output, table};

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// List the nodes with their roles and states
    Status(Address),
    /// Move a node's workers and the lead elsewhere, and give it no more
    Drain(Named),
    /// Let a drained node take workers again
    Undrain(Named),
    /// Take a node out of the cluster for good, draining it first if it is up
    Remove(Named),
    /// Give a supervisor a vote
    Promote(Named),
    /// Make a voter a supervisor
    Demote(Named),
    /// Hand the lead to another voter
    Transfer {
        /// Its name or peer address [default: any that is fit to lead]
        node: Option<String>,
        #[command(flatten)]
        address: Address,
    },
    /// Write every topology, with its files and last checkpoint, to one file
    Backup {
        /// Where to write it [default: gale-TIME.backup]
        file: Option<PathBuf>,
        /// Without a majority, take what one node last knew
        #[arg(long)]
        stale: bool,
        #[command(flatten)]
        address: Address,
    },
    /// Start a backup's topologies in a cluster that has none
    Restore {
        /// A file that `gale cluster backup` wrote
        file: PathBuf,
        #[command(flatten)]
        address: Address,
    },
}

/// A node in a cluster.
#[derive(Args)]
pub struct Named {
    /// The node's name or peer address
    node: String,
    #[command(flatten)]
    address: Address,
}

pub fn run(command: ClusterCommand, connect: impl Fn(&Address) -> Result<Client>, output: Output) -> Result<()> {
    let operate = |Named { node, address }, operation: &str, outcome: &str| {
        let reply: NodeReply =
            connect(&address)?.carry_out(&format!("cluster/node/{}/{operation}", encode_id(&node)))?;
        output.result(&reply, &format!("{} {outcome}", reply.node))
    };
    match command {
        ClusterCommand::Status(address) => {
            let status: ClusterStatus = connect(&address)?.get("cluster/status")?;
            output.result(&status, &status_text(&status))
        }
        ClusterCommand::Drain(named) => operate(named, "drain", "has no workers, and takes none until it is undrained"),
        ClusterCommand::Undrain(named) => operate(named, "undrain", "takes workers again"),
        ClusterCommand::Remove(named) => operate(named, "remove", "is removed"),
        ClusterCommand::Promote(named) => operate(named, "promote", "is a voter"),
        ClusterCommand::Demote(named) => operate(named, "demote", "is a supervisor"),
        ClusterCommand::Transfer { node: Some(node), address } => operate(Named { node, address }, "transfer", "leads"),
        ClusterCommand::Transfer { node: None, address } => {
            let reply: NodeReply = connect(&address)?.carry_out("cluster/transfer")?;
            output.result(&reply, &format!("{} leads", reply.node))
        }
        ClusterCommand::Backup { file, stale, address } => backup::take(&connect(&address)?, file, stale, output),
        ClusterCommand::Restore { file, address } => backup::restore(&connect(&address)?, &file, output),
    }
}

fn status_text(status: &ClusterStatus) -> String {
    let voters = several(status.nodes.iter().filter(|node| node.voter).count() as u32, "voter");
    let mut text = match (&status.leader, status.spare_voters) {
        (None, _) => format!("There is no leader among {voters}, so nothing can be changed.\n"),
        (Some(leader), 0) => format!("{leader} leads {voters}. The quorum cannot spare any that is up.\n"),
        (Some(leader), spare) => format!("{leader} leads {voters}. The quorum can spare {spare}.\n"),
    };
    let row = |node: &NodeStatus| {
        let role = match node.voter {
            _ if status.leader.as_ref() == Some(&node.name) => "leader",
            true => "voter",
            false => "supervisor",
        };
        let state = format!("{:?}{}", node.state, if node.drained { ", drained" } else { "" }).to_lowercase();
        let (workers, format) = (node.workers.to_string(), node.log_format.to_string());
        [node.name.clone(), role.into(), state, workers, node.peer.clone(), node.version.clone(), format]
    };
    let headings = ["NAME", "ROLE", "STATE", "WORKERS", "PEER", "VERSION", "LOG FORMAT"];
    text += &format!("\n{}", table(headings, status.nodes.iter().map(row)));
    for node in &status.nodes {
        text.extend(node.obstacles.iter().map(|obstacle| format!("\nStill on {}: {obstacle}", node.name)));
    }
    if status.nodes.iter().any(|node| node.log_format > status.log_format) {
        text += &format!("\nThe log keeps format {} until every node offers a newer one.", status.log_format);
    }
    text
}
