//! Lets a node that was absent at a submit run the components whose paths turn out to be the same there.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use gale_raft::state::{RosterCommand, Site, TopologyRecord};
use gale_wire::secret::random;

use super::{Node, submit};

const INTERVAL: Duration = Duration::from_millis(500);

/// The pause after a look that the earlier nodes took no part in.
const PAUSE_IN_DOUBT: Duration = Duration::from_secs(10);

/// Runs for as long as the node does.
pub async fn extend(node: Arc<Node>) {
    // Comparing files is costly, so a submission whose paths differ here is looked at once.
    let mut differing = HashSet::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let state = node.state();
        differing.retain(|request: &String| state.topologies.values().any(|it| it.submission.request == *request));
        let mut is_in_doubt = false;
        for record in state.topologies.values().filter(|record| record.status.wants_workers() && !record.is_changing())
        {
            let is_due = node.outbox.is_heard() && !differing.contains(&record.submission.request);
            if is_due && record.submission.sites.values().any(|site| lacks(site, &node)) {
                match look(&node, record).await {
                    Some(true) => {}
                    Some(false) => drop(differing.insert(record.submission.request.clone())),
                    None => is_in_doubt = true,
                }
            }
        }
        if is_in_doubt {
            tokio::time::sleep(PAUSE_IN_DOUBT).await;
        }
    }
}

fn lacks(site: &Site, node: &Node) -> bool {
    site.reason.is_none() && !site.nodes.contains(&node.member.name)
}

/// Says whether this node now has every such site, or `None` if that could not be found out.
async fn look(node: &Arc<Node>, record: &TopologyRecord) -> Option<bool> {
    let request = hex::encode(random::<16>().ok()?);
    let Ok(found) = submit::sites(node, record.topology(), &request).await else { return Some(false) };
    let mut has_all = true;
    for (component, known) in record.submission.sites.iter().filter(|(_, site)| lacks(site, node)) {
        match found.get(component).filter(|site| site.reason.is_none() && !lacks(site, node)) {
            None => has_all = false,
            Some(site) if site.nodes.is_disjoint(&known.nodes) => return None,
            Some(site) => {
                let (topology, component, nodes) = (record.id.clone(), component.clone(), site.nodes.clone());
                let request = record.submission.request.clone();
                node.replica.write(RosterCommand::Extend { topology, request, component, nodes }.into()).await.ok()?;
            }
        }
    }
    Some(has_all)
}
