//! What the workers' reports call for: a checkpoint, a rollback, or the topology's end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::{Command, Facts, Piece, Share, Status, TopologyRecord};
use gale_wire::checkpoint::Part;
use gale_wire::report::{BROKEN_LINK, Phase};

use super::changes::holds_checkpoints;
use super::ledger::Ledger;

/// A topology fails when the same cause has ended this many attempts, with no checkpoint in between.
pub(super) const SAME_CAUSE_LIMIT: usize = 5;

/// The same for any causes, since one error can read differently each time.
pub(super) const ANY_CAUSE_LIMIT: usize = 12;

/// The pause before a second rollback in a row. It doubles with each further one.
pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The deadlines that one topology's verdict depends on.
#[derive(Default)]
pub struct Judge {
    killed: Option<Instant>,
    /// The attempt that needs a rollback, and since when.
    troubled: Option<(u64, Instant)>,
}

impl Judge {
    /// The command that is due, if any.
    pub fn verdict(
        &mut self,
        record: &TopologyRecord,
        ledger: &Ledger,
        now: Instant,
        at_millis: u64,
    ) -> Option<Command> {
        let (topology, attempt, committed) = (record.id.clone(), record.attempt, ledger.committed());
        let phases = || ledger.reports().map(|report| &report.phase);
        let epoch = record.plan().epoch().filter(|_| !record.seats.is_empty());
        let ended = epoch
            .filter(|&epoch| phases().filter(|phase| **phase == Phase::Ended { epoch }).count() == record.seats.len());
        let failure = phases().find_map(|phase| if let Phase::Failed { cause } = phase { Some(cause) } else { None });
        let mut loss = phases()
            .find_map(|phase| if let Phase::NeedsRollback { cause } = phase { Some(cause.clone()) } else { None });

        if let Some(epoch) = epoch.filter(|_| failure.is_none() && loss.is_none() && !holds_checkpoints(record, ledger))
        {
            match completion(record, ledger, at_millis) {
                Some(Ok((facts, shares))) => {
                    return Some(Command::Checkpoint { topology, attempt, epoch, facts, shares });
                }
                Some(Err(cause)) => loss = Some(cause),
                None => {}
            }
        }
        if let Status::Killed { wait } = record.status {
            let is_overdue = now - *self.killed.get_or_insert(now) >= wait;
            let is_over = ended.is_some() || is_overdue || failure.is_some() || loss.is_some();
            return is_over.then_some(Command::Remove { topology, committed, at_millis });
        }
        let figures = || Arc::new(ledger.figures(record));
        let cause = match (failure, loss) {
            (Some(cause), _) => cause.clone(),
            (None, Some(cause)) => match hopeless(record, &cause) {
                Some(cause) => cause,
                None => return self.has_paused(record, now).then_some(Command::RollBack { topology, attempt, cause }),
            },
            // Workers that drain for a change end as well, though their input has not.
            (None, None) if record.is_handing_over() => return None,
            (None, None) => {
                return ended.map(|epoch| Command::Finish { topology, attempt, epoch, figures: figures(), at_millis });
            }
        };
        Some(Command::Fail { topology, attempt, cause, figures: figures(), committed, at_millis })
    }

    fn has_paused(&mut self, record: &TopologyRecord, now: Instant) -> bool {
        let since = self.troubled.filter(|(attempt, _)| *attempt == record.attempt).map_or(now, |(_, since)| since);
        self.troubled = Some((record.attempt, since));
        let doublings = (record.rollbacks.len() as u32).checked_sub(1);
        doublings.is_none_or(|doublings| now - since >= LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.saturating_pow(doublings)))
    }
}

/// Why another rollback is of no use, if so. A network may always heal.
fn hopeless(record: &TopologyRecord, cause: &str) -> Option<String> {
    if cause == BROKEN_LINK {
        return None;
    }
    if record.rollbacks.iter().filter(|known| *known == cause).count() + 1 >= SAME_CAUSE_LIMIT {
        return Some(format!("{SAME_CAUSE_LIMIT} attempts ended the same way: {cause}"));
    }
    (record.rollbacks.iter().filter(|known| *known != BROKEN_LINK).count() + 1 >= ANY_CAUSE_LIMIT)
        .then(|| format!("{ANY_CAUSE_LIMIT} attempts ended without a checkpoint, the last one this way: {cause}"))
}

/// The next checkpoint or what is wrong with it, once every worker has saved its part.
fn completion(record: &TopologyRecord, ledger: &Ledger, at_millis: u64) -> Option<Result<(Facts, Vec<Share>), String>> {
    let number = record.checkpoint_number() + 1;
    let saved = ledger.reports().filter_map(|report| report.saved.as_ref());
    let parts: Vec<&Part> = saved.filter(|part| part.checkpoint == number).collect();
    if parts.len() < record.seats.len() {
        return None;
    }
    let facts = Facts {
        number,
        stateful: parts.iter().flat_map(|part| part.stateful.iter().cloned()).collect(),
        at_millis,
        took_micros: parts.iter().map(|part| part.took_micros).max()?,
        pause_micros: parts.iter().map(|part| part.pause_micros).max()?,
    };
    let share = |(index, part): (usize, &&Part)| {
        let mut hash = [0; 32];
        if hex::decode_to_slice(&part.receipt.blob, &mut hash).is_err() || !(part.full || record.can_extend(index)) {
            return Err(format!("worker {index} saved a checkpoint that does not fit its earlier ones"));
        }
        Ok(Share { piece: Piece { hash, size: part.bytes }, full: part.full })
    };
    Some(parts.iter().enumerate().map(share).collect::<Result<_, _>>().map(|shares| (facts, shares)))
}
