//! State queries and DRPC.

use std::thread;

use gale_tests::{Cluster, Http, Reply, Signal, Topology, count_words, items, prose, wait_for};
use serde_json::{Value, json};

use crate::{cluster, example, sandbox};

/// `calls` and `answer`: a function that returns its arguments.
fn with_echo(topology: Topology, function: &str) -> Topology {
    let topology = topology.spout("calls", "drpc", json!({ "function": function }));
    topology.bolt("answer", "drpc", json!({})).shuffle("calls", "answer")
}

/// Counts the words of a text. Its function `echo` keeps it running after the text has ended.
fn counting(cluster: &Cluster, text: &str) -> Topology {
    let topology = Topology::new("words")
        .spout("lines", "file", json!({ "path": cluster.write("book.txt", text) }))
        .bolt("split", "split", json!({}))
        .bolt("count", "count", json!({ "by": "word" }))
        .shuffle("lines", "split")
        .fields("split", "count", &["word"]);
    with_echo(topology, "echo")
}

/// Calls to `silent` are never answered.
fn silent() -> Topology {
    let topology = Topology::new("mute").spout("calls", "drpc", json!({ "function": "silent" }));
    topology.bolt("split", "split", json!({ "field": "args" })).shuffle("calls", "split")
}

fn once_up(api: &Http, path: &str) -> Reply {
    wait_for(&format!("{path} is served"), || api.get(path), |reply| reply.status != 503)
}

fn read_only(cluster: &Cluster, node: &str) -> Http {
    Http::new(cluster.node(node).url()).with_token(&cluster.gale("token --read-only").succeeds())
}

#[test]
fn a_follower_reads_the_top_and_a_key_from_every_worker_and_never_from_some() {
    let cluster = cluster(3);
    let text = prose(2000);
    cluster.submit(counting(&cluster, &text).workers(3).parallelism(&[("count", 4)]));
    let mut counts = Vec::from_iter(count_words(&text, 1));
    counts.sort_by_key(|(word, count)| (u64::MAX - count, word.clone()));
    let top: Value = counts.iter().take(200).map(|(word, count)| json!({ "key": [word], "value": count })).collect();
    let api = read_only(&cluster, &cluster.follower());
    let look = || api.get("/api/v1/topology/words/state/count?top=200");
    wait_for("the whole text is counted", look, |reply| reply.json()["entries"] == top);

    let (word, count) = &counts[7];
    assert_eq!(cluster.gale("query words count --top 3").json()["entries"], json!(items(&top)[..3]));
    let shown = cluster.gale("query words count").arg(word).succeeds();
    assert_eq!(Vec::from_iter(shown.split_whitespace()), ["WORD", "COUNTS", word, &count.to_string()]);

    let running = cluster.wait_until("words", "has its workers", |status| status.has_all_workers());
    assert_eq!(running.0["guarantee"], "exactly-once");
    cluster.kill_worker(&running.worker_of("count"));
    let first = look();
    assert!(first.status == 200 || first.is_refused(503).contains("try again"));
    wait_for("the counts are back", look, |reply| reply.json()["entries"] == top);
    assert_eq!(once_up(cluster.api(), "/drpc/echo/again").text, "again");
}

#[test]
fn a_mistaken_query_says_what_to_ask_and_the_page_shows_keys_as_text() {
    let cluster = cluster(1);
    cluster.submit(counting(&cluster, "<blink> <blink> a&b=c\n"));
    let page = || cluster.api().get("/topology/words").text;
    assert!(!wait_for("the page shows the words", page, |page| page.contains("&lt;blink&gt;")).contains("<blink>"));
    assert_eq!(cluster.gale("query words count a&b=c").json()["entries"][0]["value"], 1);

    for (path, status, advice) in [
        ("word/state/count", 404, "did you mean `words`"),
        ("words/state/cuont", 404, "did you mean `count`"),
        ("words/state/split", 404, "no keyed state"),
        ("words/state/count?state=totals", 404, "choose from `counts`"),
        ("words/state/count?key=absent", 404, "no key"),
        ("words/state/count?key=a&key=b", 400, "each field of the key: word"),
        ("words/state/count?key=a&top=1", 400, "either"),
        ("words/state/count?top=1001", 400, "from 1 to 1000"),
        ("words/state/count?by=size", 400, "no fields"),
        ("words/state/count?tpo=1", 400, "did you mean `top`"),
    ] {
        let message = cluster.api().get(&format!("/api/v1/topology/{path}")).is_refused(status);
        assert!(message.contains(advice), "{path}: {message}");
    }
}

#[test]
fn every_node_returns_each_caller_its_own_answer_from_another_worker() {
    let cluster = cluster(3);
    cluster.submit(with_echo(Topology::new("mirror"), "echo").workers(2));
    let running = cluster.wait_until("mirror", "has its workers", |status| status.has_all_workers());
    assert_ne!(running.worker_of("calls"), running.worker_of("answer"));

    thread::scope(|scope| {
        for name in cluster.names() {
            let api = cluster.node(&name).api().clone();
            scope.spawn(move || {
                once_up(&api, "/drpc/echo");
                (0..50)
                    .for_each(|n| assert_eq!(api.get(&format!("/drpc/echo/{name}-{n}")).text, format!("{name}-{n}")));
            });
        }
    });
    let api = cluster.node(&cluster.follower()).api();
    let reply = api.get("/drpc/echo/%3Cb%3E%20%C3%A9/x").has_status(200);
    assert_eq!(
        (&*reply.text, reply.headers["content-type"].as_bytes()),
        ("<b> é/x", &b"text/plain; charset=utf-8"[..])
    );
    assert_eq!(api.get("/drpc/echo").has_status(200).text, "");
    assert_eq!(api.post("/drpc/echo", "two\nlines").text, "two\nlines");
    api.post("/drpc/echo", vec![0xff]).is_refused(400);
    api.post("/drpc/echo", vec![b'a'; (1 << 20) + 1]).is_refused(413);
    assert!(api.get("/drpc/ecoh").is_refused(404).contains("did you mean `echo`"));
    assert!(api.submit(with_echo(Topology::new("rival"), "echo")).is_refused(409).contains("served by mirror"));

    cluster.gale("deactivate mirror").succeeds();
    let refused = wait_for("calls are refused", || api.get("/drpc/echo"), |reply| reply.status != 200);
    assert!(refused.is_refused(503).contains("not active"));
    cluster.gale("kill mirror").succeeds();
    wait_for("the function is gone", || api.get("/drpc/echo"), |reply| reply.status == 404);
}

#[test]
fn queries_and_calls_need_no_leader() {
    let mut cluster = cluster(3);
    cluster.submit(counting(&cluster, "word word\n").workers(2));
    let look = |cluster: &Cluster| cluster.node("n3").api().get("/api/v1/topology/words/state/count?key=word").json();
    wait_for("the text is counted", || look(&cluster), |reply| reply["entries"][0]["value"] == 2);
    once_up(cluster.node("n3").api(), "/drpc/echo");

    cluster.kill_node("n1");
    cluster.kill_node("n2");

    assert_eq!(look(&cluster)["entries"][0]["value"], 2);
    assert_eq!(cluster.api().get("/drpc/echo/alone").text, "alone");
}

#[test]
fn a_read_only_token_calls_only_what_is_declared_to_change_nothing() {
    let cluster = cluster(1);
    cluster.submit(with_echo(Topology::new("closed"), "write"));
    cluster.submit(with_echo(Topology::new("open"), "read").option("calls", "read_only", true));
    let api = read_only(&cluster, "n1");
    assert_eq!(once_up(&api, "/drpc/read/yes").text, "yes");
    api.get("/drpc/write/no").is_refused(403);
    Http::new(cluster.node("n1").url()).get("/drpc/read/no").is_refused(401);
}

#[test]
fn an_unanswered_call_times_out() {
    let cluster = Cluster::start_with(sandbox(), 1, "-c drpc.request.timeout.secs=0.2");
    cluster.submit(silent());
    assert!(once_up(cluster.api(), "/drpc/silent/x").is_refused(504).contains("within 0.2 s"));
}

#[test]
fn waiting_calls_are_bounded_and_end_when_their_worker_is_killed() {
    let cluster = cluster(1);
    cluster.submit(silent().config("drpc.request.timeout.secs", 600));
    let running = cluster.wait_until("mute", "has its worker", |status| status.has_all_workers());
    once_up(cluster.api(), "/api/v1/topology/mute/state/split");

    let api = cluster.api();
    thread::scope(|scope| {
        let callers = Vec::from_iter((0..128).map(|_| scope.spawn(|| api.get("/drpc/silent/x"))));
        cluster.wait_until("mute", "has taken the calls", |status| status.count("calls", "emitted") == 128);
        api.get("/drpc/silent/x").is_refused(429);
        cluster.signal(running.worker_of("calls").pid, Signal::KILL);
        callers.into_iter().for_each(|caller| drop(caller.join().unwrap().is_refused(503)));
    });
}

#[test]
fn a_call_whose_tuple_fails_gets_the_error_and_rolls_nothing_back() {
    let cluster = cluster(1);
    let topology = counting(&cluster, "word\n")
        .spout("bad", "drpc", json!({ "function": "broken" }))
        .bolt("tally", "count", json!({ "by": "args", "emit": "each" }))
        .bolt("choke", "split", json!({ "field": "count" }))
        .shuffle("bad", "tally")
        .shuffle("tally", "choke");
    cluster.submit(topology.workers(2));
    once_up(cluster.api(), "/drpc/echo");
    for _ in 0..20 {
        let message = once_up(cluster.api(), "/drpc/broken/x").is_refused(500);
        assert!(message.contains("choke") && message.contains("not text"), "{message}");
    }
    assert_eq!(cluster.gale("query words tally x").json()["entries"][0]["value"], 20);
    let status = cluster.status("words");
    assert_eq!((status.state(), &status.0["guarantee"]), ("ACTIVE", &json!("exactly-once")));
}

#[test]
fn gale_local_shows_the_top_words_of_the_example() {
    let sandbox = sandbox();
    let local = sandbox.gale("local").arg(example("wordcount.yaml")).spawn();
    let told = wait_for("it shows words", || local.stderr(), |text| text.contains("Top keys of count: the "));
    assert!(told.contains("exactly-once"), "{told}");
}
