//! Whole pages, drawn from the API's JSON.

use gale_wire::api::{ClusterSummary, NimbusSummary, SupervisorSummary, TopologyList, TopologyPage};
use serde_json::{from_value, json};

use crate::{asset, cluster_page, error_page, signin_page, topology_page};

/// A topology in which every text that a user or a component can choose is `text`.
fn topology_saying(text: &str) -> TopologyPage {
    let bolt = format!("{text}2");
    let page = json!({
        "id": text, "name": text, "status": "FAILED", "failure": text, "schedulerInfo": text, "guarantee": text,
        "configuration": { text: text }, "notes": [text], "limitedBy": text,
        "checkpoint": { "number": 41, "bytes": 2048, "durationMillis": 4.0 },
        "spouts": [{ "spoutId": text, "type": text, "lastError": text, "emitted": 1_234_567,
            "metrics": [{ "name": text, "kind": "counter", "value": 3 }] }],
        "bolts": [{ "boltId": bolt, "capacity": "0.950", "rates": { "executed": 2500.0 } }],
        "edges": [{ "from": text, "to": bolt, "stream": text, "grouping": "FIELDS", "fields": [text] }],
        "workers": [{ "supervisorId": text, "host": text, "lastExit": text, "componentNumTasks": { text: 2 } }],
        "keptOnNode": [{ "component": text, "node": text, "reason": text }],
        "errors": [{ "component": text, "node": text, "error": text }],
    });
    from_value(page).unwrap()
}

fn pages_saying(text: &str) -> [String; 4] {
    let topology = topology_saying(text);
    let voters = json!({ "nimbuses": [{ "name": text, "host": text, "status": "Leader" }] });
    let nodes = json!({ "supervisors": [{ "id": text, "host": text }] });
    let kept = from_value(json!([{ "name": text, "components": [text] }])).unwrap();
    let top = json!({ "component": text, "fields": [text], "entries": [{ "key": [text, 1], "value": 2 }] });
    let list = TopologyList { topologies: vec![topology.summary.clone()], kept, ..Default::default() };
    [
        cluster_page(&ClusterSummary::default(), &from_value(voters).unwrap(), &from_value(nodes).unwrap(), &list),
        topology_page(&topology, &[from_value(top).unwrap()]),
        signin_page(Some(text)),
        error_page(text, text),
    ]
}

#[test]
fn users_text_adds_no_markup() {
    let markup = |page: &str| page.chars().filter(|c| ['<', '>', '"'].contains(c)).collect::<String>();
    for (odd, plain) in pages_saying("\"></title><b x=\"&").iter().zip(pages_saying("plain")) {
        assert!(odd.contains("&quot;&gt;&lt;/title&gt;&lt;b x=&quot;&amp;"));
        assert_eq!(markup(odd), markup(&plain));
    }
}

#[test]
fn a_link_keeps_an_id_in_one_segment() {
    assert!(pages_saying("a/b?c é")[0].contains(r#"href="/topology/a%2Fb%3Fc%20%C3%A9""#));
}

#[test]
fn pages_need_only_what_the_content_security_policy_allows() {
    for page in pages_saying("plain") {
        assert!(!page.contains("style=") && !page.contains("<style") && !page.contains("//"));
        assert_eq!(page.matches("<script").count(), page.matches(r#".js"></script>"#).count());
        for after in page.split("\"/assets/").skip(1) {
            assert!(asset(after.split('"').next().unwrap()).is_some(), "{after}");
        }
    }
}

#[test]
fn a_topology_page_shows_its_figures_and_marks_a_busy_bolt() {
    let page = topology_page(&topology_saying("lines"), &[]);
    assert!(
        page.contains("Checkpoint 41") && page.contains("2.00 KiB, took 4.00 ms") && page.contains("because lines")
    );
    for expected in ["FAILED", "1,234,567 emitted", "2.50k/s", "component bolt busy", "lines is kept on lines"] {
        assert!(page.contains(expected), "{expected}");
    }
}

#[test]
fn an_empty_cluster_says_what_to_do_and_shows_a_silent_voter() {
    let voters: NimbusSummary = from_value(json!({ "nimbuses": [{ "name": "n3", "status": "Offline" }] })).unwrap();
    let page =
        cluster_page(&ClusterSummary::default(), &voters, &SupervisorSummary::default(), &TopologyList::default());
    for expected in ["gale submit", "no leader", "n3", "offline"] {
        assert!(page.contains(expected), "{expected}");
    }
}
