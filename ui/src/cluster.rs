//! The cluster's page: its topologies, nodes and resources.

use gale_wire::api::{
    ClusterSummary, KeptState, Nimbus, NimbusStatus, NimbusSummary, Supervisor, SupervisorSummary, TopologyList,
    TopologySummary, encode_id,
};
use maud::{Markup, html};

use crate::parts::Column::{Figures, Words};
use crate::parts::{Refresh, badge, document, staleness, table, tile, usage_cell};
use crate::text;

/// `GET /`.
pub fn cluster_page(
    cluster: &ClusterSummary,
    voters: &NimbusSummary,
    nodes: &SupervisorSummary,
    list: &TopologyList,
) -> String {
    let leader = voters.nimbuses.iter().find(|voter| voter.status == NimbusStatus::Leader);
    let leadership = leader.map_or_else(|| "no leader".into(), |leader| format!("led by {}", leader.name));
    let content = html! {
        div.title { h1 { "Cluster" } span.muted { "version " (cluster.storm_version) } }
        (staleness(&cluster.freshness))
        dl.tiles {
            (tile("Live nodes", &cluster.supervisors.to_string(), &leadership))
            (tile("Topologies", &cluster.topologies.to_string(), &text::several(cluster.tasks_total, "task")))
            (tile("Free slots", &cluster.slots_free.to_string(), &format!("of {}", cluster.slots_total)))
            (tile("Unreserved cores", &cores(cluster.avail_cpu), &format!("of {}", cores(cluster.total_cpu))))
            (tile("Unreserved memory", &memory(cluster.avail_mem), &format!("of {}", memory(cluster.total_mem))))
        }
        section {
            h2 { "Topologies" }
            @if list.topologies.is_empty() { (no_topologies()) } @else { (topology_table(&list.topologies)) }
        }
        section { @if !list.kept.is_empty() { h2 { "Kept state" } (kept_table(&list.kept)) } }
        section { h2 { "Nodes" } (node_table(&voters.nimbuses, &nodes.supervisors)) }
    };
    document("Cluster", Refresh::Live, content)
}

fn no_topologies() -> Markup {
    html! {
        div.card.empty {
            p { strong { "Nothing is running yet." } }
            p.muted { "Submit a topology file or a Rust topology binary, and it will appear here." }
            pre { "gale submit examples/wordcount.yaml" }
        }
    }
}

fn topology_table(topologies: &[TopologySummary]) -> Markup {
    let columns = [
        Words("Name"),
        Words("Status"),
        Words("Guarantee"),
        Figures("Input"),
        Figures("Workers"),
        Figures("Tasks"),
        Figures("Uptime"),
    ];
    let rows = html! {
        @for topology in topologies {
            tr {
                td {
                    a href={ "/topology/" (encode_id(&topology.id)) } { (topology.name) }
                    @if let Some(reason) = text::main_reason(topology) { p.aside { (reason.detail) } }
                }
                td { (badge(topology.status)) }
                td title=[&topology.limited_by] { (topology.guarantee) }
                td.number { (text::rate(topology.rates.emitted)) }
                td.number { (topology.workers_total) }
                td.number { (topology.tasks_total) }
                td.number { (topology.uptime.text) }
            }
        }
    };
    table(&columns, rows)
}

fn kept_table(kept: &[KeptState]) -> Markup {
    let rows = html! {
        @for state in kept {
            tr {
                td.name { (state.name) }
                td.wraps { (state.components.join(", ")) }
                td.number { (text::bytes(state.bytes)) }
                td { (text::moment(state.kept_until)) }
            }
        }
    };
    table(&[Words("Killed topology"), Words("Components"), Figures("Size"), Words("Kept until")], rows)
}

fn node_table(voters: &[Nimbus], live: &[Supervisor]) -> Markup {
    let columns = [
        Words("Name"),
        Words("Role"),
        Words("Host"),
        Words("Slots in use"),
        Words("Cores reserved"),
        Words("Memory reserved"),
        Figures("Uptime"),
    ];
    let without_figures = voters.iter().filter(|voter| live.iter().all(|node| node.id != voter.name));
    let rows = html! {
        @for node in live {
            @let slots = format!("{} of {}", node.slots_used, node.slots_total);
            @let cpu = format!("{} of {}", cores(node.used_cpu), cores(node.total_cpu));
            @let mem = format!("{} of {}", memory(node.used_mem), memory(node.total_mem));
            tr {
                td.name { (node.id) }
                td { (role(voters.iter().find(|voter| voter.name == node.id))) }
                td { (node.host) @for detail in details(node) { p.aside { (detail) } } }
                (usage_cell(node.slots_used.into(), node.slots_total.into(), &slots))
                (usage_cell(node.used_cpu, node.total_cpu, &cpu))
                (usage_cell(node.used_mem, node.total_mem, &mem))
                td.number { (node.uptime.text) }
            }
        }
        @for voter in without_figures {
            tr { td.name { (voter.name) } td { (role(Some(voter))) } td { (voter.host) } td colspan="4" {} }
        }
    };
    table(&columns, rows)
}

/// Its rack, labels and reservation, and those further resources of which some is reserved or that have a name.
fn details(node: &Supervisor) -> Vec<String> {
    let labels = node.labels.iter().map(|(label, value)| format!("{label}={value}"));
    let tags: Vec<String> = node.rack.iter().map(|rack| format!("rack {rack}")).chain(labels).collect();
    let mut details = vec![tags.join(", ")];
    if !node.reserved_for.is_empty() {
        details.push(format!("only for {}", Vec::from_iter(node.reserved_for.iter().cloned()).join(", ")));
    }
    for (name, total) in &node.total_resources {
        let is_usual = ["disk", "disk.slots", "network"].contains(&name.as_str());
        let used = node.used_resources.get(name).copied().or((!is_usual).then_some(0.0));
        details
            .extend(used.map(|used| format!("{name} {} of {}", text::amount(name, used), text::amount(name, *total))));
    }
    details.retain(|detail| !detail.is_empty());
    details
}

fn role(voter: Option<&Nimbus>) -> Markup {
    let (tone, role) = match voter.map(|voter| voter.status) {
        Some(NimbusStatus::Leader) => ("done", "leader"),
        Some(NimbusStatus::NotALeader) => ("quiet", "follower"),
        Some(NimbusStatus::Offline) => ("failure", "offline"),
        None => ("quiet", "supervisor"),
    };
    html! { span.badge.(tone) { (role) } }
}

fn cores(cpu: f64) -> String {
    (cpu.round() / 100.0).to_string()
}

fn memory(mebibytes: f64) -> String {
    if mebibytes < 1024.0 { format!("{mebibytes:.0} MiB") } else { format!("{:.1} GiB", mebibytes / 1024.0) }
}
