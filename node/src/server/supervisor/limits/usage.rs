//! How much memory a process and its descendants use, as Linux's `/proc` has it.

use std::fs;
use std::path::Path;

use crate::server::folders;

/// More than this many processes are not looked at.
const MOST_PROCESSES: usize = 4096;

/// Bytes of resident memory that no file backs.
pub struct Usage {
    pub own: u64,
    pub all: u64,
}

/// What a process and its descendants use, if that is more than `limit`.
pub fn if_over(pid: u32, limit: u64) -> Option<Usage> {
    let family = family(pid);
    let measure = |file, field| {
        let bytes = |pid: &u32| kibibytes(*pid, file, field).unwrap_or(0) << 10;
        let own = bytes(&pid);
        Some(Usage { own, all: own + family[1..].iter().map(bytes).sum::<u64>() }).filter(|usage| usage.all > limit)
    };
    // The quick figure counts a page once for each forked process that shares it.
    measure("status", "RssAnon:").and_then(|_| measure("smaps_rollup", "Pss_Anon:"))
}

/// The process first.
fn family(pid: u32) -> Vec<u32> {
    let (mut family, mut next) = (vec![pid], 0);
    while let Some(parent) = family.get(next).filter(|_| family.len() < MOST_PROCESSES) {
        let threads = format!("/proc/{parent}/task");
        for thread in folders::entries(Path::new(&threads)) {
            let children = fs::read_to_string(thread.join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        next += 1;
    }
    family
}

fn kibibytes(pid: u32, file: &str, field: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(field))?.trim().strip_suffix(" kB")?.parse().ok()
}
