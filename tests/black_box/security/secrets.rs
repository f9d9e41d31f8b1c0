//! A topology's secrets: who gets them, renewing them, and where they must never be seen.

use std::fs;

use gale_tests::{Cluster, Sandbox, Topology, files_under, items, wait_for};
use serde_json::json;

use super::set_secret;
use crate::rust::with_fixture;
use crate::{cluster, sandbox};

const FIRST: &str = "first p@ss/word";
const SECOND: &str = "second-password";

/// A spout or bolt that writes its `URL` to the file `SEEN`, and tells it by every other way that a child has.
const TELLTALE: &str = r#"
import json, os, sys
url = os.environ["URL"]
with open(os.environ["SEEN"], "a") as seen:
    print(url, file=seen)
def send(**frame):
    print(json.dumps(frame) + "\nend", flush=True)
for number, _ in enumerate(line for line in sys.stdin if line == "end\n"):
    if number == 0:
        send(pid=os.getpid())
        print("on stderr", url, file=sys.stderr)
        print("on stdout", url)
        send(command="log", msg="in a log " + url)
        send(command="error", msg="cannot reach " + url)
    else:
        send(command="sync")
"#;

/// A child of each kind.
fn telltales(sandbox: &Sandbox) -> Topology {
    let child = |name: &str| {
        let env = json!({ "URL": "db://me:${secret:db-password}@host", "SEEN": sandbox.path(name) });
        json!({ "command": ["python3", "-c", TELLTALE], "env": env, "fields": ["line"] })
    };
    let children = Topology::new("job").spout("spout", "shell", child("spout.seen"));
    children.bolt("bolt", "shell", child("bolt.seen")).shuffle("spout", "bolt")
}

#[track_caller]
fn wait_until_seen(sandbox: &Sandbox, password: &str) {
    for name in ["spout.seen", "bolt.seen"] {
        let look = || fs::read_to_string(sandbox.path(name)).unwrap_or_default();
        wait_for(&format!("{name} has {password}"), look, |seen| seen.ends_with(&format!("db://me:{password}@host\n")));
    }
}

/// Nothing that a node has written or will show holds any of these texts.
#[track_caller]
fn assert_hidden(cluster: &Cluster, topology: &str, texts: &[&str]) {
    let api = format!("/api/v1/topology/{topology}");
    let pages = [&api, &format!("/topology/{topology}"), "/api/v1/secret/summary"];
    let mut places: Vec<_> = pages.map(|path| (path.to_owned(), cluster.api().get(path).has_status(200).text)).into();
    places.push(("the node's log".to_owned(), cluster.node("n1").process().stderr()));
    let is_program = |path: &std::path::Path| fs::metadata(path).is_ok_and(|file| file.len() > 4 << 20);
    for path in files_under(&cluster.home("n1")).into_iter().filter(|path| !is_program(path)) {
        places.push((path.display().to_string(), String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into()));
    }
    for (place, content) in places {
        texts.iter().for_each(|text| assert!(!content.contains(text), "{place} holds {text}"));
    }
}

fn log_of(cluster: &Cluster, topology: &str) -> String {
    let id = cluster.status(topology).0["id"].as_str().unwrap_or_default().to_owned();
    fs::read_to_string(cluster.home("n1").join(format!("data/topologies/{id}/worker-0.log"))).unwrap_or_default()
}

#[test]
fn a_secret_reaches_children_is_renewed_in_place_and_is_never_shown() {
    let cluster = cluster(1);
    let job = telltales(&cluster);
    assert!(cluster.api().submit(&job).is_refused(400).contains("gale secret set job db-password"));
    set_secret(&cluster, "job", "db-password", &format!("\u{feff}{FIRST}\r\n"));
    cluster.submit(&job);
    wait_until_seen(&cluster, "first%20p%40ss%2Fword");
    let has_told = |log: &String, times| {
        ["on stderr", "on stdout", "in a log", "cannot reach"]
            .iter()
            .all(|way| log.matches(&format!("{way} db://me:****@host")).count() >= times)
    };
    wait_for("both children have told", || log_of(&cluster, "job"), |log| has_told(log, 2));
    let before = cluster.wait_until("job", "shows the error", |now| now.0["errors"].to_string().contains(":****@"));

    set_secret(&cluster, "job", "db-password", SECOND);
    wait_until_seen(&cluster, "second%2Dpassword");
    wait_for("both have told again", || log_of(&cluster, "job"), |log| has_told(log, 4));
    assert_eq!(cluster.status("job").workers(), before.workers());
    assert_hidden(&cluster, "job", &[FIRST, "first%20", SECOND, "second%2D"]);

    assert_eq!(items(&cluster.gale("secret list job").json()["secrets"])[0]["name"], "db-password");
    assert!(cluster.gale("secret remove job db-password").fails().contains("kill the topology first"));
    cluster.gale("kill job -w 0").succeeds();
    cluster.gale("secret remove job db-password").succeeds();
    assert_eq!(cluster.gale("secret list").json()["secrets"], json!([]));
    let put =
        |name: &str, value: String| cluster.api().send("PUT", &format!("/api/v1/topology/job/secret/{name}"), value);
    assert!(put("short", "abc".into()).is_refused(400).contains("4 bytes"));
    assert!(put("a.b", FIRST.into()).is_refused(400).contains("name"));
    put("long", "x".repeat(65 << 10)).is_refused(413);
}

#[test]
fn a_component_that_checkpoints_restore_gets_a_renewed_secret_through_a_new_attempt() {
    let cluster = cluster(1);
    let job =
        Topology::endless("job").bolt("count", "count", json!({ "by": "word" })).fields("split", "count", &["word"]);
    let job = job.option("lines", "words", json!(["${secret:word}"]));
    set_secret(&cluster, "job", "word", "before");
    cluster.submit(job);
    let count = |word: &str| {
        let look = || cluster.api().get(&format!("/api/v1/topology/job/state/count?key={word}")).json();
        wait_for(&format!("`{word}` is counted"), look, |reply| reply["entries"][0]["value"].as_u64() > Some(0));
    };
    count("before");
    let before = cluster.status("job");

    set_secret(&cluster, "job", "word", "after");

    count("after");
    let after = cluster.status("job");
    assert_eq!((after.workers(), &after.0["errors"]), (before.workers(), &json!([])));
}

#[test]
fn rust_code_waits_for_its_secret_sees_it_renewed_and_cannot_print_it() {
    let cluster = cluster(1);
    with_fixture(&cluster, "submit", "secret").arg(cluster.path("seen")).succeeds();
    cluster
        .wait_until("secret", "asks for it", |now| now.0["errors"].to_string().contains("gale secret set secret key"));
    for value in [FIRST, SECOND] {
        set_secret(&cluster, "secret", "key", value);
        wait_for("it is seen", || fs::read_to_string(cluster.path("seen")).unwrap_or_default(), |seen| seen == value);
    }
    wait_for(
        "both were printed",
        || log_of(&cluster, "secret"),
        |log| ["out ****", "err ****"].map(|line| log.matches(line).count()) == [2, 2],
    );
    assert_hidden(&cluster, "secret", &[FIRST, SECOND]);
}

#[test]
fn a_local_run_takes_secrets_from_the_environment_and_a_misplaced_reference_is_refused() {
    let sandbox = sandbox();
    let gale = |command: &str, job: Topology| sandbox.gale(command).arg(sandbox.write("job.json", job.to_string()));
    assert!(gale("local", telltales(&sandbox)).fails().contains("GALE_SECRET_DB_PASSWORD"));
    let run = gale("local", telltales(&sandbox)).env("GALE_SECRET_DB_PASSWORD", SECOND).spawn();
    wait_until_seen(&sandbox, "second%2Dpassword");
    let log = wait_for("the children have told", || run.stderr(), |log| log.matches("cannot reach").count() == 2);
    assert!(log.contains(":****@") && !log.contains("second"), "{log}");

    for (job, cause) in [
        (telltales(&sandbox).config("topology.environment", json!({ "A": "${secret:a}" })), "`env`"),
        (telltales(&sandbox).option("bolt", "env", json!({ "A": "${secret: a}" })), "${secret:NAME}"),
        (Topology::copy("job", "${secret:a}", "/out"), "`path`"),
    ] {
        assert!(gale("validate", job).fails().contains(cause), "{cause}");
    }
}
