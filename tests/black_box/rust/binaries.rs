//! One binary is the whole job, and one that cannot be is refused at submit.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use gale_tests::{items, read_rows};
use gale_wire::binary::MARKER_PREFIX;
use serde_json::json;

use super::{program, with_fixture};
use crate::{cluster, sandbox};

#[test]
fn a_worker_gets_the_submitted_arguments_and_settings_and_its_children_get_no_role() {
    let cluster = cluster(1);
    let output = cluster.path("seen");
    let submit = with_fixture(&cluster, "submit --wait -c greeting=hello", "surroundings");
    submit.arg(&output).args(["two words", "--flag", ""]).succeeds();

    let seen = &read_rows(&output)[0];
    assert_eq!((&seen["arguments"], &seen["greeting"]), (&json!(["two words", "--flag", ""]), &json!("hello")));
    let variables = items(&seen["variables"]);
    assert!(variables.contains(&json!("PATH")));
    assert!(!variables.contains(&json!(gale_wire::worker::WORKER_VARIABLE)), "{variables:?}");
}

#[test]
fn binaries_that_cannot_run_are_refused_with_the_cause() {
    let cluster = cluster(1);
    let good = fs::read(program("gale-fixture")).unwrap();
    let submit_changed = |change: &dyn Fn(&mut [u8])| {
        let mut bytes = good.clone();
        change(&mut bytes);
        let file = cluster.write("changed", bytes);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        cluster.gale("submit changed -- troubled").fails()
    };

    let foreign =
        submit_changed(&|bytes| bytes[..20].copy_from_slice(b"\x7fELF\x02\x02\x01\0\0\0\0\0\0\0\0\0\0\x02\0\x16"));
    assert!(foreign.contains("another platform") && foreign.contains("s390x"), "{foreign}");

    let marker = format!("{MARKER_PREFIX}{:04}", gale_wire::frame::PROTOCOL_VERSION);
    let digits = memchr::memmem::find(&good, marker.as_bytes()).unwrap() + MARKER_PREFIX.len();
    let newer = submit_changed(&|bytes| bytes[digits..digits + 4].copy_from_slice(b"9999"));
    assert!(newer.contains("protocol version 9999"), "{newer}");

    let other = cluster.gale("submit").arg(env!("CARGO_BIN_EXE_gale")).fails();
    assert!(other.contains("no topology"), "{other}");
    let mistaken = with_fixture(&cluster, "submit", "mistaken").fails();
    assert!(mistaken.contains("unknown component `nothing`"), "{mistaken}");
    let unwilling = with_fixture(&cluster, "submit", "unheard-of").fails();
    assert!(unwilling.contains("there is no scenario"), "{unwilling}");

    assert!(items(&cluster.api().get("/api/v1/topology/summary").has_status(200).json()["topologies"]).is_empty());
}

#[test]
fn run_by_hand_it_reports_mistakes_and_drains_on_an_interrupt() {
    let (fixture, sandbox) = (program("gale-fixture"), sandbox());
    assert!(sandbox.program(&fixture).arg("mistaken").fails().contains("unknown component `nothing`"));

    let endless =
        sandbox.program(&fixture).arg("slow-bolt").env("GALE_SETTINGS", r#"{"topology.debug": true}"#).spawn();
    gale_tests::wait_for("it has emitted", || endless.stderr().contains("emitting"), |emitted| *emitted);
    endless.interrupt();
    endless.succeeds();
}

#[cfg(feature = "full")]
#[test]
fn a_new_crate_outside_the_checkout_builds_and_runs_on_a_cluster() {
    use super::{binaries, build, checkout};

    let cluster = cluster(1);
    // Dependencies are built as the checkout's are. The binary is optimised and stripped, as a release would be.
    let manifest = format!(
        "package = {{ name = 'outside', version = '0.1.0', edition = '2024' }}\n\
         dependencies = {{ gale = {{ path = {:?} }} }}\n\
         profile.dev = {{ debug = false, package.outside = {{ opt-level = 3, strip = true }} }}\n\
         workspace = {{}}\n",
        checkout().join("sdk")
    );
    cluster.write("outside/Cargo.toml", manifest);
    cluster.write("outside/Cargo.lock", fs::read(checkout().join("Cargo.lock")).unwrap());
    cluster.write("outside/src/main.rs", fs::read(crate::example("rust/src/bin/wordcount.rs")).unwrap());
    build(&cluster.path("outside"), "");

    let output = cluster.path("counts");
    cluster.gale("submit --wait").arg(binaries().join("outside")).arg("--").arg(&output).succeeds();
    assert!(read_rows(&output).contains(&json!({ "word": "wind", "count": 1000 })));
}
