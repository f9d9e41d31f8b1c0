//! Adding and subtracting tasks' figures.

use std::collections::BTreeMap;

use gale_topology::TaskId;
use gale_wire::report::{Counts, InputCounts, Metric, OutputCounts, TaskReport};

/// Totals for each task.
pub type Tasks = BTreeMap<TaskId, TaskReport>;

/// Adds one task's figures to a sum, leaving its errors out.
pub fn add_task(sum: &mut TaskReport, task: &TaskReport) {
    combine(sum, task, u64::saturating_add);
    sum.pending += task.pending;
    for (name, &metric) in &task.metrics {
        sum.metrics.entry(name.clone()).and_modify(|sum| *sum = add_metric(*sum, metric)).or_insert(metric);
    }
}

/// Adds a worker's tasks to a topology's.
pub fn add_tasks<'a>(sum: &mut Tasks, tasks: impl IntoIterator<Item = &'a TaskReport>) {
    for task in tasks {
        add_task(sum.entry(task.task).or_insert_with(|| TaskReport { task: task.task, ..Default::default() }), task);
    }
}

/// Takes earlier counts away. Open trees and custom metrics stay as they are.
pub fn subtract_tasks<'a>(later: &mut Tasks, earlier: impl IntoIterator<Item = &'a TaskReport>) {
    for task in earlier {
        if let Some(later) = later.get_mut(&task.task) {
            combine(later, task, u64::saturating_sub);
        }
    }
}

/// Drops the readings that die with a process.
pub fn forget_readings(task: &mut TaskReport) {
    task.pending = 0;
    task.metrics.retain(|_, metric| !matches!(metric, Metric::Gauge(_)));
}

fn add_metric(sum: Metric, metric: Metric) -> Metric {
    match (sum, metric) {
        (Metric::Counter(sum), Metric::Counter(value)) => Metric::Counter(sum.saturating_add(value)),
        (Metric::Gauge(sum), Metric::Gauge(value)) => Metric::Gauge(sum + value),
        (Metric::Timer { count, nanos }, Metric::Timer { count: more, nanos: longer }) => {
            Metric::Timer { count: count.saturating_add(more), nanos: nanos.saturating_add(longer) }
        }
        (_, other_kind) => other_kind,
    }
}

fn combine(into: &mut TaskReport, task: &TaskReport, with: fn(u64, u64) -> u64) {
    let (a, b) = (into.counts, task.counts);
    into.counts = Counts {
        emitted: with(a.emitted, b.emitted),
        transferred: with(a.transferred, b.transferred),
        executed: with(a.executed, b.executed),
        acked: with(a.acked, b.acked),
        failed: with(a.failed, b.failed),
        timed_out: with(a.timed_out, b.timed_out),
        replayed: with(a.replayed, b.replayed),
        dead_lettered: with(a.dead_lettered, b.dead_lettered),
        late: with(a.late, b.late),
        execute_nanos: with(a.execute_nanos, b.execute_nanos),
        held_nanos: with(a.held_nanos, b.held_nanos),
        latency_micros: with(a.latency_micros, b.latency_micros),
    };
    for input in &task.inputs {
        let blank = || InputCounts { executed: 0, acked: 0, failed: 0, ..input.clone() };
        let is_same = |known: &InputCounts| known.component == input.component && known.stream == input.stream;
        let known = row(&mut into.inputs, is_same, blank);
        known.executed = with(known.executed, input.executed);
        known.acked = with(known.acked, input.acked);
        known.failed = with(known.failed, input.failed);
    }
    for output in &task.outputs {
        let blank = || OutputCounts { stream: output.stream.clone(), ..Default::default() };
        let known = row(&mut into.outputs, |known| known.stream == output.stream, blank);
        known.emitted = with(known.emitted, output.emitted);
        known.transferred = with(known.transferred, output.transferred);
    }
}

fn row<T>(rows: &mut Vec<T>, is_it: impl Fn(&T) -> bool, blank: impl FnOnce() -> T) -> &mut T {
    match rows.iter().position(is_it) {
        Some(index) => &mut rows[index],
        None => rows.push_mut(blank()),
    }
}
