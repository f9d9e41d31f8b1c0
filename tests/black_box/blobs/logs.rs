//! The bound on what a worker and its children log.

use std::fs;

use gale_tests::{Topology, wait_for};
use serde_json::json;

use super::files;
use crate::cluster;

/// Once the file in `$0` exists, prints 6 MiB and then `finished` again and again.
const CHATTER: &str = r#"while [ ! -e "$0" ]; do sleep 0.05; done
for round in $(seq 60); do yes "$(printf %01000d 0)" | head -n 100; sleep 0.01; done >&2
while :; do echo finished >&2; sleep 0.2; done"#;

#[test]
fn a_log_rotates_within_its_bound_while_the_nodes_process_is_down() {
    let mut cluster = cluster(1);
    let child = json!({ "command": ["sh", "-c", CHATTER, cluster.path("go")] });
    let job = Topology::endless("job").bolt("child", "shell", child).shuffle("lines", "child");
    cluster.submit(job.config("topology.worker.log.mb", 1).config("topology.subprocess.timeout.secs", 600));
    let logs = |cluster: &_| {
        let is_log = |path: &std::path::PathBuf| path.to_string_lossy().contains(".log");
        files(cluster, "n1", "topologies").into_iter().filter(is_log).flat_map(fs::read_to_string).collect::<Vec<_>>()
    };
    wait_for("the tasks start", || logs(&cluster), |logs| logs.concat().contains("starts from checkpoint"));

    cluster.kill_node("n1");
    cluster.write("go", "");

    let look = || {
        let logs = logs(&cluster);
        (logs.concat().contains("finished"), logs.iter().map(String::len).collect::<Vec<_>>())
    };
    wait_for("all is printed, and two short files are left", look, |(is_printed, sizes)| {
        *is_printed && matches!(sizes[..], [log, earlier] if log <= 1 << 20 && earlier <= 2 << 20)
    });
}
