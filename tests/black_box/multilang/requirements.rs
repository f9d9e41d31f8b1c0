//! Installing `requirements.txt`. It needs `python3 -m venv`, but no network.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gale_tests::{Sandbox, Topology, wait_for};
use serde_json::json;

use super::{Ended, local, python, run, sandbox, through, wait_for_log};

fn bundle_wheel(sandbox: &Sandbox, edition: &str) {
    sandbox.program("python3").args(["resources/make_wheel.py", "resources/wheels", edition]).succeeds();
    sandbox.write("resources/requirements.txt", "\u{feff}bundled\r\n");
}

/// Two tasks that say what they import, and from where. The only index is an empty folder.
fn importing(sandbox: &Sandbox) -> Topology {
    let index = format!("file://{}", sandbox.home("index").display());
    through(sandbox, python("bolts.py use_module bundled"), 10)
        .parallelism(&[("child", 2)])
        .config("topology.environment", json!({ "PIP_INDEX_URL": index, "PIP_CONFIG_FILE": "/dev/null" }))
}

/// The edition that every row names, and the environment that it came from.
#[track_caller]
fn imported(ended: &Ended) -> (&str, &Path) {
    let lines: BTreeSet<_> = ended.rows.iter().map(|row| row["line"].as_str().unwrap()).collect();
    assert_eq!((lines.len(), ended.rows.len()), (1, 10), "{lines:?}");
    lines.first().unwrap().split_once(" in ").map(|(edition, folder)| (edition, Path::new(folder))).unwrap()
}

#[test]
fn bundled_wheels_are_installed_offline_once_for_each_content() {
    let sandbox = sandbox();
    bundle_wheel(&sandbox, "first");
    let together = [(); 2].map(|()| local(&sandbox, &importing(&sandbox))).map(|run| run.spawn());
    let logs = together.map(|process| {
        wait_for("the topology ends", || process.is_running(), |running| !running);
        process.stderr()
    });
    assert_eq!(logs.concat().matches("installing").count(), 1, "{logs:?}");

    let again = run(local(&sandbox, &importing(&sandbox)));
    assert!(!again.log.contains("installing"), "{}", again.log);
    assert!(imported(&again).0 == "first" && imported(&again).1.starts_with(sandbox.home("user")));

    bundle_wheel(&sandbox, "second");
    assert_eq!(imported(&run(local(&sandbox, &importing(&sandbox)))).0, "second");
}

#[test]
fn an_install_that_was_cut_short_is_done_again() {
    let sandbox = sandbox();
    bundle_wheel(&sandbox, "first");
    let process = local(&sandbox, &importing(&sandbox)).spawn();
    let log = wait_for_log(&process, "installing");
    let folder = log.lines().find_map(|line| Some(line.split_once("requirements.txt into ")?.1)).unwrap();
    wait_for("it is half done", || fs::exists(Path::new(folder).join("bin/python")).unwrap(), |exists| *exists);
    drop(process);
    assert_eq!(imported(&run(local(&sandbox, &importing(&sandbox)))), ("first", Path::new(folder)));
}

#[test]
fn a_failed_install_is_shown_with_pips_own_words() {
    let sandbox = sandbox();
    sandbox.write("resources/requirements.txt", "absent-package\n");
    let log = wait_for_log(&local(&sandbox, &importing(&sandbox)).spawn(), "No matching distribution");
    assert!(log.contains("requirements.txt could not be installed") && log.contains("absent-package"), "{log}");
}
