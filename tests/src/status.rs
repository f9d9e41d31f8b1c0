//! What `GET /api/v1/topology/ID` says, read the way any client would read it.

use std::fmt;

use serde_json::Value;

/// A topology at one moment. If the request failed, it holds the error, and has no state, workers or counts.
#[derive(Clone)]
pub struct Status(pub Value);

/// A running worker process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Worker {
    /// The name of its node.
    pub node: String,
    /// Its process id.
    pub pid: u32,
    /// The components that have tasks in it.
    pub components: Vec<String>,
}

impl Status {
    /// `ACTIVE`, `FINISHED` and so on.
    pub fn state(&self) -> &str {
        self.0["status"].as_str().unwrap_or_default()
    }

    /// A component's `emitted`, `transferred`, `executed`, `acked` or `failed`; 0 until it is listed.
    #[track_caller]
    pub fn count(&self, component: &str, figure: &str) -> u64 {
        let mut rows = items(&self.0["spouts"]).iter().chain(items(&self.0["bolts"]));
        let Some(row) = rows.find(|row| row["spoutId"] == component || row["boltId"] == component) else { return 0 };
        row[figure].as_u64().unwrap_or_else(|| panic!("`{figure}` is not a count in {row}"))
    }

    /// The workers that have a process, sorted.
    pub fn workers(&self) -> Vec<Worker> {
        let read = |row: &Value| {
            Some(Worker {
                node: row["supervisorId"].as_str()?.to_owned(),
                pid: row["pid"].as_u64().and_then(|pid| u32::try_from(pid).ok()).filter(|&pid| pid != 0)?,
                components: row["componentNumTasks"].as_object()?.keys().cloned().collect(),
            })
        };
        let mut workers: Vec<_> = items(&self.0["workers"]).iter().filter_map(read).collect();
        workers.sort();
        workers
    }

    /// Whether it has workers, and every one has a process.
    pub fn has_all_workers(&self) -> bool {
        let running = self.workers().len();
        running > 0 && self.0["workersTotal"] == running
    }

    /// The first worker with a task of this component.
    #[track_caller]
    pub fn worker_of(&self, component: &str) -> Worker {
        let found = self.workers().into_iter().find(|worker| worker.components.iter().any(|id| id == component));
        found.unwrap_or_else(|| panic!("no worker runs `{component}`: {self:?}"))
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The items of a JSON array; none if it is anything else.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
