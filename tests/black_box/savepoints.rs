//! State outlives its workers, its node, its topology and its cluster.

use std::fs;
use std::path::{Path, PathBuf};

use gale_tests::{
    Cluster, Counts, Http, Status, Topology, assert_counts, count_words, files_under, items, prose, wait_for,
};

use crate::{cluster, sandbox};

/// With [`LINES`], ten seconds of input: enough to act before it ends.
const LINES_A_SECOND: usize = 1000;
const LINES: usize = 10_000;

/// A word count that writes into the folder `counts`, as fast as it can.
fn word_count(cluster: &Cluster, input: &Path) -> Topology {
    let topology = Topology::word_count("words", input, cluster.path("counts"));
    topology.config("topology.state.checkpoint.interval.ms", 100)
}

/// Starts `words` slowly, and returns its input once a checkpoint holds some of it.
fn start_counting(cluster: &Cluster) -> PathBuf {
    let input = cluster.write("book.txt", prose(LINES));
    let topology = word_count(cluster, &input).option("lines", "rate", LINES_A_SECOND);
    cluster.submit(topology.parallelism(&[("split", 2), ("count", 3)]).workers(3));
    wait_for_checkpoint(cluster, number(&cluster.wait_for_flow("words", "count")) + 2);
    input
}

fn expected() -> Counts {
    count_words(&prose(LINES), 1)
}

fn number(status: &Status) -> u64 {
    status.0["checkpoint"]["number"].as_u64().unwrap_or(0)
}

fn wait_for_checkpoint(cluster: &Cluster, least: u64) -> Status {
    cluster.wait_until("words", &format!("has completed checkpoint {least}"), |status| number(status) >= least)
}

/// Pauses `words`, and returns once its last checkpoint holds all that it has read.
fn pause_and_save(cluster: &Cluster) {
    cluster.gale("deactivate words").succeeds();
    cluster.gale("savepoint words words.savepoint").succeeds();
}

/// Submits a file with these flags and waits for its end.
fn finish(cluster: &Cluster, topology: Topology, flags: &str) {
    cluster.write("job.json", topology.to_string());
    cluster.gale(&format!("submit job.json --wait {flags}")).succeeds();
}

fn blobs(cluster: &Cluster, node: &str) -> Vec<PathBuf> {
    files_under(&cluster.home(node).join("data/blobs"))
}

fn damage(files: &[PathBuf]) {
    for path in files {
        // A file that is not a needed blob may go at any moment.
        if let Ok(bytes @ [_, ..]) = fs::read(path).as_deref() {
            fs::write(path, bytes.iter().map(|byte| !byte).collect::<Vec<_>>()).unwrap();
        }
    }
}

fn kept(cluster: &Cluster) -> Vec<String> {
    let list = cluster.gale("list").json();
    items(&list["kept"]).iter().filter_map(|state| Some(state["name"].as_str()?.to_owned())).collect()
}

#[test]
fn a_savepoint_starts_on_another_cluster_with_other_parallelism() {
    let first = cluster(3);
    let input = start_counting(&first);
    let written = first.gale("savepoint words").json();
    assert_eq!(written["components"].as_array().unwrap().iter().filter(|id| *id == "count").count(), 1);
    first.gale("kill words").succeeds();

    let second = cluster(1);
    fs::copy(first.path(written["file"].as_str().unwrap()), second.path("moved")).unwrap();
    let topology = word_count(&second, &input).parallelism(&[("lines", 2), ("count", 5)]).workers(2);
    second.write("job.json", topology.to_string());
    second.gale("submit job.json --from moved --inactive").succeeds();
    second.wait_until("words", "runs", Status::has_all_workers);
    let restored = second.gale("savepoint words again").json();
    assert!(restored["bytes"].as_u64() > Some(1000), "it should hold the counts before reading a line: {restored}");

    second.gale("activate words").succeeds();
    second.wait_for_state("words", "FINISHED");
    assert_counts(&second.path("counts"), &expected());
    second.gale("savepoint words again").succeeds();
}

#[test]
fn a_killed_topology_is_resumed_or_dropped_only_on_request() {
    let cluster = cluster(1);
    let input = start_counting(&cluster);
    assert!(cluster.gale("kill words").succeeds().contains("--resume"));
    assert_eq!(kept(&cluster), ["words"]);
    assert!(cluster.gale("list").succeeds().contains("KEPT STATE"));
    cluster.gale("savepoint words kept.savepoint").succeeds();
    let refusal = cluster.api().submit(word_count(&cluster, &input)).is_refused(409);
    assert!(refusal.contains("--resume") && refusal.contains("--fresh"), "{refusal}");

    let paused = "/api/v1/topology?resume=true&inactive=true";
    cluster.api().post(paused, word_count(&cluster, &input).to_string()).has_status(201);
    assert!(cluster.status("words").0["checkpoint"]["bytes"].as_u64() > Some(1000));
    cluster.gale("kill words").succeeds();
    finish(&cluster, word_count(&cluster, &input), "--resume");
    assert_counts(&cluster.path("counts"), &expected());

    cluster.gale("kill words").succeeds();
    assert!(cluster.gale("submit job.json --resume").fails().contains("no state is kept"));
    cluster.gale("submit job.json --from kept.savepoint --inactive").succeeds();
    cluster.gale("kill words").succeeds();
    assert_eq!(kept(&cluster), ["words"]);
    let other = Topology::word_count("words", cluster.write("short.txt", "a b a"), cluster.path("short"));
    finish(&cluster, other, "--fresh");
    assert_counts(&cluster.path("short"), &count_words("a b a", 1));
    assert!(kept(&cluster).is_empty());
}

#[test]
fn state_that_does_not_fit_and_damaged_files_are_refused_by_name() {
    let cluster = cluster(1);
    let input = start_counting(&cluster);
    pause_and_save(&cluster);
    let reader = Http::new(cluster.node("n1").url()).with_token(&cluster.gale("token --read-only").succeeds());
    reader.post("/api/v1/topology/words/savepoint", "").is_refused(403);
    cluster.api().post("/api/v1/topology/absent/savepoint", "").is_refused(404);
    assert!(cluster.gale("savepoint words book.txt").fails().contains("not a savepoint"));
    cluster.gale("kill words").succeeds();

    cluster.write("copy.json", Topology::copy("words", &input, cluster.path("copied")).to_string());
    for flags in ["--resume", "--from words.savepoint"] {
        assert!(cluster.gale(&format!("submit copy.json {flags}")).fails().contains("`count`"));
    }
    let mut bytes = fs::read(cluster.path("words.savepoint")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    cluster.write("damaged", &bytes);
    assert!(cluster.gale("submit copy.json --from damaged").fails().contains("is damaged"));
    let part = |name| format!("--cut-here\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    let head = format!("{}{}\r\n{}", part("topology"), word_count(&cluster, &input), part("savepoint"));
    let form = cluster.api().clone().with_header("Content-Type", "multipart/form-data; boundary=cut-here");
    let reply = form.post("/api/v1/topology", [head.as_bytes(), &bytes, b"\r\n--cut-here--\r\n"].concat());
    assert!(reply.is_refused(400).contains("is damaged"));
    assert_eq!(kept(&cluster), ["words"]);
}

#[test]
fn every_node_keeps_the_blobs_of_the_last_checkpoint_and_no_others() {
    let cluster = cluster(3);
    start_counting(&cluster);
    cluster.kill_worker(&cluster.status("words").worker_of("count"));
    cluster.wait_for_state("words", "FINISHED");

    let needed = cluster.status("words").0["checkpoint"]["bytes"].as_u64().unwrap();
    let stored = |node: &str| blobs(&cluster, node).iter().flat_map(fs::metadata).map(|file| file.len()).sum::<u64>();
    for node in cluster.names() {
        wait_for("only the last checkpoint is stored", || stored(&node), |bytes| (1..=needed).contains(bytes));
    }
    cluster.gale("kill words").succeeds();
    for node in cluster.names() {
        wait_for("no blob is left", || blobs(&cluster, &node), Vec::is_empty);
    }
}

#[test]
fn a_checkpoint_survives_its_machine_and_moves_to_a_node_that_never_had_it() {
    let mut cluster = cluster(3);
    let newcomer = cluster.join("n1", "--role supervisor");
    start_counting(&cluster);
    let saved = wait_for_checkpoint(&cluster, number(&cluster.status("words")) + 1);
    assert!(blobs(&cluster, &newcomer).is_empty());

    cluster.kill_machine(&saved.worker_of("count").node);

    let moved = cluster.wait_until("words", "has moved", |now| now.workers().iter().any(|it| it.node == newcomer));
    assert!(number(&moved) >= number(&saved));
    cluster.wait_for_state("words", "FINISHED");
    assert_counts(&cluster.path("counts"), &expected());
}

#[test]
fn a_damaged_copy_is_passed_over_and_state_without_a_good_one_fails() {
    let mut cluster = cluster(3);
    start_counting(&cluster);
    pause_and_save(&cluster);
    let before = cluster.status("words");
    let victim = before.worker_of("count");
    let names = |node: &String| blobs(&cluster, node).iter().map(|it| it.file_name().unwrap().to_owned()).collect();
    let look = || cluster.names().iter().map(names).collect::<Vec<Vec<_>>>();
    wait_for("every node has every blob", look, |all| all.iter().all(|names| *names == all[0]));

    damage(&blobs(&cluster, &victim.node));
    cluster.kill_worker(&victim);
    cluster.wait_until("words", "has a new worker", |now| now.has_all_workers() && !now.workers().contains(&victim));
    cluster.gale("savepoint words words.savepoint").succeeds();

    cluster.gale("kill words").succeeds();
    wait_for("every node has every blob", look, |all| all.iter().all(|names| *names == all[0]));
    // All are off while it happens, or one would mend another.
    cluster.names().iter().for_each(|node| cluster.kill_machine(node));
    cluster.names().iter().for_each(|node| damage(&blobs(&cluster, node)));
    cluster.names().iter().for_each(|node| cluster.restart(node));
    cluster.wait_until_settled();
    cluster.write("job.json", word_count(&cluster, &cluster.path("book.txt")).to_string());
    assert!(cluster.gale("submit job.json --resume --wait").fails().contains("is lost"));

    cluster.gale("kill words").succeeds();
    cluster.gale("submit job.json --from words.savepoint --wait").succeeds();
    assert_counts(&cluster.path("counts"), &expected());
}

#[test]
fn a_failed_topology_carries_on_from_its_checkpoint_when_it_is_activated() {
    let cluster = cluster(1);
    start_counting(&cluster);
    let output = cluster.path("counts");
    if output.exists() {
        fs::remove_dir_all(&output).unwrap();
    }
    fs::write(&output, "a file where the folder should be").unwrap();

    let failed = cluster.wait_for_state("words", "FAILED");
    assert!(failed.0["failure"].as_str().unwrap().contains("`out`"), "{failed:?}");
    let shown = cluster.gale("status words").succeeds();
    assert!(shown.contains(&format!("Checkpoint {}: ", number(&failed))) && shown.contains("exactly-once"), "{shown}");
    cluster.gale("savepoint words").succeeds();

    fs::remove_file(&output).unwrap();
    cluster.gale("activate words").succeeds();
    assert!(number(&cluster.wait_for_state("words", "FINISHED")) > number(&failed));
    assert_counts(&output, &expected());
}

#[test]
fn a_local_run_resumes_from_its_state_folder() {
    let sandbox = sandbox();
    let topology = Topology::word_count("words", sandbox.write("book.txt", prose(LINES)), "counts");
    sandbox.write("fast.json", topology.to_string());
    sandbox.write("slow.json", topology.option("lines", "rate", LINES_A_SECOND).to_string());
    let first = sandbox.gale("local slow.json --state-dir state").spawn();
    let stored = || files_under(&sandbox.path("state")).iter().flat_map(fs::metadata).map(|it| it.len()).sum::<u64>();
    wait_for("a checkpoint holds some counts", stored, |bytes| *bytes > 1000);
    first.interrupt();
    first.succeeds();

    // A second run that started from nothing would write every row again.
    for _ in 0..2 {
        sandbox.gale("local fast.json --state-dir state").succeeds();
        assert_counts(&sandbox.path("counts"), &expected());
    }
}
