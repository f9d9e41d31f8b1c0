//! The summaries of the cluster, its nodes and its topologies.

use gale_raft::Peer;
use gale_raft::state::Kept;
use gale_topology::scheduling::{CPU, MEMORY};
use gale_wire::api::{self, ClusterSummary, NimbusStatus, NimbusSummary, SupervisorSummary, TopologyList, Uptime};
use serde::{Deserialize, Serialize};

use super::reserved::Reserved;
use super::{Sources, Subject};
use crate::server::VERSION;
use crate::server::nimbus::Presence;

/// All four summaries, as of one moment.
#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub cluster: ClusterSummary,
    pub nimbuses: NimbusSummary,
    pub supervisors: SupervisorSummary,
    pub topologies: TopologyList,
}

pub(super) fn overview(sources: &Sources<'_>) -> Overview {
    let mut reserved = Reserved::by_node(sources.state);
    let supervisor = |(name, presence)| supervisor(sources, name, presence, reserved.remove(name).unwrap_or_default());
    let supervisors: Vec<_> = sources.nimbus.live_nodes(sources.now).map(supervisor).collect();
    let mut nimbuses: Vec<_> =
        sources.raft.members.iter().filter(|peer| peer.voter).map(|peer| nimbus(sources, peer, &supervisors)).collect();
    nimbuses.sort_by(|a, b| a.name.cmp(&b.name));
    let mut topologies: Vec<_> =
        sources.state.topologies.values().map(|record| Subject::new(sources, record).summary()).collect();
    topologies.sort_by(|a, b| a.name.cmp(&b.name));

    let freshness = || sources.freshness.clone();
    let mut cluster = ClusterSummary {
        freshness: freshness(),
        storm_version: VERSION.to_owned(),
        supervisors: supervisors.len() as u32,
        topologies: topologies.len() as u32,
        executors_total: topologies.iter().map(|topology| topology.executors_total).sum(),
        tasks_total: topologies.iter().map(|topology| topology.tasks_total).sum(),
        ..Default::default()
    };
    for supervisor in &supervisors {
        cluster.slots_total += supervisor.slots_total;
        cluster.slots_used += supervisor.slots_used;
        cluster.slots_free += supervisor.slots_total.saturating_sub(supervisor.slots_used);
        cluster.total_mem += supervisor.total_mem;
        cluster.total_cpu += supervisor.total_cpu;
        cluster.avail_mem += (supervisor.total_mem - supervisor.used_mem).max(0.0);
        cluster.avail_cpu += (supervisor.total_cpu - supervisor.used_cpu).max(0.0);
    }
    Overview {
        cluster,
        nimbuses: NimbusSummary { freshness: freshness(), nimbuses },
        supervisors: SupervisorSummary { freshness: freshness(), supervisors },
        topologies: TopologyList {
            freshness: freshness(),
            topologies,
            kept: sources.state.kept.iter().map(|(name, it)| kept(name, it)).collect(),
        },
    }
}

fn kept(name: &str, kept: &Kept) -> api::KeptState {
    api::KeptState {
        name: name.to_owned(),
        id: kept.id.clone(),
        components: kept.checkpoint.facts.stateful.iter().cloned().collect(),
        bytes: kept.checkpoint.bytes(),
        kept_until: kept.until_millis / 1000,
    }
}

fn supervisor(sources: &Sources<'_>, name: &str, presence: &Presence, used: Reserved) -> api::Supervisor {
    let offer = &presence.capacity.offer;
    api::Supervisor {
        id: name.to_owned(),
        host: sources.host(name),
        uptime: Uptime::from_seconds(presence.uptime.as_secs()),
        slots_total: presence.capacity.slots,
        slots_used: used.slots,
        total_mem: presence.capacity.memory,
        total_cpu: presence.capacity.cpu,
        used_mem: used.of(MEMORY),
        used_cpu: used.of(CPU),
        total_resources: offer.resources.clone(),
        used_resources: used.resources,
        rack: offer.rack.clone(),
        labels: offer.labels.clone(),
        reserved_for: offer.reserved_for.clone(),
        version: presence.version.clone(),
    }
}

/// A voter that has never registered is known only by its peer address.
fn nimbus(sources: &Sources<'_>, voter: &Peer, supervisors: &[api::Supervisor]) -> api::Nimbus {
    let member = sources.state.members.values().find(|member| member.peer == voter.address);
    let name = member.map_or(&voter.address, |member| &member.name);
    let live = supervisors.iter().find(|supervisor| supervisor.id == *name);
    let uptime = live.map(|live| live.uptime.clone()).unwrap_or_default();
    let status = match live {
        _ if sources.is_leader && voter.id == sources.raft.id => NimbusStatus::Leader,
        Some(_) => NimbusStatus::NotALeader,
        None => NimbusStatus::Offline,
    };
    api::Nimbus {
        name: name.clone(),
        host: sources.host(name),
        port: member.map_or(0, |member| member.http_port),
        status,
        version: live.map(|live| live.version.clone()).unwrap_or_default(),
        nimbus_up_time: uptime.text,
        nimbus_up_time_seconds: uptime.seconds,
    }
}

impl Sources<'_> {
    pub(super) fn host(&self, node: &str) -> String {
        self.state.members.get(node).map(|member| member.host.clone()).unwrap_or_default()
    }
}
