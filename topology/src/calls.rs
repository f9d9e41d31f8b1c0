//! What a topology offers to callers: DRPC functions, and bolts to query.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use crate::keys::{DRPC_TIMEOUT, shape_of};
use crate::{Component, Config, Recovery, Role, TaskId, Topology, unknown};

/// The type of the spout that takes calls, and of the bolt that answers them.
pub const DRPC: &str = "drpc";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

impl Component {
    /// The function that it serves, if it is a `drpc` spout.
    pub fn function(&self) -> Option<&str> {
        let serves = self.role == Role::Spout && self.type_name.as_deref() == Some(DRPC);
        self.options.get("function").filter(|_| serves)?.as_str()
    }

    /// Whether this `drpc` spout's author says that its calls change nothing.
    pub fn calls_only_read(&self) -> bool {
        self.options.get("read_only") == Some(&Value::Bool(true))
    }
}

impl Topology {
    /// Each function, with the spout that serves it.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &Component)> {
        self.components.iter().filter_map(|component| Some((component.function()?, component)))
    }

    /// How long a call may take: by the spout's config, the topology's, or else the node's.
    pub fn call_timeout(&self, spout: &Component, node: &Config) -> Duration {
        let given = [&spout.config, &self.config, node].into_iter().find_map(|config| config.get(DRPC_TIMEOUT));
        let seconds = given.and_then(|value| shape_of(DRPC_TIMEOUT)?.normalise(value)?.as_f64());
        seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64)
    }

    /// The bolt with this id, or advice on what to ask for.
    pub fn bolt_named(&self, id: &str) -> Result<&Component, String> {
        let bolts = || self.components.iter().filter(|component| component.role == Role::Bolt);
        bolts().find(|bolt| bolt.id == id).ok_or_else(|| unknown("there is no bolt", id, bolts().map(|bolt| &*bolt.id)))
    }

    /// Whether this task's tuples are calls.
    pub fn takes_calls(&self, task: TaskId) -> bool {
        self.task_ranges().any(|(component, tasks)| tasks.contains(&task) && component.function().is_some())
    }

    /// Whether nothing but calls reaches this component.
    pub fn sees_only_calls(&self, id: &str) -> bool {
        self.functions().next().is_some() && !self.beyond_calls().contains(id)
    }

    /// How a failure in this component is made good. A failed call never is.
    pub fn recovery_of(&self, id: &str) -> Recovery {
        if self.sees_only_calls(id) { Recovery::None } else { self.recovery }
    }

    /// The ids of the components that see tuples other than calls.
    pub(crate) fn beyond_calls(&self) -> BTreeSet<&str> {
        self.reachable_from(|spout| spout.function().is_none())
    }
}
