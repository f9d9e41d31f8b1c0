//! Each command, as a user types it.

use gale_tests::{Port, Topology, assert_counts, count_words, files_under, read_rows, wait_for};
use serde_json::json;

use crate::{cluster, example, sandbox};

#[test]
fn a_topology_is_submitted_listed_paused_resumed_and_killed() {
    let cluster = cluster(3);
    cluster.write("job.json", Topology::endless("job").to_string());

    let submitted = cluster.gale("submit job.json -c topology.workers=2").succeeds();
    assert!(submitted.contains("job") && submitted.contains("exactly-once"), "{submitted}");
    assert!(cluster.gale("submit job.json").fails().contains("job"));
    assert_eq!(cluster.wait_for_flow("job", "split").workers().len(), 2);
    let (list, status) = (cluster.gale("list").succeeds(), cluster.gale("status job").succeeds());
    assert!(list.lines().any(|line| line.contains("job") && line.contains("ACTIVE")), "{list}");
    assert!(["ACTIVE", "lines", "split"].iter().all(|word| status.contains(word)), "{status}");
    assert_eq!(cluster.gale("list").json()["topologies"][0]["name"], "job");

    cluster.gale("deactivate job").succeeds();
    assert_eq!(cluster.gale("status job").json()["status"], "INACTIVE");
    cluster.wait_until("job", "has come to rest", |now| {
        now.0["spouts"][0]["rates"]["emitted"] == 0.0 && now.count("split", "acked") == now.count("lines", "emitted")
    });
    cluster.gale("activate job").succeeds();
    assert_eq!(cluster.wait_for_flow("job", "split").state(), "ACTIVE");

    // The wait ends when the topology has drained, long before the hour is up.
    cluster.gale("kill job -w 3600").succeeds();
    assert!(cluster.gale("status job").fails().contains("job"));
    wait_for("only the nodes are left", || cluster.processes(), |pids| pids.len() == 3);
    cluster.gale("submit job.json").succeeds();
}

#[test]
fn an_inactive_submit_emits_nothing_until_it_is_activated() {
    let cluster = cluster(1);
    cluster.write("job.json", Topology::endless("paused").to_string());
    cluster.gale("submit job.json --inactive").succeeds();
    cluster.wait_until("paused", "has its worker", |status| status.has_all_workers());
    // By the time that a later topology is seen to flow, this one would have been too.
    cluster.submit(Topology::endless("later"));
    cluster.wait_for_flow("later", "split");

    let paused = cluster.status("paused");
    assert_eq!((paused.state(), paused.count("lines", "emitted")), ("INACTIVE", 0));
    cluster.gale("activate paused").succeeds();
    cluster.wait_for_flow("paused", "split");
}

#[test]
fn submit_waits_for_the_end_and_says_how_it_went() {
    let cluster = cluster(1);
    cluster.write("good.txt", "a b a");
    cluster.write("bad.txt", b"a b\n\xff\xfe\xfd\n");
    for name in ["good", "bad"] {
        let topology = Topology::word_count(name, format!("{name}.txt"), cluster.path(name));
        cluster.write(&format!("{name}.json"), topology.to_string());
    }

    cluster.gale("submit good.json --wait").succeeds();
    assert_counts(&cluster.path("good"), &count_words("a b a", 1));
    assert_eq!(cluster.status("good").state(), "FINISHED");

    let message = cluster.gale("submit bad.json --wait").fails();
    assert!(message.contains("bad.txt") && message.contains("UTF-8"), "{message}");
    assert_eq!(cluster.status("bad").state(), "FAILED");
    wait_for("both have freed their workers", || cluster.processes(), |pids| pids.len() == 1);
}

#[test]
fn kill_makes_a_sinks_files_final() {
    let cluster = cluster(1);
    let output = cluster.path("words");
    cluster.submit(Topology::endless("job").bolt("out", "file", json!({ "path": output })).shuffle("split", "out"));
    let written = cluster.wait_for_flow("job", "out").count("out", "acked");

    cluster.gale("kill job").succeeds();

    assert!(read_rows(&output).len() as u64 >= written);
    let files = files_under(&output);
    assert!(!files.iter().any(|file| file.file_name().unwrap().to_string_lossy().starts_with('.')), "{files:?}");
}

#[test]
fn a_client_tries_each_node_and_names_the_address_when_none_answers() {
    let cluster = cluster(1);
    let nobody = Port::reserve();
    cluster.gale("list").env("GALE_URL", format!("http://{nobody},{}", cluster.node("n1").url())).succeeds();
    assert!(cluster.gale("list").env("GALE_URL", format!("http://{nobody}")).fails().contains(&nobody.to_string()));
}

#[test]
fn ca_prints_the_same_authority_for_the_same_secret() {
    let sandbox = sandbox();
    let authority = sandbox.gale("ca").succeeds();
    assert!(authority.starts_with("-----BEGIN CERTIFICATE-----") && !authority.contains("PRIVATE"), "{authority}");
    assert_eq!(sandbox.gale_on("elsewhere").arg("ca").succeeds(), authority);
}

#[test]
fn validate_needs_no_cluster_and_points_at_the_mistake() {
    let sandbox = sandbox();
    sandbox.gale("validate").arg(example("wordcount.yaml")).succeeds();
    sandbox.write("job.yaml", "name: job\nspouts:\n  - { id: lines, type: generater }\n");

    for command in ["validate", "local", "submit"] {
        let message = sandbox.gale(command).arg("job.yaml").fails();
        assert!(["job.yaml", "3", "generator"].iter().all(|clue| message.contains(clue)), "{command}: {message}");
        assert!(sandbox.gale(command).arg("missing.yaml").fails().contains("missing.yaml"));
    }
}

#[test]
fn settings_for_the_jvm_are_accepted_and_listed_as_having_no_effect() {
    let sandbox = sandbox();
    sandbox.write("job.json", Topology::endless("job").config("topology.worker.childopts", "-Xmx1g").to_string());
    let report = sandbox.gale("validate job.json").json().to_string();
    assert!(report.contains("topology.worker.childopts") && report.contains("no effect"), "{report}");
}

#[test]
fn local_prints_its_tuples_and_exits_at_the_end_of_input() {
    let sandbox = sandbox();
    let topology = Topology::new("job")
        .spout("lines", "generator", json!({ "words": ["breeze"], "length": 3, "limit": 5 }))
        .bolt("split", "split", json!({ "field": "line", "as": "word" }))
        .bolt("out", "print", json!({}))
        .shuffle("lines", "split")
        .shuffle("split", "out");
    sandbox.write("job.json", topology.to_string());
    assert_eq!(sandbox.gale("local job.json").succeeds().lines().filter(|line| line.contains("breeze")).count(), 15);
}

#[test]
fn ctrl_c_ends_a_local_run_and_keeps_its_output() {
    let sandbox = sandbox();
    let output = sandbox.path("words");
    let topology = Topology::endless("job").bolt("out", "file", json!({ "path": output })).shuffle("split", "out");
    sandbox.write("job.json", topology.to_string());
    let local = sandbox.gale("local job.json").spawn();
    let has_bytes = |file: &std::path::PathBuf| file.metadata().is_ok_and(|file| file.len() > 0);
    wait_for("it writes", || files_under(&output), |files| files.iter().any(has_bytes));

    local.interrupt();

    wait_for("it exits", || local.is_running(), |running| !running);
    assert!(!read_rows(&output).is_empty());
}

#[test]
fn token_and_version_print_one_line() {
    let sandbox = sandbox();
    assert_eq!(sandbox.gale("token").succeeds().split_whitespace().count(), 1);
    assert!(sandbox.gale("version").succeeds().trim().ends_with(env!("CARGO_PKG_VERSION")));
}

#[test]
fn storms_other_commands_name_their_equivalent() {
    let sandbox = sandbox();
    for (storm, gale) in [("jar job.jar Main", "gale submit"), ("nimbus", "gale node"), ("supervisor", "gale node")] {
        let message = sandbox.gale(storm).fails();
        assert!(message.contains(gale), "{storm}: {message}");
    }
}
