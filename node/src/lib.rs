//! The gale binary: Nimbus, supervisor, HTTP API and command line.

pub mod server;
