//! The cluster's members, with their roles and states.

use gale_raft::Peer;
use gale_wire::api::{ClusterStatus, NodeState, NodeStatus};

use super::Sources;

pub(super) fn status(sources: &Sources<'_>) -> ClusterStatus {
    let members = sources.raft.members.iter().filter(|peer| !sources.state.is_removed(peer.id));
    let mut nodes: Vec<NodeStatus> = members.map(|peer| node(sources, peer)).collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    let voters = || nodes.iter().filter(|node| node.voter);
    let up = voters().filter(|node| node.state == NodeState::Up).count();
    ClusterStatus {
        freshness: sources.freshness.clone(),
        leader: nodes.iter().find(|node| sources.is_leader && node.id == sources.raft.id).map(|it| it.name.clone()),
        term: sources.raft.term,
        spare_voters: up.saturating_sub(voters().count() / 2 + 1) as u32,
        log_format: sources.state.log_format(),
        nodes,
    }
}

fn node(sources: &Sources<'_>, peer: &Peer) -> NodeStatus {
    let member = sources.state.member(peer.id);
    let name = member.map_or(&peer.address, |member| &member.name);
    let marks = sources.state.marks(name);
    let presence = sources.nimbus.live_nodes(sources.now).find(|(live, _)| live == name).map(|(_, presence)| presence);
    let mut status = NodeStatus {
        name: name.clone(),
        id: peer.id,
        peer: peer.address.clone(),
        http_port: member.map_or(0, |member| member.http_port),
        voter: peer.voter,
        state: match presence {
            _ if marks.stopped && peer.id != sources.raft.id => NodeState::Stopped,
            Some(_) => NodeState::Up,
            None if sources.is_leader => NodeState::Down,
            None => NodeState::Unknown,
        },
        drained: marks.drained,
        version: presence.map(|presence| presence.version.clone()).unwrap_or_default(),
        log_format: marks.log_format,
        ..Default::default()
    };
    for record in sources.state.topologies.values().filter(|record| record.status.wants_workers()) {
        let here = record.workers().filter(|(_, node, _)| node == name).count() as u32;
        status.workers += here;
        let reason = sources.nimbus.unplaced(&record.id).filter(|_| here > 0 && marks.drained);
        status.obstacles.extend(reason.map(|reason| format!("{}: {reason}", record.topology().name)));
    }
    status
}
