//! A slow or faulty Rust bolt harms nothing else on a cluster.

use gale_tests::{Status, items};
use serde_json::json;
use sysinfo::{Pid, ProcessesToUpdate, System};

use super::with_fixture;
use crate::cluster;

fn memory_of_workers(status: &Status) -> u64 {
    let pids: Vec<_> = status.workers().iter().map(|worker| Pid::from_u32(worker.pid)).collect();
    let mut system = System::new().unwrap();
    system.refresh_processes(ProcessesToUpdate::Some(&pids), true);
    pids.iter().map(|pid| system.process(*pid).unwrap().memory()).sum()
}

#[test]
fn a_bolt_far_slower_than_its_spout_leaves_memory_flat_and_causes_no_replays() {
    let cluster = cluster(1);
    with_fixture(&cluster, "submit", "slow-bolt").succeeds();
    let after = |tuples: u64| {
        cluster.wait_until("slow-bolt", &format!("has acked {tuples} tuples"), |status| {
            // The bolt does 1000 a second, so the backlog stays far from the time-out of 30 s.
            let backlog = status.count("flood", "emitted") - status.count("flood", "acked");
            assert!(backlog < 3000, "{backlog} tuples are waiting");
            status.has_all_workers() && status.count("flood", "acked") >= tuples
        })
    };
    let early = memory_of_workers(&after(1500));
    let end = after(6000);
    let late = memory_of_workers(&end);
    assert!(late < early + (4 << 20), "memory grew from {early} to {late} bytes");
    assert_eq!(end.count("flood", "failed"), 0);
}

#[test]
fn a_panic_is_shown_with_its_place_and_metrics_outlive_the_rebuilt_task() {
    let cluster = cluster(1);
    with_fixture(&cluster, "submit --wait", "troubled").succeeds();

    // A new process would panic again, so a single failure shows that the worker lived.
    let finished = cluster.status("troubled");
    assert_eq!(["acked", "failed"].map(|figure| finished.count("numbers", figure)), [100, 1]);
    let page = cluster.api().get("/api/v1/topology/troubled/component/troubled").has_status(200).json();
    let errors = page["componentErrors"].to_string();
    assert!(errors.contains("fifty is too many") && errors.contains("fixture/src/main.rs:"), "{errors}");

    let metric = |name: &str| items(&page["metrics"]).iter().find(|metric| metric["name"] == name).unwrap().clone();
    assert_eq!(metric("seen"), json!({ "name": "seen", "kind": "counter", "value": 100 }));
    assert_eq!(metric("work"), json!({ "name": "work", "kind": "timer", "count": 100, "meanMillis": 4.0 }));
    assert_eq!(metric("level")["kind"], "gauge");
}
