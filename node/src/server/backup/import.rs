//! Puts an uploaded backup into this cluster: its blobs on a majority first, and then its state.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gale_raft::state::{Command, Outcome, Site, TopologyRecord};
use gale_wire::api::RestoreReply;
use gale_wire::secret::random;
use tokio::time::timeout;

use super::{BackupError, verify};
use crate::server::blobs::{Claim, Received};
use crate::server::savepoint::{self, Flaw};
use crate::server::{Node, blocking, submit, wall_millis};

/// A cluster that has only just been founded has yet to move to its nodes' log format.
const FORMAT_PATIENCE: Duration = Duration::from_secs(2);

/// Returns once all of it is on a majority of the voters.
pub async fn restore(node: &Arc<Node>, file: Received) -> Result<RestoreReply, BackupError> {
    let path = file.path().to_owned();
    let (mut backup, offset) = match blocking(move || Ok(verify(&path))).await? {
        Ok(verified) => verified,
        Err(Flaw::Io(error)) => return Err(error.into()),
        Err(flaw) => return Err(BackupError::Flawed(flaw)),
    };
    let request = hex::encode(random::<16>().map_err(io::Error::other)?);
    savepoint::import(node, file.path(), offset, backup.pieces(), &Claim::Submission(request.clone())).await?;
    for record in backup.state.topologies.values_mut() {
        find_sites(node, Arc::make_mut(record), &request).await;
    }
    let commands = backup.state.into_restore(&request, wall_millis());
    let format = commands.iter().map(Command::log_format).max();
    let _ = timeout(FORMAT_PATIENCE, node.replica.state().wait_for(|state| Some(state.log_format()) >= format)).await;
    for command in commands {
        if let Outcome::Refused(refusal) = node.replica.write(command).await? {
            return Err(refusal.into());
        }
    }
    let state = node.state();
    let topologies = state.topologies.values().map(|record| record.topology().name.clone()).collect();
    let secret = node.keys.secret();
    let closed =
        state.security.secrets().filter(|(topology, name, it)| it.sealed.open(&secret, topology, name).is_none());
    let unreadable = closed.map(|(topology, name, _)| format!("{topology} {name}")).collect();
    Ok(RestoreReply { topologies, kept: state.kept.keys().cloned().collect(), unreadable })
}

/// The nodes may be others now. A component stays with a node that has its name still, and one whose paths no node
/// has waits for a node with the old name.
async fn find_sites(node: &Arc<Node>, record: &mut TopologyRecord, request: &str) {
    let state = node.state();
    let is_here = |site: &Site| site.nodes.iter().all(|name| state.members.contains_key(name));
    if !record.submission.sites.values().all(is_here)
        && let Ok(found) = submit::sites(node, record.topology(), request).await
    {
        let sites = &mut Arc::make_mut(&mut record.submission).sites;
        for (component, site) in found {
            if !sites.get(&component).is_some_and(is_here) {
                sites.insert(component, site);
            }
        }
    }
}
