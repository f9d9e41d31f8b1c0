//! State and output stay right when workers are killed.

mod exact;
mod killer;
mod steps;
mod survival;

use std::collections::BTreeMap;
use std::path::Path;

use gale_tests::{Counts, Status, files_under, read_rows};

const INTERVAL: &str = "topology.state.checkpoint.interval.ms";

fn checkpoint(status: &Status) -> u64 {
    status.0["checkpoint"]["number"].as_u64().unwrap_or(0)
}

/// The counts that were written for each word, lowest first. The files of different tasks overlap in time.
fn updates(folder: &Path) -> BTreeMap<String, Vec<u64>> {
    let mut updates = BTreeMap::<_, Vec<_>>::new();
    for row in read_rows(folder) {
        updates.entry(row["word"].as_str().unwrap().to_owned()).or_default().push(row["count"].as_u64().unwrap());
    }
    updates.values_mut().for_each(|counts| counts.sort_unstable());
    updates
}

/// Asserts that each word has one row for each count up to its total.
#[track_caller]
fn assert_every_update_once(folder: &Path, expected: &Counts) {
    let mut updates = updates(folder);
    for (word, total) in expected {
        let counts = updates.remove(word).unwrap_or_default();
        assert!(counts.iter().copied().eq(1..=*total), "`{word}` occurs {total} times, but has {counts:?}");
    }
    assert!(updates.is_empty(), "made up: {updates:?}");
}

#[track_caller]
fn assert_nothing_staged(folder: &Path) {
    let mut staged = files_under(folder);
    staged.retain(|file| file.file_name().unwrap().to_string_lossy().starts_with('.'));
    assert!(staged.is_empty(), "left behind: {staged:?}");
}
