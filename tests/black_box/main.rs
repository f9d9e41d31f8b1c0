//! Black-box tests of the `gale` binary, a module for each topic.
//!
//! This is a test target of `gale-node`, so that cargo builds the binary first and says where it is.

mod api;
mod blobs;
mod changes;
#[cfg(all(feature = "full", target_os = "linux"))]
mod chaos;
mod command_line;
mod crashes;
mod dev;
mod faults;
mod files;
#[cfg(feature = "full")]
mod kafka;
mod members;
mod multilang;
mod pages;
mod pipelines;
#[cfg(feature = "full")]
mod postgres;
mod queries;
mod recovery;
mod reference;
mod rust;
mod savepoints;
mod scheduling;
mod security;
#[cfg(feature = "full")]
mod sinks;
mod windows;
mod word_count;

use std::path::{Path, PathBuf};

use gale_tests::{Cluster, Http, Sandbox};

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_gale"))
}

fn cluster(size: usize) -> Cluster {
    Cluster::start(sandbox(), size)
}

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name)
}

/// `curl`, with a token, aimed at the route that takes topologies.
#[cfg(feature = "full")]
fn curl(cluster: &Cluster) -> gale_tests::Invocation {
    let header = format!("Authorization: Bearer {}", cluster.gale("token").succeeds().trim());
    let url = format!("{}/api/v1/topology", cluster.node("n1").url());
    cluster.program("curl").args(["--silent", "--show-error", "--fail", "--noproxy", "*", "-H", &header, &url])
}

/// Opens the sign-in link in a command's output as a browser would, and returns a client that has the cookie.
#[track_caller]
fn signed_in(output: &str) -> Http {
    let link = output.split_whitespace().find(|word| word.contains("/signin?")).expect("a sign-in link");
    let (origin, path) = link.split_at(link.find("/signin?").unwrap());
    let reply = Http::new(origin).get(path).has_status(303);
    let cookie = reply.headers["set-cookie"].to_str().unwrap();
    assert!(cookie.contains("HttpOnly"), "{cookie}");
    Http::new(origin).with_header("Cookie", cookie.split(';').next().unwrap())
}
