//! One component's page, and the sums and means that it shares with its topology's.

use std::ops::Range;

use gale_topology::{Role, TaskId};
use gale_wire::api::{self, BoltTimings, ComponentPage, CustomMetric, Decimal};
use gale_wire::report::{Counts, TaskReport};

use super::topology::{Subject, window_name, windows};
use crate::server::nimbus::{Span, WINDOWS, add_task};

pub(super) fn page(subject: &Subject<'_>, id: &str, window: Option<u64>) -> Option<ComponentPage> {
    let topology = subject.record.topology();
    let (component, tasks) = topology.task_ranges().find(|(component, _)| component.id == id)?;
    let is_spout = component.role == Role::Spout;
    let (span, recent) = (subject.span(window), subject.span(Some(WINDOWS[0])));
    let (total, capacity) = (sum(&span, &tasks), subject.capacity(&recent, &tasks));
    let mut page = ComponentPage {
        freshness: subject.sources.freshness.clone(),
        id: component.id.clone(),
        name: topology.name.clone(),
        topology_id: subject.record.id.clone(),
        component_type: if is_spout { "spout" } else { "bolt" }.to_owned(),
        executors: component.executors,
        tasks: component.tasks,
        window: window_name(window),
        input_stats: inputs(&total),
        output_stats: outputs(&total, is_spout),
        component_errors: subject.errors(&tasks),
        metrics: metrics(&total),
        ..Default::default()
    };
    for window in windows() {
        let counts = sum(&subject.span(window), &tasks).counts;
        let (window, totals) = (window_name(window), counts.into());
        if is_spout {
            page.spout_summary.push(api::SpoutWindow { window, totals, complete_latency: complete_latency(&counts) });
        } else {
            page.bolt_stats.push(api::BoltWindow { window, totals, timings: timings(&counts, capacity) });
        }
    }
    let mut executors = Vec::new();
    for (index, slot) in subject.record.placement.workers.iter().enumerate() {
        executors.extend(slot.executors.iter().filter(|executor| executor.component == id).map(|e| (&e.tasks, index)));
    }
    executors.sort_by_key(|(tasks, _)| tasks.start);
    for (tasks, index) in executors {
        let (worker, counts) = (subject.worker(index)?, sum(&span, tasks).counts);
        page.executor_stats.push(api::ExecutorStats {
            id: format!("[{}-{}]", tasks.start, tasks.end - 1),
            node: worker.supervisor_id,
            host: worker.host,
            port: worker.port,
            uptime: worker.uptime,
            worker_log_link: String::new(),
            totals: counts.into(),
            timings: (!is_spout).then(|| timings(&counts, subject.capacity(&recent, tasks))),
            complete_latency: is_spout.then(|| Decimal(complete_latency(&counts))),
        });
    }
    Some(page)
}

fn inputs(total: &TaskReport) -> Vec<api::InputStats> {
    let BoltTimings { execute_latency, process_latency, .. } = timings(&total.counts, 0.0);
    (total.inputs.iter())
        .map(|input| api::InputStats {
            component: input.component.clone(),
            stream: input.stream.clone(),
            executed: input.executed,
            acked: input.acked,
            failed: input.failed,
            execute_latency,
            process_latency,
        })
        .collect()
}

/// Trees are not counted by stream, so they are shown only beside a spout's sole stream in use.
fn outputs(total: &TaskReport, is_spout: bool) -> Vec<api::OutputStats> {
    (total.outputs.iter())
        .map(|output| {
            let trees = Some(&total.counts).filter(|counts| is_spout && counts.emitted == output.emitted);
            api::OutputStats {
                stream: output.stream.clone(),
                emitted: output.emitted,
                transferred: output.transferred,
                acked: trees.map(|counts| counts.acked),
                failed: trees.map(|counts| counts.failed),
                complete_latency: trees.map(|counts| Decimal(complete_latency(counts))),
            }
        })
        .collect()
}

/// What these tasks did together.
pub(super) fn sum(span: &Span, tasks: &Range<TaskId>) -> TaskReport {
    let mut total = TaskReport::default();
    span.tasks.range(tasks.clone()).for_each(|(_, task)| add_task(&mut total, task));
    total
}

pub(super) fn metrics(total: &TaskReport) -> Vec<CustomMetric> {
    total.metrics.iter().map(|(name, &metric)| CustomMetric { name: name.clone(), value: metric.into() }).collect()
}

/// Mean milliseconds to an ack.
pub(super) fn complete_latency(counts: &Counts) -> f64 {
    counts.latency_micros as f64 / 1e3 / counts.acked.max(1) as f64
}

pub(super) fn timings(counts: &Counts, capacity: f64) -> BoltTimings {
    BoltTimings {
        capacity: Decimal(capacity),
        execute_latency: Decimal(counts.execute_nanos as f64 / 1e6 / counts.executed.max(1) as f64),
        process_latency: Decimal(complete_latency(counts)),
        executed: counts.executed,
    }
}
