//! Write Gale topologies in Rust.
