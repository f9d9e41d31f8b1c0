//! Stops readers at any line, and starts others from their positions.

use std::fs;
use std::io::Write;
use std::path::Path;

use gale_dataplane::Result;
use tempfile::tempdir;

use super::input::{InputFile, Position, SPLITS};
use super::layout::Layout;
use super::matching_files;
use super::outlet::Outlet;
use super::reader::Reader;
use crate::records::{Format, Malformed, Record};

#[derive(Default)]
struct Job {
    passes: u64,
    saved: Vec<Position>,
    lines: Vec<String>,
}

impl Job {
    fn new(passes: u64) -> Self {
        Self { passes, ..Self::default() }
    }

    /// Each task starts from what was saved, and takes at most `budget()` lines.
    fn run(&mut self, folder: &Path, tasks: u32, whole: bool, mut budget: impl FnMut() -> usize) -> Result {
        let (mut saved, mut layout) = (Vec::new(), Layout::of(Format::Lines, &[]));
        for task in 0..tasks {
            let files = matching_files(folder, "*")?.into_iter().map(|path| {
                let name = path.file_name().unwrap().to_string_lossy().into_owned();
                InputFile::new(name, path, task * SPLITS / tasks..(task + 1) * SPLITS / tasks, whole, &layout).unwrap()
            });
            let mut reader = Reader::new(files.collect(), self.passes, whole);
            reader.rewind(&self.saved)?;
            let most = self.lines.len().saturating_add(budget());
            while self.lines.len() < most && reader.step(&mut layout, &mut self.lines)? {}
            saved.extend(reader.positions());
        }
        self.saved = saved;
        Ok(())
    }

    fn finish(&mut self, folder: &Path) -> Result {
        self.run(folder, 2, false, || usize::MAX)
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(text.as_bytes()).and_then(|()| zipped.finish()).unwrap()
}

#[test]
fn every_line_is_read_once_a_pass_however_often_the_tasks_change() {
    for seed in 0..40 {
        let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let (mut job, mut expected) = (Job::new(random.u64(1..=3)), Vec::new());
        for file in 0..random.usize(1..5) {
            let mut line = |number| {
                let longest = *random.choice(&[1, 1, 50, 9000, 9000, 9000, 9000, 90_000]).unwrap();
                format!("{file} {number} {}", "é".repeat(random.usize(..longest)))
            };
            let lines: Vec<_> = (0..[60, 1, 25, 3][file]).map(&mut line).collect();
            let ending = ["\n", "\r\n"][random.usize(..2)];
            let [mark, last] = ["\u{feff}", ending].map(|text| if random.bool() { text } else { "" });
            let text = format!("{mark}{}{last}", lines.join(ending));
            let bytes = match random.u8(..5) {
                0 => gzip(&text),
                1 if !mark.is_empty() => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                _ => text.into_bytes(),
            };
            fs::write(folder.path().join(file.to_string()), bytes).unwrap();
            (0..job.passes).for_each(|_| expected.extend(lines.clone()));
        }
        for _ in 0..8 {
            job.run(folder.path(), random.u32(1..7), random.u8(..4) == 0, || random.usize(..12)).unwrap();
        }
        job.finish(folder.path()).and_then(|()| job.finish(folder.path())).unwrap();
        job.lines.sort();
        expected.sort();
        assert!(job.lines == expected, "seed {seed}: {} lines of {}", job.lines.len(), expected.len());
    }
}

/// Reads some lines of the file `a`, changes it, and reads to the end.
fn resume(before: &str, lines: usize, after: Option<&str>) -> Result<String> {
    let (folder, mut job) = (tempdir()?, Job::new(1));
    let path = folder.path().join("a");
    fs::write(&path, before)?;
    job.run(folder.path(), 1, false, || lines)?;
    after.map_or_else(|| fs::remove_file(&path), |after| fs::write(&path, after))?;
    fs::write(folder.path().join("b"), "new")?;
    job.run(folder.path(), 1, false, || usize::MAX).map(|()| job.lines.join(" "))
}

#[test]
fn what_has_been_added_is_read_on_resume() {
    for (before, after) in
        [("1\n2\n", "1\n2\n3"), ("1\n2", "1\n2\r\n3\n"), ("\u{feff}", "\u{feff}1\n2\n3"), ("", "1\n2\n3")]
    {
        for lines in 0..4 {
            assert_eq!(resume(before, lines, Some(after)).unwrap(), "1 2 3 new", "{before:?} {lines}");
        }
    }
    assert_eq!(resume("1\n2", 1, Some("1\n22")).unwrap(), "1 22 new");
    assert_eq!(resume("1\n2", 2, None).unwrap(), "1 2 new");
}

#[test]
fn a_file_that_would_be_misread_is_refused_by_name() {
    let refusal = |lines, after| resume("1\n2", lines, after).unwrap_err().to_string();
    assert!(refusal(1, Some("1\n")).contains("/a: it has shrunk from 3 to 2 bytes"));
    assert!(refusal(1, Some("7\n8\n9")).contains("/a: it has been replaced"));
    assert!(refusal(2, Some("1\n22")).contains("/a: its last line, which had been read, has grown"));
    assert!(refusal(1, None).starts_with("a was partly read"));
}

#[test]
fn a_line_that_cannot_be_read_is_named_and_the_rest_are_read() {
    let (folder, mut job) = (tempdir().unwrap(), Job::new(1));
    let (fine, long) = ("fine\n".repeat(30_000), "b".repeat(61 << 20));
    let parts = [fine.as_bytes(), b"caf\xe9\n\xff\nfine\n", long.as_bytes(), b"\nlast\n\xff"];
    fs::write(folder.path().join("a"), parts.concat()).unwrap();
    job.run(folder.path(), 1, false, || usize::MAX).and_then(|()| job.finish(folder.path())).unwrap();
    let expected = [
        "a, line 30001: it is not UTF-8 text",
        "a, line 30002: it is not UTF-8 text",
        "fine",
        "a, line 30004: it is longer than 60 MiB",
        "last",
        "a, line 30006: it is not UTF-8 text",
    ];
    assert_eq!(job.lines[30_000..], expected);
}

#[test]
fn joined_archives_are_read_whole_and_one_that_is_cut_short_is_refused() {
    let (folder, mut job) = (tempdir().unwrap(), Job::new(1));
    let joined = [gzip("1\n"), gzip("2\n")].concat();
    fs::write(folder.path().join("a.gz"), &joined).unwrap();
    job.finish(folder.path()).unwrap();
    assert_eq!(job.lines, ["1", "2"]);
    fs::write(folder.path().join("a.gz"), &joined[..joined.len() - 9]).unwrap();
    assert!(Job::new(1).finish(folder.path()).unwrap_err().to_string().contains("/a.gz: "));
}

/// Takes each line for its event time, and notes whose turn it is.
#[derive(Default)]
struct Turns(String, Option<i64>);

impl Outlet for Turns {
    fn emit(&mut self, record: &Record<'_>) {
        self.1 = gale_dataplane::event_time(gale_dataplane::AsValue::as_value(&record[0]));
    }

    fn refuse(&mut self, _: &[u8], _: &dyn std::fmt::Display, cause: Malformed) -> Result {
        Err(cause.into())
    }

    fn take_time(&mut self) -> Option<i64> {
        self.1.take()
    }

    fn read_split(&mut self, split: u64) {
        self.0.push(['a', 'b', 'c'][split as usize]);
    }

    fn report(&mut self, message: String) {
        self.0 += &message;
    }
}

#[test]
fn the_file_that_is_furthest_behind_in_event_time_is_read_next() {
    let (folder, mut layout) = (tempdir().unwrap(), Layout::of(Format::Lines, &[]));
    let files = [("a", 0, 3), ("b", 1, 3), ("c", 500_000, 1)].map(|(name, first, step)| {
        let path = folder.path().join(name);
        fs::write(&path, (0..50_000).map(|line| format!("{:015}\n", first + line * step)).collect::<String>()).unwrap();
        InputFile::new(name.into(), path, 0..SPLITS, true, &layout).unwrap()
    });
    let (mut reader, mut turns) = (Reader::new(files.into(), 1, true), Turns::default());
    while reader.step(&mut layout, &mut turns).unwrap() {}
    assert_eq!(turns.0, ["abc", &"ab".repeat(13), &"c".repeat(13)].concat());
}
