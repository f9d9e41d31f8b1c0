//! One component's figures, added up over its tasks.

use crate::{Counts, Metric, TaskReport};

/// What one component has done so far. For an id that the topology does not have, there are no tasks.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// Its totals.
    pub counts: Counts,
    /// A spout's open trees.
    pub pending: u64,
    /// The latest few errors of each task, with their callbacks and places in the source.
    pub errors: Vec<String>,
    /// Each task's own figures and metrics, in order.
    pub tasks: Vec<TaskReport>,
}

impl Figures {
    pub(crate) fn of(id: &str, topology: &gale_topology::Topology, reports: &[TaskReport]) -> Self {
        let range = topology.task_ranges().find(|(component, _)| component.id == id).map_or(0..0, |(_, tasks)| tasks);
        let mut figures = Self::default();
        for report in reports.iter().filter(|report| range.contains(&report.task)) {
            figures.counts += report.counts;
            figures.pending += report.pending;
            figures.errors.extend(report.errors.iter().map(|error| error.message.clone()));
            figures.tasks.push(report.clone());
        }
        figures.tasks.sort_by_key(|report| report.task);
        figures
    }

    /// The total of the component's own [counter](crate::Context::counter) of this name.
    pub fn counter(&self, name: &str) -> u64 {
        let readings = self.tasks.iter().filter_map(|task| task.metrics.get(name));
        readings.map(|metric| if let Metric::Counter(total) = metric { *total } else { 0 }).sum()
    }
}
