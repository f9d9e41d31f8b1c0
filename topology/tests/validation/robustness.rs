//! Damaged and oversized files are refused, never a cause of panic.

use gale_topology::{CheckOptions, Checked, limits};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{WORDCOUNT, outcome, refusal, with_setting};

const TOO_MUCH: &str = "nested more than 32 deep, or is too large with its aliases written out";

#[test]
fn deep_nesting_is_refused() {
    for opening in ["[", "{a: ", "- ", "? "] {
        for depth in [100, 100_000] {
            let message = refusal(&opening.repeat(depth));
            assert!(message.starts_with("line 1: "), "{opening} {depth}: {message}");
        }
    }
    assert!(refusal(&format!("{}{}", "[".repeat(40), "]".repeat(40))).contains(TOO_MUCH));
    let stacked = (1..200).map(|n| format!("k{n}: &a{n} [[[[*a{}]]]]\n", n - 1));
    assert!(refusal(&format!("k0: &a0 x\n{}", stacked.collect::<String>())).contains(TOO_MUCH));
}

#[test]
fn alias_bombs_are_refused() {
    let levels = (1..12).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let many = refusal(&format!("k0: &a0 x\n{}", levels.collect::<String>()));
    assert!(many.contains(TOO_MUCH), "{many}");
    let long = refusal(&format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(10_000)));
    assert!(long.contains(TOO_MUCH), "{long}");
}

#[test]
fn size_is_limited_before_and_after_substitution() {
    let expected = "the file is larger than the limit of 1048576 bytes";
    assert_eq!(refusal(&"#".repeat(limits::FILE_BYTES + 1)), expected);
    let options = CheckOptions { properties: Some(format!("x={}", "y".repeat(10_000))), ..CheckOptions::default() };
    assert_eq!(outcome(&"${x}".repeat(100_000), &options).unwrap_err(), expected);
}

#[test]
fn a_file_that_is_all_mistakes_gets_a_short_answer() {
    let keys: String = (0..5_000).map(|n| format!("k{n}: 1\n")).collect();
    assert_eq!(refusal(&keys).lines().count(), limits::PROBLEMS);
    assert!(refusal(&with_setting(&format!("topology.workers: {}", "x".repeat(10_000)))).len() < 300);
}

const PIECES: &[&str] = &[
    "",
    " ",
    "\n",
    "\t",
    "\0",
    "\u{feff}",
    "é",
    "[]",
    "{}",
    "[[a]]",
    "{a: b}",
    "null",
    "true",
    "-1",
    "0",
    "1e999",
    ".nan",
    "4294967296",
    "99999999999999999999999",
    "&a ",
    "*a",
    "<<",
    "!!binary ",
    "!x ",
    "? ",
    "- ",
    "---",
    "\"",
    "${",
    "id",
    "lines",
    "split",
    "count",
    "includes",
    "className",
    "config",
    "args",
    "FIELDS",
    "DIRECT",
    "errors",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_can_be_stored(
        text in select(vec![WORDCOUNT, include_str!("streamparse.yaml")]),
        edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4),
    ) {
        let mut words: Vec<&str> = text.split_inclusive([' ', '\n', ':', ',', '[', ']']).collect();
        let edits: Vec<_> = edits.iter().map(|(at, piece)| {
            let at = at.index(words.len());
            (at, format!("{piece}{}", &words[at][words[at].len() - 1..]))
        }).collect();
        edits.iter().for_each(|(at, word)| words[*at] = word);
        match outcome(&words.concat(), &CheckOptions::default()) {
            Ok(checked) => {
                let stored = serde_json::to_string(&checked).unwrap();
                prop_assert_eq!(serde_json::from_str::<Checked>(&stored).unwrap(), checked);
            }
            Err(message) => prop_assert!(!message.is_empty()),
        }
    }
}
