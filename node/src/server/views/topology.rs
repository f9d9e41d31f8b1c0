//! One topology's summary and page.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use gale_raft::state::{Checkpoint, Figures, Status, TopologyRecord};
use gale_topology::scheduling::{CPU, MEMORY};
use gale_topology::{Component, Edge, Grouping, Role, TaskId};
use gale_wire::api::{self, ComponentError, Decimal, Rates, TopologyPage, TopologySummary, Uptime, Window};
use gale_wire::report::{Counts, TaskReport};

use super::Sources;
use super::component::{complete_latency, metrics, sum, timings};
use super::plan::tasks_by_component;
use super::reserved::Reserved;
use crate::server::nimbus::{Ledger, Pace, Span, WINDOWS, complaint};

const LAST_ERROR_CHARACTERS: usize = 200;
const ERRORS_SHOWN: usize = 20;

/// A topology with its figures.
pub struct Subject<'a> {
    pub(super) sources: &'a Sources<'a>,
    pub(super) record: &'a TopologyRecord,
    ledger: Option<&'a Ledger>,
    figures: Figures,
    pace: Pace,
}

/// Storm's windows, then all time.
pub(super) fn windows() -> impl Iterator<Item = Option<u64>> {
    WINDOWS.into_iter().map(Some).chain([None])
}

pub(super) fn window_name(window: Option<u64>) -> Window {
    window.map(Window::last).unwrap_or_default()
}

impl<'a> Subject<'a> {
    pub(super) fn new(sources: &'a Sources<'a>, record: &'a TopologyRecord) -> Self {
        let ledger = sources.nimbus.ledger(&record.id);
        let figures = ledger.unwrap_or(&Ledger::default()).figures(record);
        let pace =
            ledger.filter(|_| record.status.wants_workers()).map(|ledger| ledger.pace(sources.now)).unwrap_or_default();
        Self { sources, record, ledger, figures, pace }
    }

    pub(super) fn summary(&self) -> TopologySummary {
        let (record, topology) = (self.record, self.record.topology());
        let reserved = Reserved::by_topology(record);
        let status = match record.status {
            _ if record.is_changing() => api::Status::Rebalancing,
            Status::Active | Status::Inactive if record.seats.is_empty() => api::Status::Pending,
            Status::Active => api::Status::Active,
            Status::Inactive => api::Status::Inactive,
            Status::Killed { .. } => api::Status::Killed,
            Status::Finished => api::Status::Finished,
            Status::Failed { .. } => api::Status::Failed,
        };
        let until = record.ended_at_millis.unwrap_or(self.sources.wall_millis);
        let spouts: Vec<_> = self.with_role(Role::Spout).map(|(_, tasks)| tasks).collect();
        TopologySummary {
            id: record.id.clone(),
            encoded_id: api::encode_id(&record.id),
            name: topology.name.clone(),
            owner: "gale".to_owned(),
            status,
            uptime: Uptime::from_seconds(until.saturating_sub(record.submission.at_millis) / 1000),
            workers_total: reserved.slots,
            executors_total: topology.components.iter().map(|component| component.executors).sum(),
            tasks_total: topology.components.iter().map(|component| component.tasks).sum(),
            scheduler_info: self.scheduler_info(),
            assigned_total_mem: reserved.of(MEMORY),
            assigned_cpu: reserved.of(CPU),
            assigned_resources: reserved.resources,
            guarantee: topology.guarantee.to_string(),
            limited_by: topology.limited_by.clone(),
            failure: if let Status::Failed { cause } = &record.status { Some(cause.clone()) } else { None },
            rates: self.rates(&spouts),
        }
    }

    pub(super) fn page(&self, window: Option<u64>) -> TopologyPage {
        let (record, topology, span) = (self.record, self.record.topology(), self.span(window));
        let recent = self.span(Some(WINDOWS[0]));
        let spout = |(component, tasks): (&Component, Range<TaskId>)| {
            let total = sum(&span, &tasks);
            api::Spout {
                spout_id: component.id.clone(),
                figures: self.component_figures(component, &tasks, &total),
                complete_latency: Decimal(complete_latency(&total.counts)),
                pending: total.pending,
            }
        };
        let bolt = |(component, tasks): (&Component, Range<TaskId>)| {
            let total = sum(&span, &tasks);
            api::Bolt {
                bolt_id: component.id.clone(),
                figures: self.component_figures(component, &tasks, &total),
                timings: timings(&total.counts, self.capacity(&recent, &tasks)),
            }
        };
        let kept = record.submission.sites.iter().filter_map(|(component, site)| {
            Some(api::KeptOnNode {
                component: component.clone(),
                node: site.nodes.first()?.clone(),
                reason: site.reason.clone()?,
            })
        });
        TopologyPage {
            freshness: self.sources.freshness.clone(),
            summary: self.summary(),
            window: window_name(window),
            msg_timeout: topology.settings().message_timeout.map_or(30, |timeout| timeout.as_secs()),
            configuration: topology.config.clone(),
            topology_stats: windows().map(|window| self.totals(window)).collect(),
            spouts: self.with_role(Role::Spout).map(spout).collect(),
            bolts: self.with_role(Role::Bolt).map(bolt).collect(),
            edges: topology.edges.iter().map(|edge| self.edge(edge, &span)).collect(),
            workers: self.workers(),
            attempt: record.attempt.saturating_sub(record.changes.planned_attempts),
            history: super::history::of(record),
            checkpoint: record.checkpoint.as_ref().map(|checkpoint| self.checkpoint(checkpoint)),
            notes: record.submission.notes.clone(),
            kept_on_node: kept.collect(),
            rebalance_advice: super::plan::advice(self.sources, record),
            avoided_nodes: self.sources.nimbus.avoided(&record.id),
            errors: self.errors(&(0..TaskId::MAX)),
        }
    }

    /// What the tasks did in a window.
    pub(super) fn span(&self, window: Option<u64>) -> Span {
        let age = Duration::from_millis(self.sources.wall_millis.saturating_sub(self.record.submission.at_millis));
        match self.ledger.zip(window) {
            Some((ledger, seconds)) => ledger.window(&self.figures.tasks, seconds, age, self.sources.now),
            None => Span { tasks: self.figures.tasks.clone(), length: age },
        }
    }

    /// The share of a span that the busiest executor of these tasks spent in `execute`.
    pub(super) fn capacity(&self, span: &Span, tasks: &Range<TaskId>) -> f64 {
        let executors = self.record.placement.workers.iter().flat_map(|slot| &slot.executors);
        let own = executors.filter(|executor| tasks.contains(&executor.tasks.start));
        let busiest = own.map(|executor| sum(span, &executor.tasks).counts.execute_nanos).max().unwrap_or(0);
        (busiest as f64 / span.length.as_nanos().max(1) as f64).min(1.0)
    }

    /// These tasks' latest errors, newest first.
    pub(super) fn errors(&self, tasks: &Range<TaskId>) -> Vec<ComponentError> {
        let all =
            self.figures.errors.range(tasks.clone()).flat_map(|(task, errors)| errors.iter().map(move |e| (*task, e)));
        let mut errors: Vec<_> = all.collect();
        errors.sort_by_key(|(_, placed)| Reverse(placed.error.at_millis));
        let owner = |task| self.record.topology().task_ranges().find(|(_, tasks)| tasks.contains(&task));
        (errors.into_iter().take(ERRORS_SHOWN))
            .map(|(task, placed)| ComponentError {
                component: owner(task).map(|(component, _)| component.id.clone()).unwrap_or_default(),
                task,
                node: placed.node.clone(),
                error: placed.error.message.clone(),
                error_time: placed.error.at_millis / 1000,
                error_host: self.sources.host(&placed.node),
                error_port: placed.port,
            })
            .collect()
    }

    /// The worker with this index, whose process is shown only while the topology runs.
    pub(super) fn worker(&self, index: usize) -> Option<api::Worker> {
        let (slot, seat) = self.record.placement.workers.get(index).zip(self.record.seats.get(index))?;
        let process = seat.process.as_ref().filter(|_| self.record.status.wants_workers());
        let listener = process.and_then(|process| process.listener.as_ref());
        let millis = process.map_or(0, |process| self.sources.wall_millis.saturating_sub(process.started_at_millis));
        Some(api::Worker {
            index: index as u32,
            supervisor_id: slot.node.clone(),
            host: self.sources.host(&slot.node),
            port: listener.map_or(0, |listener| listener.port),
            pid: listener.map(|listener| listener.pid),
            executors_total: slot.executors.len() as u32,
            component_num_tasks: tasks_by_component(slot),
            uptime: Uptime::from_seconds(millis / 1000),
            restarts: seat.exits.into(),
            last_exit: seat.last_exit.as_ref().map(|exit| format!("on node {}, {}", exit.node, exit.cause)),
        })
    }

    fn checkpoint(&self, checkpoint: &Checkpoint) -> api::CheckpointSummary {
        let facts = &checkpoint.facts;
        api::CheckpointSummary {
            number: facts.number,
            age_seconds: self.sources.wall_millis.saturating_sub(facts.at_millis) / 1000,
            bytes: checkpoint.bytes(),
            written_bytes: checkpoint.chains.iter().filter_map(|chain| chain.last()).map(|piece| piece.size).sum(),
            duration_millis: facts.took_micros as f64 / 1e3,
            pause_millis: facts.pause_micros as f64 / 1e3,
        }
    }

    fn workers(&self) -> Vec<api::Worker> {
        let count = if self.record.status.wants_workers() { self.record.seats.len() } else { 0 };
        (0..count).filter_map(|index| self.worker(index)).collect()
    }

    fn scheduler_info(&self) -> String {
        let record = self.record;
        if !record.status.wants_workers() || !self.sources.is_leader {
            return String::new();
        }
        if let Some(reason) = self.sources.nimbus.unplaced(&record.id) {
            return super::plan::with_eviction(self.sources, record, reason);
        }
        if record.seats.is_empty() {
            return "it is about to be placed".to_owned();
        }
        let restarting =
            record.plan().peers.into_iter().zip(&record.seats).enumerate().find_map(|(index, (peer, seat))| {
                let exit = seat.last_exit.as_ref().filter(|_| peer.is_none())?;
                Some(format!(
                    "worker {index} is restarting (time {}): on node {}, {}",
                    seat.exits, exit.node, exit.cause
                ))
            });
        restarting.or_else(|| complaint(record, self.ledger?)).unwrap_or_default()
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = (&Component, Range<TaskId>)> {
        self.record.topology().task_ranges().filter(move |(component, _)| component.role == role)
    }

    fn totals(&self, window: Option<u64>) -> api::TopologyWindow {
        let span = self.span(window);
        let mut counts = Counts::default();
        for (_, tasks) in self.with_role(Role::Spout) {
            counts += sum(&span, &tasks).counts;
        }
        for (_, tasks) in self.with_role(Role::Bolt) {
            let Counts { emitted, transferred, late, .. } = sum(&span, &tasks).counts;
            counts += Counts { emitted, transferred, late, ..Default::default() };
        }
        let complete_latency = Decimal(complete_latency(&counts));
        api::TopologyWindow { window: window_name(window), totals: counts.into(), complete_latency }
    }

    fn component_figures(
        &self,
        component: &Component,
        tasks: &Range<TaskId>,
        total: &TaskReport,
    ) -> api::ComponentFigures {
        let last = self.errors(tasks).into_iter().next();
        api::ComponentFigures {
            type_name: component.type_name.clone(),
            executors: component.executors,
            tasks: component.tasks,
            totals: total.counts.into(),
            rates: self.rates(std::slice::from_ref(tasks)),
            last_error: last.iter().flat_map(|last| last.error.chars()).take(LAST_ERROR_CHARACTERS).collect(),
            error_time: last.map(|last| last.error_time),
            metrics: metrics(total),
        }
    }

    fn edge(&self, edge: &Edge, span: &Span) -> api::GraphEdge {
        let readers = self.with_role(Role::Bolt).find(|(bolt, _)| bolt.id == edge.to).map_or(0..0, |(_, tasks)| tasks);
        let executed = |total: &TaskReport| -> u64 {
            let inputs =
                total.inputs.iter().filter(|input| input.component == edge.from && input.stream == edge.stream);
            inputs.map(|input| input.executed).sum()
        };
        let (grouping, fields) = match &edge.grouping {
            Grouping::Shuffle => ("SHUFFLE", &[][..]),
            Grouping::Fields(fields) => ("FIELDS", &fields[..]),
            Grouping::PartialKey(fields) => ("PARTIAL_KEY", &fields[..]),
            Grouping::All => ("ALL", &[][..]),
            Grouping::Global => ("GLOBAL", &[][..]),
            Grouping::None => ("NONE", &[][..]),
            Grouping::Direct => ("DIRECT", &[][..]),
            Grouping::LocalOrShuffle => ("LOCAL_OR_SHUFFLE", &[][..]),
            Grouping::Custom => ("CUSTOM", &[][..]),
        };
        api::GraphEdge {
            from: edge.from.clone(),
            stream: edge.stream.clone(),
            to: edge.to.clone(),
            grouping: grouping.to_owned(),
            fields: fields.to_vec(),
            executed: executed(&sum(span, &readers)),
            rate: self.rate(std::slice::from_ref(&readers), executed),
        }
    }

    fn rates(&self, tasks: &[Range<TaskId>]) -> Rates {
        Rates {
            emitted: self.rate(tasks, |total| total.counts.emitted),
            executed: self.rate(tasks, |total| total.counts.executed),
            acked: self.rate(tasks, |total| total.counts.acked),
            failed: self.rate(tasks, |total| total.counts.failed),
        }
    }

    fn rate(&self, tasks: &[Range<TaskId>], count: impl Fn(&TaskReport) -> u64) -> f64 {
        self.pace.iter().fold(0.0, |rate, span| {
            let reports = tasks.iter().flat_map(|tasks| span.tasks.range(tasks.clone()));
            rate + reports.map(|(_, report)| count(report)).sum::<u64>() as f64 / span.length.as_secs_f64()
        })
    }
}
