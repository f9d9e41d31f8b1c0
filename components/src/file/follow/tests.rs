//! Rotates and truncates files under a follower, and restarts it from its traces.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::super::layout::Layout;
use super::follower::Follower;
use super::known::Trace;
use super::sighting::Watch;
use crate::records::Format;

struct Logs {
    folder: TempDir,
    pattern: &'static str,
    layout: Layout,
    follower: Follower,
    now: Instant,
    writes: u64,
    records: Vec<String>,
}

impl Logs {
    fn follow(pattern: &'static str, layout: Layout, files: &[(&str, &str)]) -> Self {
        let (folder, now) = (tempfile::tempdir().unwrap(), Instant::now());
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let follower = Follower::start(Watch::new(folder.path(), pattern, None), now).unwrap();
        Self { folder, pattern, layout, follower, now, writes: 0, records: Vec::new() }
    }

    fn lines(pattern: &'static str, files: &[(&str, &str)]) -> Self {
        Self::follow(pattern, Layout::of(Format::Lines, &[]), files)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The file system's own clock is too coarse to tell these writes apart.
    fn append(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::options().append(true).create(true).open(self.path(name)).unwrap();
        self.writes += 1;
        file.write_all(bytes.as_ref()).unwrap();
        file.set_modified(SystemTime::now() + Duration::from_secs(self.writes)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn truncate(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    fn copy(&mut self, from: &str, to: &str) {
        let bytes = fs::read(self.path(from)).unwrap();
        if !to.ends_with(".gz") {
            return self.append(to, bytes);
        }
        let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
        zipped.write_all(&bytes).unwrap();
        self.append(to, zipped.finish().unwrap());
    }

    /// Lets a second pass, and takes up to `most` steps.
    fn run(&mut self, most: usize) {
        self.now += Duration::from_secs(1);
        let mut steps =
            (0..most).map(|_| self.follower.step(&mut self.layout, &mut self.records, || self.now).unwrap());
        steps.find(Option::is_some);
    }

    /// All that comes in some seconds.
    fn read(&mut self, seconds: u32) -> String {
        (0..seconds).for_each(|_| self.run(usize::MAX));
        std::mem::take(&mut self.records).join(" ")
    }

    fn restart(&mut self, traces: Vec<Trace>) {
        self.follower = Follower::start(Watch::new(self.folder.path(), self.pattern, None), self.now).unwrap();
        self.follower.rewind(traces, self.now);
    }
}

#[test]
fn a_line_waits_for_its_ending_until_its_file_has_been_rotated_and_is_quiet() {
    let mut logs = Logs::lines("app.log", &[("app.log", "1\n2"), ("app.log.1", "old\n")]);
    assert_eq!(logs.read(9), "1");
    logs.append("app.log", "2\n3");
    logs.rename("app.log", "app.log.2");
    logs.append("app.log", "5\n");
    assert_eq!(logs.read(1), "22 5");
    logs.append("app.log.2", "3\n4");
    assert_eq!(logs.read(9), "33 4");
    logs.append("app.log.2", "\n6\n");
    assert_eq!(logs.read(9), "6");
}

#[test]
fn a_truncated_file_is_read_from_its_start_even_if_it_has_grown_past_the_old_end() {
    let mut logs = Logs::follow("a.csv", Layout::of(Format::Csv, &["n"]), &[]);
    let header = format!("{},n\n", "wide".repeat(100));
    for (rows, expected) in [(",1\n,2\n", "1 2"), (",3\n", "3"), (",4\n,5\n,6\n", "4 5 6")] {
        logs.truncate("a.csv");
        logs.append("a.csv", [&header, rows].concat());
        assert_eq!(logs.read(2), expected);
    }
}

#[test]
fn a_file_that_leaves_is_read_to_its_end_and_a_loss_is_reported() {
    let mut logs = Logs::lines("*.log", &[("a.log", "1\n"), ("b.log", "1\n")]);
    assert_eq!(logs.read(1), "1 1");
    logs.append("a.log", "2\n");
    fs::remove_file(logs.path("a.log")).unwrap();
    assert_eq!(logs.read(9), "2");

    logs.append("b.log", "3\n");
    logs.rename("b.log", "archive");
    logs.restart(logs.follower.traces());
    assert_eq!(logs.read(9), "3");

    logs.append("c.log", "4\n5\n");
    logs.run(2);
    logs.truncate("c.log");
    logs.restart(logs.follower.traces());
    assert!(logs.read(9).ends_with("c.log was truncated or removed, and any lines after its line 1 are lost"));
    assert!(logs.follower.traces().is_empty());
}

#[test]
fn lines_written_between_a_copy_and_its_truncation_cause_no_repeats() {
    let mut logs = Logs::lines("app.log", &[("app.log", "1\n")]);
    logs.copy("app.log", "app.log.1");
    logs.append("app.log", "2\n");
    assert_eq!(logs.read(1), "1 2");
    logs.truncate("app.log");
    logs.append("app.log", "3\n");
    assert_eq!(logs.read(9), "3");
}

#[test]
fn every_line_is_read_once_through_rotations_and_returns_to_a_checkpoint() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut logs = Logs::lines(["app.log", "app.log*", "*"][seed as usize % 3], &[("app.log", "0\n")]);
        let (mut written, mut rotations, mut zipped) = (1, 0, 0);
        let mut checkpoint = (logs.follower.traces(), 0);
        for _ in 0..60 {
            match random.u8(..10) {
                0..4 => {
                    let padding = " ".repeat(*random.choice(&[0, 0, 300, 40_000]).unwrap());
                    logs.append("app.log", format!("{written}{padding}\n"));
                    written += 1;
                }
                4 => {
                    rotations += 1;
                    let rotated = format!("app.log.{rotations}");
                    if random.bool() {
                        logs.rename("app.log", &rotated);
                    } else {
                        logs.copy("app.log", &rotated);
                        logs.run(random.usize(..3));
                    }
                    logs.truncate("app.log");
                }
                5 if zipped < rotations => {
                    zipped += 1;
                    logs.copy(&format!("app.log.{zipped}"), &format!("app.log.{zipped}.gz"));
                    logs.run(random.usize(..3));
                    fs::remove_file(logs.path(&format!("app.log.{zipped}"))).unwrap();
                }
                6 => checkpoint = (logs.follower.traces(), logs.records.len()),
                7 => {
                    logs.records.truncate(checkpoint.1);
                    logs.restart(checkpoint.0.clone());
                }
                _ => logs.run(random.usize(..8)),
            }
        }
        let mut read: Vec<u32> = logs.read(9).split_whitespace().map(|word| word.parse().unwrap_or(u32::MAX)).collect();
        read.sort_unstable();
        assert_eq!(read, (0..written).collect::<Vec<_>>(), "seed {seed}");
    }
}
