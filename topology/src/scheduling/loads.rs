//! What each executor of a component reserves.

use std::collections::BTreeMap;

use super::{keys, read};
use crate::keys::{CPU as CPU_KEY, NODE_CPU, NODE_MEMORY, OFF_HEAP, ON_HEAP};
use crate::{Component, Config, Topology};

/// Amounts by the name of their resource.
pub type Resources = BTreeMap<String, f64>;

/// Counted so that 100 is a core.
pub const CPU: &str = "cpu";
/// Counted in MiB.
pub const MEMORY: &str = "memory";
/// Counted in MiB.
pub const DISK: &str = "disk";
/// Counted in Mbit/s.
pub const NETWORK: &str = "network";
/// Whole disks, for JStorm's `task.alloc.disk.slot`.
pub const DISK_SLOTS: &str = "disk.slots";

/// JStorm's memory slot.
const SLOT_MEBIBYTES: f64 = 1024.0;

/// A map of resources, in which Storm's several names for CPU and memory have become ours.
pub(super) fn resource_map(config: &Config, key: &str) -> Resources {
    let mut resources = Resources::new();
    for (name, amount) in read::<Resources>(config, key).unwrap_or_default() {
        let name = match name.as_str() {
            "cpu.pcore.percent" | CPU_KEY | NODE_CPU => CPU.to_owned(),
            "memory.mb" | "onheap.memory.mb" | "offheap.memory.mb" | ON_HEAP | OFF_HEAP | NODE_MEMORY => {
                MEMORY.to_owned()
            }
            _ => name,
        };
        *resources.entry(name).or_default() += amount;
    }
    resources
}

/// The CPU and memory of an executor that has this many tasks, from its component's config or else its topology's.
pub(crate) fn cpu_and_memory(own: &Config, topology: &Config, tasks: u32) -> (f64, f64) {
    let mapped = |config, name| resource_map(config, keys::RESOURCES).get(name).copied();
    let slots = |config, key, size: f64| read(config, key).map(|slots: f64| slots * size * f64::from(tasks));
    let cpu = |config| read(config, CPU_KEY).or(mapped(config, CPU)).or(slots(config, keys::CPU_SLOTS, 100.0));
    let heap = |key| read(own, key).or(read(topology, key)).unwrap_or(0.0);
    let memory = |config: &Config| match [ON_HEAP, OFF_HEAP].iter().any(|key| config.contains_key(*key)) {
        true => Some(heap(ON_HEAP) + heap(OFF_HEAP)),
        false => None,
    };
    let memory =
        |config| memory(config).or(mapped(config, MEMORY)).or(slots(config, keys::MEMORY_SLOTS, SLOT_MEBIBYTES));
    (cpu(own).or(cpu(topology)).unwrap_or(0.0), memory(own).or(memory(topology)).unwrap_or(0.0))
}

impl Topology {
    /// What each of a component's executors reserves. No amount is zero.
    pub fn loads_of(&self, component: &Component) -> Resources {
        let mut loads = Resources::new();
        for config in [&self.config, &component.config] {
            loads.extend(resource_map(config, keys::RESOURCES));
            for (name, key) in [(DISK, keys::DISK), (NETWORK, keys::NETWORK)] {
                loads.extend(read(config, key).map(|amount| (name.to_owned(), amount)));
            }
            loads.extend(read::<bool>(config, keys::DISK_SLOT).map(|wanted| (DISK_SLOTS.to_owned(), wanted.into())));
        }
        loads.extend([(CPU.to_owned(), component.cpu), (MEMORY.to_owned(), component.memory)]);
        loads.retain(|_, amount| *amount > 0.0);
        loads
    }
}
