//! Timers for keys, in event or processing time.

use std::collections::BTreeSet;

use super::{AsKey, Cut, Hollow, KeyFields, Keyed, Kind, Legacy, Managed, Movable, State};
use crate::{OwnedKey, Result};

/// Which clock a timer follows. Both count milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeDomain {
    /// The watermark. At the end of input every timer fires, those set meanwhile included.
    Event,
    /// The wall clock. Timers that are not due at the end of input do not fire.
    Processing,
}

/// A timer that is due; see [`Bolt::alarm`](crate::Bolt::alarm).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    /// Its key.
    pub key: OwnedKey,
    /// The time that it was set for.
    pub at: i64,
    /// Its clock.
    pub domain: TimeDomain,
}

/// Timers, saved by checkpoints. A key has at most one for each time, and they fire in the order of their times.
///
/// ```
/// # use gale_dataplane::*;
/// struct Reminder(Timers);
///
/// impl Bolt for Reminder {
///     fn state(&mut self, states: &mut States) {
///         states.add("reminders", &mut self.0);
///     }
///
///     fn execute(&mut self, input: &Tuple, out: &mut Output) -> Result {
///         self.0.set(input, out.wall_clock() + 60_000)
///     }
///
///     fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
///         out.emit(&alarm.key);
///         Ok(())
///     }
/// }
///
/// let bolt = Reminder(Timers::by(["user"], TimeDomain::Processing));
/// ```
#[derive(Clone)]
pub struct Timers {
    domain: TimeDomain,
    by_key: Keyed<BTreeSet<i64>>,
    by_time: BTreeSet<(i64, OwnedKey)>,
    /// The last key to be left without timers. Its entry stays for a moment, as an alarm often sets the next.
    emptied: Option<OwnedKey>,
}

impl Timers {
    /// Timers keyed by these fields of the input.
    pub fn by(fields: impl Into<KeyFields>, domain: TimeDomain) -> Self {
        Self { domain, by_key: Keyed::by(fields), by_time: BTreeSet::new(), emptied: None }
    }

    /// Their clock.
    pub fn domain(&self) -> TimeDomain {
        self.domain
    }

    /// Sets a timer, unless the key has one for that time. One in the past fires soon.
    pub fn set(&mut self, key: &impl AsKey, at: i64) -> Result {
        let key = key.as_key(&mut self.by_key.fields)?;
        if !self.by_key.tables.get(key).is_some_and(|times| times.contains(&at)) {
            self.by_key.tables.entry(key, BTreeSet::new)?.insert(at);
            let key = key.to_owned();
            self.emptied.take_if(|emptied| *emptied == key);
            self.by_time.insert((at, key));
        }
        Ok(())
    }

    /// Removes a timer, if it is set.
    pub fn cancel(&mut self, key: &impl AsKey, at: i64) -> Result {
        let timer = (at, self.by_key.key(key)?);
        if self.by_time.remove(&timer) {
            self.unlist(&timer.1, at);
        }
        Ok(())
    }

    /// The time of the earliest.
    pub fn earliest(&self) -> Option<i64> {
        self.by_time.first().map(|(at, _)| *at)
    }

    /// Removes the earliest, due or not, as a `finish` may want to.
    pub fn pop(&mut self) -> Option<Alarm> {
        let (at, key) = self.by_time.pop_first()?;
        self.unlist(&key, at);
        Some(Alarm { key, at, domain: self.domain })
    }

    fn unlist(&mut self, key: &OwnedKey, at: i64) {
        self.drop_emptied();
        if self.by_key.tables.get_mut(key.key()).is_some_and(|times| times.remove(&at) && times.is_empty()) {
            self.emptied = Some(key.clone());
        }
    }

    fn drop_emptied(&mut self) {
        let tables = &mut self.by_key.tables;
        if let Some(key) = self.emptied.take().filter(|key| tables.get(key.key()).is_some_and(BTreeSet::is_empty)) {
            tables.remove(key.key());
        }
    }
}

impl State for Timers {}

impl Hollow for Timers {
    fn hollow(&self) -> Self {
        Self::by(self.by_key.fields.clone(), self.domain)
    }
}

impl Managed for Timers {
    super::delegate_to_keyed!(by_key);

    fn restore(&mut self, legacy: &Legacy<'_>) -> Result {
        self.by_key.restore(legacy)?;
        self.by_time =
            self.by_key.iter().flat_map(|(key, times)| times.iter().map(move |at| (*at, key.clone()))).collect();
        Ok(())
    }

    fn tend(&mut self, _: i64) {
        self.drop_emptied();
    }

    fn timers(&mut self) -> Option<&mut Timers> {
        Some(self)
    }
}
