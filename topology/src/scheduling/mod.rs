//! What topologies ask of the scheduler and what nodes offer to it, read from Storm's and JStorm's keys.

mod check;
pub(crate) mod keys;
mod loads;
mod offer;
mod rules;

use serde::de::DeserializeOwned;

pub(crate) use self::check::check;
pub(crate) use self::loads::cpu_and_memory;
pub use self::loads::{CPU, DISK, DISK_SLOTS, MEMORY, NETWORK, Resources};
pub use self::offer::{Offer, Policy};
pub use self::rules::{Assigned, ComponentRules, Rules};
use crate::Config;

/// A key's value in a config that validation has accepted.
fn read<T: DeserializeOwned>(config: &Config, key: &str) -> Option<T> {
    T::deserialize(config.get(key)?).ok()
}
