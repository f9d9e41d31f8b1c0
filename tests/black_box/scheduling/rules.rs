//! Labels, named resources and JStorm's options on real nodes, and what `plan` says of them.

use gale_tests::{Cluster, Port, Topology, items};
use serde_json::json;

use super::{nodes, wait_for_reason};
use crate::sandbox;

const WEST: &str = r#"--role supervisor -c supervisor.rack=r2 -c supervisor.labels={"zone":"<west>"} -c supervisor.resources.map={"gpu":1}"#;

#[test]
fn rules_hold_on_real_nodes_and_a_plan_tells_the_same_beforehand() {
    let mut cluster = Cluster::start_with(sandbox(), 1, r#"-c supervisor.labels={"zone":"east"}"#);
    let wants = json!({ "topology.scheduler.node.labels": { "zone": "<west>" }, "topology.component.resources.map": { "gpu": 1 } });
    let job =
        |name| Topology::endless(name).workers(2).set("split", "config", wants.clone()).set("split", "diskLoad", 1);
    cluster.write("job.json", job("job").to_string());

    let reason = "`topology.scheduler.node.labels` excludes 1 of 1 node (zone=<west> needed)";
    let plan = cluster.api().post("/api/v1/plan", job("job").to_string()).has_status(200).json();
    assert!(plan["fits"] == false && plan["reason"].as_str().unwrap().contains(reason), "{plan}");
    assert!(cluster.gale("plan job.json").fails().contains("no room for job"));
    cluster.api().post("/api/v1/plan", "name: [").is_refused(400);
    cluster.api().get("/api/v1/topology/job").is_refused(404);

    cluster.submit(job("job"));
    wait_for_reason(&cluster, "job", reason);
    cluster.join("n1", WEST);
    let running = cluster.wait_for_flow("job", "split");
    assert_eq!([running.worker_of("lines").node, running.worker_of("split").node], ["n1", "n2"]);
    assert_eq!(running.0["assignedResources"], json!({ "disk": 1.0, "gpu": 1.0 }));

    let summary = cluster.api().get("/api/v1/supervisor/summary").json();
    let west = items(&summary["supervisors"]).iter().find(|node| node["id"] == "n2").unwrap();
    assert_eq!((&west["rack"], &west["usedResources"]["gpu"]), (&json!("r2"), &json!(1.0)));
    assert!(["disk", "network"].iter().all(|it| west["totalResources"][it].as_f64().unwrap() > 0.0), "{west}");
    let page = cluster.api().get("/").has_status(200).text;
    assert!(page.contains("rack r2, zone=&lt;west&gt;") && page.contains("gpu 1 of 1"), "{page}");

    // Under its own name it is an update, for which its own GPU is free.
    let text = cluster.gale("plan job.json").succeeds();
    assert!(text.contains("in place of job-") && text.contains("gpu 1"), "{text}");
    cluster.submit(job("second"));
    wait_for_reason(&cluster, "second", "`gpu` excludes 2 of 2 nodes (1 gpu needed, at best 1 gpu short)");
    cluster.gale("kill second").succeeds();
    cluster.gale("kill job").succeeds();

    let port = Port::reserve();
    let assigned = Topology::endless("assigned")
        .parallelism(&[("split", 2)])
        .config(
            "use.userdefine.assignment",
            json!([{ "hostName": "n2", "port": port.number(), "componentToNum": { "lines": 1 } }]),
        )
        .config("topology.spread.components", json!(["split"]));
    cluster.write("assigned.json", assigned.to_string());
    let plan = cluster.gale("plan assigned.json").json();
    cluster.submit(assigned);
    let running = cluster.wait_for_flow("assigned", "split");
    assert_eq!(nodes(&running), ["n1", "n2", "n2"]);
    assert_eq!(running.0["workers"][0]["port"], port.number());
    for field in ["supervisorId", "componentNumTasks"] {
        let all =
            |page: &serde_json::Value| items(&page["workers"]).iter().map(|it| it[field].clone()).collect::<Vec<_>>();
        assert_eq!(all(&plan), all(&running.0));
    }

    // Its old assignment outranks the node that it now prefers.
    cluster.submit(Topology::endless("again").config("topology.scheduler.favored.nodes", "n2"));
    assert_eq!(nodes(&cluster.wait_for_flow("again", "split")), ["n2"]);
    cluster.gale("kill again").succeeds();
    cluster.submit(
        Topology::endless("again")
            .config("use.old.assignment", true)
            .config("topology.scheduler.unfavored.nodes", "n2"),
    );
    assert_eq!(nodes(&cluster.wait_for_flow("again", "split")), ["n2"]);
}
