//! Real servers on loopback, which `tests/setup` installs. Each has a sandbox of its own, and ends when it is dropped.

mod kafka;
mod kafka_client;
mod postgres;

use std::path::PathBuf;

pub use kafka::Kafka;
pub use kafka_client::{KafkaClient, Record, Transaction};
pub use postgres::Postgres;

use crate::Sandbox;

/// The password of every server's user. It has characters that URLs and configuration files treat specially.
pub const PASSWORD: &str = "s3cret/p@ss word";

/// Makes an authority's `ca.pem`, and its `server.pem` and `server.key` for 127.0.0.1. Returns the first.
pub fn make_certificates(sandbox: &Sandbox) -> PathBuf {
    let make = |rest: &str| {
        let line = format!("req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 {rest}");
        sandbox.program("openssl").args(line.split_whitespace()).succeeds();
    };
    make("-subj /CN=authority -keyout ca.key -out ca.pem");
    make(
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    );
    sandbox.path("ca.pem")
}
