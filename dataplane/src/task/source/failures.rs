//! What becomes of a tree that fails or times out: a callback, a replay, or a dead letter.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Outcome, Pending, Source};
use crate::ack::trees::Slot;
use crate::task::back_off;
use crate::tuple::write_value;
use crate::{AsValue, MAX_DEPTH, Packed, Row, Values};

const REPLAY_PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(10));

impl Source {
    /// Handles a closed tree. One that was lost rather than failed has no `cause`, and is no nearer its limit.
    pub(super) fn fail(&mut self, slot: Slot, cause: Option<&str>) {
        self.counts.failed += 1;
        let pending = self.trees.payload(slot);
        if !pending.kept {
            let Pending { id, wave, .. } = *pending;
            id.into_iter().for_each(|id| self.context.monitor.calls.fail(id, cause));
            self.await_resend(id.filter(|_| self.context.component().function().is_none()), wave);
            self.outcomes.extend(id.map(Outcome::Failed));
            return self.release(slot);
        }
        pending.failures = pending.failures.saturating_add(cause.is_some().into());
        let pause = back_off(pending.failures, REPLAY_PAUSES.0, REPLAY_PAUSES.1);
        if let (Some((errors, retries)), Some(cause)) = (self.rules.dead_letters, cause)
            && pending.failures > retries
            && pending.stream != errors
        {
            let stream = &self.outbox.streams[pending.stream].declared;
            let fields: BTreeMap<_, _> = stream.fields.iter().zip(Values::of_sound(&pending.values)).collect();
            if let Ok(tuple) = Packed::nested_at_most(MAX_DEPTH + 1, &fields) {
                let mut letter = Vec::new();
                (tuple.as_value(), &stream.name, cause, pending.failures, ())
                    .with_values(|values| values.iter().for_each(|value| write_value(&mut letter, *value)));
                self.kept_bytes = self.kept_bytes - pending.values.len() + letter.len();
                (pending.values, pending.stream, pending.task, pending.failures) = (letter, errors, None, 0);
                self.counts.dead_lettered += 1;
                // At once, even if the source is held: this record may be what holds it.
                return self.relaunch(slot);
            }
        }
        self.replays.push(Reverse((self.now + pause, slot)));
    }

    pub(super) fn sweep(&mut self) {
        let Some(timeout) = self.rules.timeout.filter(|_| self.now >= self.next_sweep) else { return };
        self.next_sweep = self.now + (timeout / 4).min(Duration::from_secs(1));
        // When a link comes back, every open tree is replayed, and none is held to blame.
        if self.control.outages.is_any() && self.context.component().function().is_none() {
            return;
        }
        let cause = format!("it was not fully processed within {} s", timeout.as_secs_f64());
        for slot in self.trees.sweep(self.now_micros, timeout.as_micros() as u64) {
            self.counts.timed_out += 1;
            self.trees.payload(slot).id.into_iter().for_each(|id| self.context.monitor.calls.time_out(id, &cause));
            self.fail(slot, Some(&cause));
        }
    }

    pub(super) fn next_replay(&self) -> Option<Instant> {
        let may_replay = !self.outbox.alert && self.held_until.is_none();
        self.replays.peek().filter(|_| may_replay).map(|Reverse((due, _))| *due)
    }

    pub(super) fn replay(&mut self) {
        while self.next_replay().is_some_and(|due| due <= self.now)
            && let Some(Reverse((_, slot))) = self.replays.pop()
        {
            self.counts.replayed += 1;
            self.relaunch(slot);
        }
    }

    fn relaunch(&mut self, slot: Slot) {
        let Pending { values, stream, task, .. } = self.trees.payload(slot);
        let (values, stream, task) = (values.clone(), *stream, *task);
        Values::of_sound(&values).with_values(|values| self.launch(slot, stream, task, values));
        // It belongs to no split that is being read now.
        self.outbox.take_event_time();
    }
}
