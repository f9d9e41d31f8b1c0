//! `gale dev`, the first command in the README.

use gale_tests::{Http, Process, Sandbox, Signal, Status, files_under, wait_for};

use crate::{example, sandbox, signed_in};

/// Starts it on the example, and returns it with the status of the flowing topology.
fn start(sandbox: &Sandbox) -> (Process, Status) {
    let dev = sandbox.gale("dev").arg(example("wordcount.yaml")).spawn();
    let banner =
        wait_for("it prints a link", || dev.stdout(), |text| text.contains("/signin?") && text.ends_with('\n'));
    let browser: Http = signed_in(&banner);
    let look = || Status(browser.get("/api/v1/topology/wordcount").json());
    let flowing = wait_for("words are counted", look, |now| now.has_all_workers() && now.count("count", "acked") > 0);
    assert!(browser.get("/").has_status(200).text.contains("wordcount"));
    (dev, flowing)
}

#[test]
fn dev_runs_the_example_on_three_nodes_and_ctrl_c_leaves_nothing() {
    let sandbox = sandbox();
    let (dev, flowing) = start(&sandbox);
    let workers = flowing.workers();
    assert!(workers.len() == 3 && workers.windows(2).all(|pair| pair[0].node != pair[1].node), "{workers:?}");
    assert_eq!(sandbox.processes().len(), 7, "dev, three nodes and three workers");

    dev.interrupt();

    dev.succeeds();
    assert_eq!(sandbox.processes(), [0; 0]);
    assert_eq!(files_under(&sandbox.temporary_folder()).len(), 0);
}

#[test]
fn nodes_and_workers_stop_even_when_dev_is_killed_outright() {
    let sandbox = sandbox();
    let (dev, _) = start(&sandbox);
    sandbox.signal(dev.pid(), Signal::KILL);
    wait_for("no process is left", || sandbox.processes(), Vec::is_empty);
}
