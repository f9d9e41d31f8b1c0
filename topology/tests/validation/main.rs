//! Tests of topology files and drafts, through the public API.

mod accepted;
mod catalogue;
mod drafts;
mod event_time;
mod flux;
mod guarantees;
mod mistakes;
mod robustness;

use gale_topology::{CheckOptions, Checked, check_file};

use crate::catalogue::Types;

const WORDCOUNT: &str = "\
name: wordcount
config:
  topology.workers: 3
spouts:
  - id: lines
    type: file
    options: { path: book.txt }
bolts:
  - { id: split, type: split, parallelism: 4, options: { field: line, as: word } }
  - { id: count, type: count, parallelism: 2, options: { by: [word], emit: final } }
  - { id: out, type: print }
streams:
  - { from: lines, to: split, grouping: { type: SHUFFLE } }
  - { from: split, to: count, grouping: { type: FIELDS, args: [word] } }
  - { from: count, to: out, grouping: { type: GLOBAL } }
";

/// `text` with the first occurrence of each old piece replaced.
#[track_caller]
fn edited(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "no `{old}` to replace");
        text.replacen(old, new, 1)
    })
}

/// The word count with another line in place of its only setting.
fn with_setting(line: &str) -> String {
    edited(WORDCOUNT, &[("topology.workers: 3", line)])
}

fn outcome(text: &str, options: &CheckOptions) -> Result<Checked, String> {
    check_file(text, options, &Types).map_err(|problems| problems.to_string())
}

#[track_caller]
fn accepted(text: &str) -> Checked {
    outcome(text, &CheckOptions::default()).unwrap()
}

fn refusal(text: &str) -> String {
    outcome(text, &CheckOptions::default()).err().unwrap_or_else(|| "accepted".to_owned())
}

/// Compares the refusals of edits to `text`, given as old piece, new piece and message, and shows all that differ.
#[track_caller]
fn expect_refusals(text: &str, table: &[(&str, &str, &str)]) {
    let results = table.iter().map(|(old, new, expected)| (new, expected, refusal(&edited(text, &[(old, new)]))));
    let wrong = results.filter(|(_, expected, got)| *expected != got);
    let wrong: String = wrong.map(|(new, expected, got)| format!("\n{new}\n  want {expected}\n  got  {got}")).collect();
    assert!(wrong.is_empty(), "{wrong}");
}
