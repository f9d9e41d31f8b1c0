//! The web pages, as a browser fetches them.

use gale_tests::{Http, Topology};

use crate::{cluster, signed_in};

/// Every address in a page, a style sheet or a script that a browser could load or follow.
fn addresses(text: &str) -> Vec<&str> {
    let after = |mark: &'static str| text.split(mark).skip(1).filter_map(|rest| rest.split(['"', ')']).next());
    ["src=\"", "href=\"", "action=\"", "url(", "fetch(\""].into_iter().flat_map(after).collect()
}

#[test]
fn pages_show_the_cluster_and_load_nothing_from_another_host() {
    let cluster = cluster(3);
    cluster.submit(Topology::endless("breeze"));
    cluster.wait_for_flow("breeze", "split");
    let api = cluster.node(&cluster.follower()).api();

    let pages: [(&str, &[&str]); 3] = [
        ("/", &["n1", "n2", "n3", "leader", "breeze"]),
        ("/topology/breeze", &["<svg", "lines", "split", "ACTIVE"]),
        ("/signin", &["<form"]),
    ];
    for (path, words) in pages {
        let page = api.get(path).has_status(200);
        assert!(words.iter().all(|word| page.text.contains(word)), "{path} should show {words:?}: {}", page.text);
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.contains("default-src") && !policy.contains("http") && !policy.contains('*'), "{policy}");

        let links = addresses(&page.text);
        assert!(links.iter().any(|link| link.ends_with(".css")), "{links:?}");
        for link in links.into_iter().filter(|link| !link.starts_with('#') && !link.starts_with("data:")) {
            assert!(link.starts_with('/') && !link.starts_with("//"), "{path} refers to {link}");
            let target = api.get(link).has_status(200).text;
            assert!(!addresses(&target).iter().any(|inner| inner.contains("//")), "{link} refers to another host");
        }
    }
}

#[test]
fn pages_open_with_the_link_that_gale_ui_prints_and_not_without() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("breeze"));

    for path in ["/", "/topology/breeze"] {
        let reply = Http::new(cluster.node("n1").url()).get(path);
        assert!(matches!(reply.status, 302 | 303 | 307 | 401) && !reply.text.contains("split"), "{reply:?}");
    }

    let browser = signed_in(&cluster.gale("ui").succeeds());
    assert!(browser.get("/").has_status(200).text.contains("breeze"));
}

#[test]
fn markup_in_a_users_text_stays_text() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("breeze").config("greeting", "<blink>hello</blink>"));
    let browser = cluster.api().clone().with_header("Accept", "text/html");

    let page = browser.get("/topology/breeze").has_status(200).text;
    assert!(page.contains("&lt;blink&gt;hello") && !page.contains("<blink>"), "{page}");
    let missing = browser.get("/topology/%3Cblink%3E").has_status(404).text;
    assert!(missing.contains("&lt;blink&gt;") && !missing.contains("<blink>"), "{missing}");
}
