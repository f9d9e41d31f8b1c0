//! What each kind of token opens, on every route that the node has.

use std::fs;
use std::path::Path;

use gale_tests::{Cluster, Http, Topology, files_under, wait_for};
use serde_json::json;

use crate::{cluster, signed_in};

/// Every path that the source gives to the router, so that a new route is tested without being named here.
fn routes() -> Vec<String> {
    let sources = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let source: String = sources.iter().flat_map(fs::read_to_string).collect();
    let paths =
        source.split(".route(").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
    let example = |segment| if str::starts_with(segment, '{') { "other" } else { segment };
    let routes: Vec<_> = paths.map(|path| path.split('/').map(example).collect::<Vec<_>>().join("/")).collect();
    assert!(routes.contains(&"/api/v1/topology/other/kill/other".to_owned()), "{routes:?}");
    routes
}

/// Has the bolt `count` to query, and serves a function of its own name.
fn answering(name: &str, read_only: bool) -> Topology {
    Topology::endless(name)
        .bolt("count", "count", json!({ "by": "word" }))
        .fields("split", "count", &["word"])
        .spout("calls", "drpc", json!({ "function": name, "read_only": read_only }))
        .bolt("answer", "drpc", json!({}))
        .shuffle("calls", "answer")
}

fn client(cluster: &Cluster, node: &str, token: &str) -> Http {
    Http::new(cluster.node(node).url()).with_token(token)
}

#[test]
fn every_route_refuses_the_tokens_that_are_not_meant_for_it() {
    let cluster = cluster(1);
    cluster.submit(answering("own", true));
    cluster.submit(answering("other", false));
    let with = |flags: &str| client(&cluster, "n1", &cluster.gale(&format!("token {flags}")).succeeds());
    let (anonymous, reader) = (Http::new(cluster.node("n1").url()), with("--read-only"));
    let (poster, asker) = (with("--topology own"), with("--topology own --read-only"));

    for route in routes().iter().filter(|route| *route != "/signin") {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            if method == "GET" && ["/healthz", "/assets/other"].contains(&route.as_str()) {
                continue;
            }
            let status = |client: &Http| client.send(method, route, "text").status;
            assert_eq!([status(&anonymous), status(&poster)], [401, 403], "{method} {route}");
            if method != "GET" || route.starts_with("/drpc/") {
                assert_eq!(status(&reader), 403, "{method} {route}");
            }
        }
    }

    let id = cluster.status("own").0["id"].as_str().unwrap().to_owned();
    for client in [&reader, &poster, &asker] {
        for path in ["/api/v1/topology/own/state/count", &format!("/api/v1/topology/{id}/state/count"), "/drpc/own"] {
            wait_for("the topology answers", || client.get(path), |reply| reply.status != 503).has_status(200);
        }
    }
    for events in ["/api/v1/topology/own/events", "/api/v1/topology/own/events/lines"] {
        assert!(![401, 403].contains(&poster.post(events, "{}").status));
        asker.post(events, "{}").is_refused(403);
    }
    poster.get("/api/v1/topology/own").is_refused(403);
    poster.post("/api/v1/topology/own/kill/0", "").is_refused(403);
    assert!(!poster.get("/drpc/othe").is_refused(403).contains("other"));
    let token = cluster.gale("token --topology own").succeeds();
    let signin = anonymous.get(&format!("/signin?token={}", token.trim())).has_status(403);
    assert!(!signin.headers.contains_key("set-cookie"));
}

#[test]
fn a_revoked_token_and_its_cookie_end_on_every_node_and_stay_so() {
    let mut cluster = cluster(3);
    let [revoked, spared] = [(); 2].map(|()| cluster.gale("token").succeeds().trim().to_owned());
    let browser = signed_in(&cluster.gale("ui").env("GALE_TOKEN", &revoked).succeeds());
    browser.get("/").has_status(200);
    let away = cluster.names().into_iter().rfind(|name| *name != cluster.leader()).unwrap();
    cluster.kill_machine(&away);

    assert!(cluster.gale("token revoke nonsense").fails().contains("malformed"));
    cluster.gale("token revoke").arg(&revoked).succeeds();

    wait_for("the cookie has ended", || browser.get("/"), |reply| reply.status == 401);
    cluster.restart(&away);
    cluster.wait_until_settled();
    for node in cluster.names() {
        let change = |token| client(&cluster, &node, token).post("/api/v1/topology/none/activate", "");
        assert!(
            wait_for("it is refused", || change(&revoked), |reply| reply.status != 503)
                .is_refused(401)
                .contains("revoked")
        );
        client(&cluster, &node, &revoked).get("/api/v1/topology/summary").is_refused(401);
        wait_for("the other works", || change(&spared), |reply| reply.status != 503).is_refused(404);
    }
}
