//! A value for each key, which goes when it has not been changed for a while.

use std::time::Duration;

use gale_wire::request::{Reading, Refusal, Select};
use serde::{Deserialize, Serialize};

use super::query::Queryable;
use super::{AsKey, Cut, Hollow, KeyFields, Keyed, Kind, Legacy, Managed, Movable, State, Stored};
use crate::{OwnedKey, Result};

const SWEEP_EVERY_MILLIS: i64 = 20;
/// The whole table is swept within a lifetime, but no more often than the first of these nor less than the second.
const SWEEP_MILLIS: (i64, i64) = (1000, 60_000);

/// Like [`Keyed`], but a key is forgotten once its value has not been changed for a lifetime, by the wall clock.
///
/// ```
/// # use gale_dataplane::*;
/// let seen: Expiring<bool> = Expiring::by(["id"], std::time::Duration::from_secs(3600));
/// ```
#[derive(Clone)]
pub struct Expiring<V> {
    keyed: Keyed<Dated<V>>,
    lifetime: i64,
    now: i64,
    swept_at: i64,
    next_buckets: [usize; 2],
}

#[derive(Clone, Serialize, Deserialize)]
struct Dated<V>(i64, V);

impl<V: Stored> Expiring<V> {
    /// State keyed by these fields of the input.
    pub fn by(fields: impl Into<KeyFields>, lifetime: Duration) -> Self {
        let lifetime = i64::try_from(lifetime.as_millis()).unwrap_or(i64::MAX);
        Self { keyed: Keyed::by(fields), lifetime, now: 0, swept_at: 0, next_buckets: [0; 2] }
    }

    /// Values changed at or before this time have expired.
    fn horizon(&self) -> i64 {
        self.now.saturating_sub(self.lifetime)
    }

    /// The key's value, to change, which restarts its lifetime. It starts as the default.
    #[inline]
    pub fn entry(&mut self, key: &impl AsKey) -> Result<&mut V>
    where
        V: Default,
    {
        let (now, horizon) = (self.now, self.horizon());
        let Dated(changed, value) = self.keyed.entry_with(key, || Dated(now, V::default()))?;
        if std::mem::replace(changed, now) <= horizon {
            *value = V::default();
        }
        Ok(value)
    }

    /// The key's value, if it has one. Reading does not restart its lifetime.
    #[inline]
    pub fn get(&mut self, key: &impl AsKey) -> Result<Option<&V>> {
        let horizon = self.horizon();
        Ok(self.keyed.get(key)?.filter(|dated| dated.0 > horizon).map(|dated| &dated.1))
    }

    /// Removes a key, and returns its value.
    pub fn remove(&mut self, key: &impl AsKey) -> Result<Option<V>> {
        Ok(self.keyed.remove(key)?.filter(|dated| dated.0 > self.horizon()).map(|dated| dated.1))
    }

    /// This task's keys and values, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (OwnedKey, &V)> {
        self.keyed.iter().filter(|(_, dated)| dated.0 > self.horizon()).map(|(key, dated)| (key, &dated.1))
    }
}

impl<V: Stored> State for Expiring<V> {}

impl<V: Stored> Hollow for Expiring<V> {
    fn hollow(&self) -> Self {
        Self { keyed: self.keyed.hollow(), ..*self }
    }
}

impl<V: Stored> Queryable for Expiring<V> {
    fn query(&self, select: &Select) -> Result<Reading, Refusal> {
        self.keyed.select(select, |Dated(changed, value)| (*changed > self.horizon()).then_some(value))
    }
}

impl<V: Stored> Managed for Expiring<V> {
    super::delegate_to_keyed!(keyed);

    fn restore(&mut self, legacy: &Legacy<'_>) -> Result {
        self.keyed.restore(legacy)
    }

    fn queryable(&self) -> Option<&dyn Queryable> {
        Some(self)
    }

    fn tend(&mut self, now: i64) {
        self.now = now;
        let elapsed = now.abs_diff(self.swept_at) as i64;
        if elapsed >= SWEEP_EVERY_MILLIS {
            self.swept_at = now;
            let share = elapsed.min(1000) as f64 / self.lifetime.clamp(SWEEP_MILLIS.0, SWEEP_MILLIS.1) as f64;
            let horizon = self.horizon();
            self.keyed.tables.sweep(&mut self.next_buckets, share, |dated| dated.0 <= horizon);
        }
    }
}
