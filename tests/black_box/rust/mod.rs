//! Topologies written in Rust, run by themselves and on clusters.

mod binaries;
mod examples;
mod flow;
mod groupings;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use gale_tests::{Cluster, Invocation};

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder of this profile's binaries.
fn binaries() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_gale")).parent().unwrap()
}

/// Runs `cargo build` into the target folder and profile of these tests.
fn build(folder: &Path, arguments: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    // Some build scripts watch the variables that cargo gives a test, and would run again.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo.current_dir(folder).args(["build", "--offline"]).args(arguments.split_whitespace());
    cargo.args(binaries().ends_with("release").then_some("--release"));
    let output = cargo.arg("--target-dir").arg(binaries().parent().unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// An example, or `gale-fixture`. Cargo builds only a package's own binaries for its tests, so this builds them.
fn program(name: &str) -> PathBuf {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| build(checkout(), "--package gale-examples --package gale-fixture"));
    binaries().join(name)
}

/// `gale COMMAND gale-fixture -- SCENARIO`.
pub fn with_fixture(cluster: &Cluster, command: &str, scenario: &str) -> Invocation {
    cluster.gale(command).arg(program("gale-fixture")).args(["--", scenario])
}
