//! Input texts, the independent count of their words, and what a `file` bolt wrote.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::files_under;

/// How often each word occurs.
pub type Counts = BTreeMap<String, u64>;

/// Lines of ten words, drawn by Zipf's law from 50,000 words of 2 to 12 letters. The same every time.
pub fn prose(lines: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut seen = BTreeSet::new();
    let mut vocabulary = Vec::new();
    let mut total_weight = 0.0;
    while vocabulary.len() < 50_000 {
        let word: String = (0..random.usize(2..=12)).map(|_| random.lowercase()).collect();
        if seen.insert(word.clone()) {
            total_weight += 1.0 / seen.len() as f64;
            vocabulary.push((total_weight, word));
        }
    }
    let mut text = String::new();
    for position in 1..=lines * 10 {
        let drawn = random.f64() * total_weight;
        text += &vocabulary[vocabulary.partition_point(|(weight, _)| *weight < drawn)].1;
        text.push(if position % 10 == 0 { '\n' } else { ' ' });
    }
    text
}

/// Counts each run of non-whitespace, as if the text were read `passes` times.
pub fn count_words(text: &str, passes: u64) -> Counts {
    let mut counts = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word).or_default() += passes;
    }
    counts.into_iter().map(|(word, count)| (word.to_owned(), count)).collect()
}

/// Every row in the final `*.jsonl` files of a `file` bolt's folder.
#[track_caller]
pub fn read_rows(folder: &Path) -> Vec<Value> {
    let mut rows = Vec::new();
    for path in files_under(folder) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".jsonl") && !name.starts_with('.') {
            let parse =
                |line| serde_json::from_str::<Value>(line).unwrap_or_else(|e| panic!("{name}: {e}: {line:.200}"));
            rows.extend(fs::read_to_string(&path).expect("output is UTF-8").lines().map(parse));
        }
    }
    rows
}

/// Asserts that a folder holds one `{word, count}` row for each expected word, and nothing else.
#[track_caller]
pub fn assert_counts(folder: &Path, expected: &Counts) {
    let mut found = Counts::new();
    for row in read_rows(folder) {
        let (Some(word), Some(count)) = (row["word"].as_str(), row["count"].as_u64()) else { panic!("bad row {row}") };
        assert!(found.insert(word.to_owned(), count).is_none(), "`{word:.40}` has more than one row");
    }
    assert_same_counts(&found, expected);
}

/// Asserts equality, and shows only the first few differences.
#[track_caller]
pub fn assert_same_counts(found: &Counts, expected: &Counts) {
    let differs = |key: &&String| found.get(*key) != expected.get(*key);
    let wrong: BTreeSet<_> = found.keys().chain(expected.keys()).filter(differs).collect();
    let describe =
        |key: &&String| format!("\n  {:?}: {:?}, not {:?}", format!("{key:.40}"), found.get(*key), expected.get(*key));
    let first: String = wrong.iter().take(10).map(describe).collect();
    assert!(wrong.is_empty(), "{} of {} counts are wrong:{first}", wrong.len(), expected.len());
}
