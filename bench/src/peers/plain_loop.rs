//! The limit: each thread counts its own lines in its own table, and nothing is exchanged.

use std::thread;

use super::{Part, Tally, share};
use crate::Result;

pub(super) fn count(lines: &[&str], part: &Part) -> Result<Vec<Tally>> {
    thread::scope(|scope| {
        let start = |index| scope.spawn(move || Tally::time(|| tally(share(lines, index, part.threads), part.passes)));
        let threads: Vec<_> = (0..part.threads).map(start).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| "a thread panicked".into())).collect()
    })
}

fn tally(lines: &[&str], passes: u64) -> foldhash::HashMap<String, u64> {
    let mut counts = foldhash::HashMap::<String, u64>::default();
    for _ in 0..passes {
        for word in lines.iter().flat_map(|line| line.split_ascii_whitespace()) {
            match counts.get_mut(word) {
                Some(count) => *count += 1,
                None => drop(counts.insert(word.to_owned(), 1)),
            }
        }
    }
    counts
}
