//! Which step of a change is due.

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::{Change, Intent, Method, Stage, Step, TopologyRecord, Trial};
use gale_topology::{Component, Role, Topology};
use gale_wire::report::Phase;

use super::health::{ailment, breakdown, crash_loop, is_new_code, is_restored, is_running};
use crate::server::nimbus::Ledger;
use crate::server::nimbus::figures::{Tasks, add_task, forget_readings};

/// What a change needs next.
pub enum Due<'a> {
    Step(Step),
    Placement(&'a Intent),
}

/// The deadlines of one topology's change.
#[derive(Default)]
pub struct Steward {
    /// The version and its stage, and when this leader first saw them.
    stage: Option<((u32, Discriminant<Stage>), Instant)>,
    /// The attempt and the epoch in which every worker runs, and since when.
    running: Option<((u64, u64), Instant)>,
}

/// How long `key` has been the same.
fn age<K: PartialEq>(noted: &mut Option<(K, Instant)>, key: K, now: Instant) -> Duration {
    noted.take_if(|(earlier, _)| *earlier != key);
    now - noted.get_or_insert((key, now)).1
}

impl Steward {
    pub fn decide<'a>(
        &mut self,
        record: &'a TopologyRecord,
        ledger: &Ledger,
        is_lost: impl Fn(&str) -> bool,
        now: Instant,
    ) -> Option<Due<'a>> {
        let Change { intent, stage } = record.changes.underway.as_ref()?;
        let waited = age(&mut self.stage, (record.changes.history.last_number(), discriminant(stage)), now);
        let step = match stage {
            Stage::Placing => return Some(Due::Placement(intent)),
            Stage::Starting(next) if next.workers().any(|(_, node, _)| is_lost(node)) => {
                return Some(Due::Placement(intent));
            }
            Stage::Starting(next) if next.plan().epoch().is_some() => Step::Drain,
            Stage::Starting(next) => {
                let cause = crash_loop(next).or_else(|| lateness(next.topology(), waited))?;
                Step::Abandon { cause, carried: Arc::default() }
            }
            Stage::Draining { next, .. } => end_drain(record, ledger, intent, next.topology(), waited)?,
            Stage::Trial(_) if intent.method == Method::Live => try_settings(record, ledger, waited)?,
            Stage::Trial(trial) => match self.try_workers(record, ledger, trial, waited, now)? {
                Ok(()) => Step::Conclude,
                Err(cause) => Step::Abandon { cause, carried: totals_to_keep(record, ledger, trial) },
            },
        };
        Some(Due::Step(step))
    }

    /// Whether the new workers are healthy, once that is known.
    fn try_workers(
        &mut self,
        record: &TopologyRecord,
        ledger: &Ledger,
        trial: &Trial,
        waited: Duration,
        now: Instant,
    ) -> Option<Result<(), String>> {
        if let Some(cause) = breakdown(record, ledger) {
            return Some(Err(cause));
        }
        let (topology, epoch) = (record.topology(), record.plan().epoch().filter(|_| is_running(record, ledger)));
        let ran_for = epoch.map(|epoch| age(&mut self.running, (record.attempt, epoch), now));
        let is_tried = ran_for.is_some_and(|ran_for| ran_for >= topology.trial_period());
        let is_restored = ran_for.is_some() && is_restored(record, ledger, trial);
        // The same code is no worse than it was, whatever else ails it.
        let has_passed = if is_new_code(record) { is_tried && is_restored } else { is_tried || is_restored };
        match ailment(record, ledger).filter(|_| is_new_code(record)) {
            Some(cause) if is_tried => Some(Err(cause)),
            None if has_passed => Some(Ok(())),
            _ => lateness(topology, waited.saturating_sub(topology.trial_period())).map(Err),
        }
    }
}

fn lateness(topology: &Topology, waited: Duration) -> Option<String> {
    let limit = topology.start_limit();
    (waited >= limit).then(|| format!("its workers were not ready within {limit:?} (topology.update.timeout.secs)"))
}

/// The switch is made once the wait is over, unless that would lose output.
fn end_drain(
    record: &TopologyRecord,
    ledger: &Ledger,
    intent: &Intent,
    next: &Topology,
    waited: Duration,
) -> Option<Step> {
    let carried_to = |topology| refit(&ledger.figures(record).tasks, record.topology(), topology);
    match sink_without_heir(record, intent).filter(|_| !has_nothing_to_drain(record, ledger)) {
        Some(sink) => (waited >= intent.wait.max(record.usual_wait())).then(|| Step::Retreat {
            cause: format!(
                "`{sink}` did not finish its output in time, and the new version would not take that over; allow \
                 longer with -w, or give it up with --drop-state {sink}"
            ),
            carried: carried_to(record.topology()),
        }),
        None => (waited >= intent.wait || has_nothing_to_drain(record, ledger)).then(|| Step::Switch {
            attempt: record.attempt,
            committed: ledger.committed(),
            carried: carried_to(next),
        }),
    }
}

/// Nothing takes over the files of a sink that goes or writes elsewhere, so it must make them final before the switch.
fn sink_without_heir<'a>(record: &'a TopologyRecord, intent: &Intent) -> Option<&'a str> {
    let next = intent.submission.spec.topology();
    let has_heir = |old: &Component| {
        let heir = next.component(&old.id).filter(|_| next.has_heir_for(old));
        heir.is_some_and(|heir| old.paths.iter().all(|it| heir.options.get(&it.option) == old.options.get(&it.option)))
    };
    let mut keepers = record.topology().components.iter().filter(|it| it.role == Role::Bolt && it.keeps_state());
    keepers.find(|keeper| !has_heir(keeper) && !intent.dropped.contains(&keeper.id)).map(|keeper| keeper.id.as_str())
}

fn has_nothing_to_drain(record: &TopologyRecord, ledger: &Ledger) -> bool {
    let plan = record.plan();
    let ended = plan.epoch().map(|epoch| Phase::Ended { epoch });
    !record.status.wants_workers()
        || plan.peers.iter().all(Option::is_none)
        || ledger.reports().filter(|report| Some(&report.phase) == ended.as_ref()).count() == record.seats.len()
}

/// A task that is blocked hears of new settings only when it returns, and is not waited for beyond the trial.
fn try_settings(record: &TopologyRecord, ledger: &Ledger, waited: Duration) -> Option<Step> {
    let number = record.plan().amendment.map(|amendment| amendment.number);
    let uptakes = || ledger.reports().map(|report| &report.uptake).filter(|uptake| Some(uptake.number) == number);
    if let Some(cause) = uptakes().find_map(|uptake| uptake.refusal.clone()) {
        return Some(Step::Abandon { cause, carried: Arc::default() });
    }
    let is_over = !record.status.wants_workers() || waited >= record.topology().trial_period();
    (is_over || uptakes().count() == record.seats.len()).then_some(Step::Conclude)
}

/// What a failed version did is done again, unless a checkpoint holds it.
fn totals_to_keep(record: &TopologyRecord, ledger: &Ledger, trial: &Trial) -> Arc<Tasks> {
    let is_undone = record.topology().rolls_back() && record.checkpoint_number() == trial.checkpoint_number();
    let totals = if is_undone { &record.changes.carried } else { &ledger.figures(record).tasks };
    refit(totals, record.topology(), trial.before.spec.topology())
}

/// Deals the counts of each component's tasks to those that it has in another version.
fn refit(totals: &Tasks, from: &Topology, to: &Topology) -> Arc<Tasks> {
    let mut refitted = Tasks::new();
    for (component, heirs) in to.task_ranges() {
        let tasks = from.task_ranges().find(|(old, _)| old.id == component.id).map_or(0..0, |(_, tasks)| tasks);
        for (report, heir) in tasks.filter_map(|task| totals.get(&task)).zip(heirs.cycle()) {
            let sum = refitted.entry(heir).or_default();
            sum.task = heir;
            add_task(sum, report);
            forget_readings(sum);
        }
    }
    Arc::new(refitted)
}
