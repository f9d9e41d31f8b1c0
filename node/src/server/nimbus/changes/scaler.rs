//! Takes autoscaling's readings from the workers' reports, and asks for the change that a window of them calls for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::{Command, Method, Status, TopologyRecord};
use gale_topology::Reshape;
use gale_wire::api::ChangeKind;
use gale_wire::report::Metric;

use super::sizing::{self, Ceilings, Readings};
use crate::server::changes::{intent, reshaped};
use crate::server::nimbus::{Ledger, Pace};

/// Readings in a window.
const READINGS: u32 = 10;

/// A shorter stretch of a worker's reports is too much a matter of chance.
const SHORTEST_SPAN: Duration = Duration::from_secs(2);

/// After a change that failed, as for lack of room, it waits for this many windows.
const WINDOWS_AFTER_FAILURE: u32 = 20;

/// The gauge in which a spout's task says how many records wait at its source.
const LAG: &str = "lag";

/// What autoscaling remembers of one topology.
#[derive(Default)]
pub struct Scaler {
    /// An unbroken run of readings that covers at most one window, oldest first.
    moments: VecDeque<Moment>,
    ceilings: Ceilings,
}

struct Moment {
    at: Instant,
    readings: Readings,
    wanted: BTreeMap<String, u32>,
}

impl Scaler {
    pub fn decide(
        &mut self,
        record: &TopologyRecord,
        ledger: &Ledger,
        now: Instant,
        at_millis: u64,
    ) -> Option<Command> {
        let (topology, window) = (record.topology(), record.topology().autoscale_window());
        let is_scaled = topology.components.iter().any(|component| topology.autoscale_range(component).is_some());
        if !is_scaled || record.is_changing() || record.status != Status::Active {
            self.moments.clear();
            return None;
        }
        if self.moments.back().is_some_and(|last| now - last.at < window / READINGS) {
            return None;
        }
        let pace = ledger.pace(now);
        if pace.iter().filter(|span| span.length >= SHORTEST_SPAN).count() < record.seats.len().max(1) {
            self.moments.clear();
            return None;
        }
        self.note(record, read(record, &pace), now);
        let is_due = self.moments.front().is_some_and(|first| now - first.at >= window)
            && !record.change_failed_within(window * WINDOWS_AFTER_FAILURE, at_millis);
        let reshape = is_due.then(|| self.reshape(record)).filter(|reshape| !reshape.executors.is_empty())?;
        self.moments.clear();

        let request = format!("{}-{}", record.id, record.changes.history.last_number());
        let refused = |error| tracing::warn!("{}: it cannot be scaled: {error}", record.id);
        let submission = Arc::new(reshaped(record, &reshape, request).map_err(refused).ok()?);
        Some(record.begin(intent(record, ChangeKind::Autoscale, submission, Method::InPlace, at_millis)))
    }

    fn note(&mut self, record: &TopologyRecord, mut readings: Readings, now: Instant) {
        let window = record.topology().autoscale_window();
        while self.moments.get(1).is_some_and(|second| now - second.at >= window) {
            self.moments.pop_front();
        }
        for (id, reading) in &mut readings {
            let earlier = self.moments.front().and_then(|first| Some((first.at, first.readings.get(id)?.lag?)));
            let growth = |((at, earlier), lag): ((Instant, f64), f64)| (lag - earlier) / (now - at).as_secs_f64();
            reading.lag_growth = earlier.zip(reading.lag).map_or(0.0, growth);
        }
        let wanted = sizing::wanted(record.topology(), &readings, &mut self.ceilings);
        self.moments.push_back(Moment { at: now, readings, wanted });
    }

    fn reshape(&self, record: &TopologyRecord) -> Reshape {
        let mut reshape = Reshape::default();
        for component in &record.topology().components {
            let wishes: Vec<u32> = self.moments.iter().filter_map(|it| it.wanted.get(&component.id).copied()).collect();
            if let Some(size) = sizing::agreed(component.executors, &wishes) {
                reshape.resize(component, size);
            }
        }
        reshape
    }
}

fn read(record: &TopologyRecord, pace: &Pace) -> Readings {
    let mut readings = Readings::new();
    for executor in record.placement.workers.iter().flat_map(|slot| &slot.executors) {
        let (reading, mut busy) = (readings.entry(executor.component.clone()).or_default(), 0.0);
        for span in pace {
            for (_, task) in span.tasks.range(executor.tasks.clone()) {
                busy += task.counts.execute_nanos as f64 / span.length.as_nanos() as f64;
                reading.held = reading.held.max(task.counts.held_nanos as f64 / span.length.as_nanos() as f64);
                reading.rate += task.counts.emitted as f64 / span.length.as_secs_f64();
                if let Some(Metric::Gauge(lag)) =
                    task.metrics.get(LAG).filter(|lag| **lag != Metric::Gauge(f64::INFINITY))
                {
                    *reading.lag.get_or_insert(0.0) += lag.max(0.0);
                }
            }
        }
        reading.busy.push(f64::min(busy, 1.0));
    }
    readings
}
