//! Changes to running topologies.

mod autoscaling;
mod commands;
mod under_load;

use gale_tests::{Status, items};
use serde_json::Value;

/// The latest entry of a topology's history.
fn last_version(status: &Status) -> Value {
    items(&status.0["versions"]).last().cloned().unwrap_or_default()
}

/// A component's executors and tasks.
fn size(status: &Status, component: &str) -> (u64, u64) {
    (status.count(component, "executors"), status.count(component, "tasks"))
}
