//! The input that every row reads, and the counts that it must arrive at.

use std::path::PathBuf;

use gale_tests::{Counts, Sandbox, count_words, prose};

/// A file of lines, read some number of times.
pub struct Workload {
    /// The `gale` binary under test.
    pub gale: PathBuf,
    /// The file.
    pub input: PathBuf,
    /// How many times it is read.
    pub passes: u64,
    /// The right answer.
    pub expected: Counts,
    _folder: Sandbox,
}

impl Workload {
    /// Writes a file of `lines` lines, to be repeated until at least `words` words have been read.
    pub fn generate(gale: PathBuf, lines: usize, words: u64) -> Self {
        let text = prose(lines);
        let passes = words.div_ceil(text.split_whitespace().count() as u64).max(1);
        let folder = Sandbox::new(&gale);
        let input = folder.write("input.txt", &text);
        Self { gale, input, passes, expected: count_words(&text, passes), _folder: folder }
    }

    /// The words in all passes.
    pub fn words(&self) -> u64 {
        self.expected.values().sum()
    }
}
