//! Fails a topology that outgrows its worker's memory, while it can still say which component did it.

use std::collections::BTreeMap;

use crate::engine::Gauges;

const MEBIBYTE: u64 = 1 << 20;

/// The process's resident memory that no file backs.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.trim().strip_suffix(" kB")?;
    kibibytes.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
}

pub(crate) fn check(gauges: &Gauges, limit: u64) {
    let Some(used) = resident_bytes().filter(|used| *used > limit) else { return };
    let mut by_component = BTreeMap::<&str, u64>::new();
    for monitor in &gauges.monitors {
        *by_component.entry(&monitor.component).or_default() += monitor.memory() as u64;
    }
    let blame = match by_component.into_iter().max_by_key(|(_, bytes)| *bytes) {
        Some((component, bytes @ 1..)) => {
            format!("the largest state is that of `{component}`, at {} MiB or more", bytes.div_ceil(MEBIBYTE))
        }
        _ => "none of it is managed state".to_owned(),
    };
    gauges.control.fail(format!(
        "a worker uses {} MiB, over its limit of {} MiB; {blame}. Raise `topology.worker.memory.mb` or add workers",
        used.div_ceil(MEBIBYTE),
        limit / MEBIBYTE,
    ));
}
