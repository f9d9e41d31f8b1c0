//! What shows that a new version is well, or is not. Its workers count from zero, so all that they report is its own.

use gale_raft::state::{Method, Status, TopologyRecord, Trial};
use gale_topology::Role;
use gale_wire::api::ChangeKind;
use gale_wire::report::{Counts, Phase};

use crate::server::nimbus::Ledger;

/// Fewer exits of one worker, or rollbacks in a row, may be the doing of a node or the network.
const SETBACKS: u32 = 3;

/// Whether the version that is on trial may behave differently from the one before.
pub(super) fn is_new_code(record: &TopologyRecord) -> bool {
    let intent = record.changes.underway.as_ref().map(|change| &change.intent).filter(|it| it.method != Method::Live);
    intent.is_some_and(|intent| matches!(intent.kind, ChangeKind::Update | ChangeKind::Rollback))
}

/// Whether a version that is on trial has to wait with its checkpoints, which would close or spoil the way back.
pub fn holds_checkpoints(record: &TopologyRecord, ledger: &Ledger) -> bool {
    record.trial().is_some() && (!record.may_checkpoint() || is_new_code(record) && ailment(record, ledger).is_some())
}

pub(super) fn crash_loop(record: &TopologyRecord) -> Option<String> {
    let (index, seat) = record.seats.iter().enumerate().find(|(_, seat)| seat.exits >= SETBACKS)?;
    let exit = seat.last_exit.as_ref()?;
    Some(format!("worker {index} stopped {} times, last on node {}: {}", seat.exits, exit.node, exit.cause))
}

/// Why there is no use in waiting any longer.
pub(super) fn breakdown(record: &TopologyRecord, ledger: &Ledger) -> Option<String> {
    if let Status::Failed { cause } = &record.status {
        return Some(cause.clone());
    }
    let failure = ledger.reports().find_map(|report| match &report.phase {
        Phase::Failed { cause } => Some(cause.clone()),
        _ => None,
    });
    let last_rollback = record.rollbacks.back().filter(|_| record.rollbacks.len() >= SETBACKS as usize);
    failure.or(last_rollback.cloned()).or_else(|| crash_loop(record))
}

/// Whether every worker has prepared its bolts and reached the others.
pub(super) fn is_running(record: &TopologyRecord, ledger: &Ledger) -> bool {
    let running = ledger.reports().filter(|report| matches!(report.phase, Phase::Running | Phase::Ended { .. }));
    !record.seats.is_empty() && running.count() == record.seats.len()
}

/// Whether every task has taken over its state, and finished the commits that it inherited.
pub(super) fn is_restored(record: &TopologyRecord, ledger: &Ledger, trial: &Trial) -> bool {
    !record.topology().rolls_back() || ledger.reports().all(|report| report.committed >= trial.checkpoint_number())
}

/// Names a component that has met errors and got nothing done.
pub(super) fn ailment(record: &TopologyRecord, ledger: &Ledger) -> Option<String> {
    let ailing = record.topology().task_ranges().filter_map(|(component, tasks)| {
        let (mut counts, mut error) = (Counts::default(), None);
        for task in ledger.reports().flat_map(|report| &report.tasks).filter(|task| tasks.contains(&task.task)) {
            counts += task.counts;
            error = task.errors.last().or(error);
        }
        let is_idle = if component.role == Role::Spout { counts.emitted == 0 } else { counts.acked == 0 };
        match error {
            Some(error) if is_idle => Some((0, format!("`{}` got nothing done: {}", component.id, error.message))),
            _ if counts.acked == 0 && counts.failed > 0 => {
                let rank = if component.role == Role::Bolt { 1 } else { 2 };
                Some((rank, format!("{} tuples of `{}` failed, and none was acked", counts.failed, component.id)))
            }
            _ => None,
        }
    });
    // An error says more than a count, and a spout's tuples fail because of some bolt.
    ailing.min().map(|(_, cause)| cause)
}
