//! A log that is followed into files, on a cluster.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gale_tests::{Topology, files_under, read_rows, wait_for};

use super::assert_mentions;
use crate::cluster;

fn append(path: &Path, numbers: Range<u64>) {
    let text: String = numbers.map(|number| format!("{number}\n")).collect();
    File::options().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn numbers_in(folder: &Path) -> Vec<u64> {
    read_rows(folder).iter().map(|row| row["line"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn each_line_is_written_once_through_rotation_a_crash_and_a_kill_with_no_wait() {
    let cluster = cluster(1);
    let (log, output) = (cluster.write("logs/app.log", ""), cluster.path("out"));
    let topology =
        Topology::copy("tail", &log, &output).option("lines", "follow", true).option("out", "roll_every", "1h");
    let topology = topology.config("topology.state.checkpoint.interval.ms", 100);
    cluster.write("job.json", topology.to_string());
    let is_hidden = |file: &PathBuf| file.file_name().unwrap().as_encoded_bytes()[0] == b'.';
    let wait_for_commit = |number: u64| {
        let open = || files_under(&output).into_iter().filter(|file| file.extension().unwrap() != "staged");
        let look =
            || open().any(|file| fs::read_to_string(file).is_ok_and(|text| text.contains(&format!("\"{number}\""))));
        wait_for(&format!("line {number} is committed"), look, |found| *found);
    };

    append(&log, 0..100);
    cluster.gale("submit job.json").succeeds();
    wait_for_commit(99);
    append(&log, 100..200);
    fs::rename(&log, log.with_extension("log.1")).unwrap();
    append(&log, 200..300);
    cluster.kill_worker(&cluster.wait_until("tail", "it has a worker", |it| it.has_all_workers()).worker_of("lines"));
    wait_for_commit(299);

    append(&log, 300..400);
    cluster.gale("kill tail -w 0").succeeds();
    wait_for("no file is hidden", || files_under(&output), |files| !files.iter().any(is_hidden));
    assert!(numbers_in(&output).len() >= 300);
    fs::copy(&log, log.with_extension("log.2")).unwrap();
    File::create(&log).unwrap();
    append(&log, 400..500);

    assert_mentions(&cluster.gale("submit job.json").fails(), &["--resume", "--fresh"]);
    cluster.write("job.json", topology.clone().option("out", "roll_every", "300ms").to_string());
    cluster.gale("submit job.json --resume").succeeds();
    let mut numbers = wait_for("the last file is final", || numbers_in(&output), |numbers| numbers.contains(&499));
    numbers.sort_unstable();
    assert_eq!(numbers, (0..500).collect::<Vec<_>>());

    for (path, clue) in [("-", "only `gale local`"), ("logs/app.log", "would never grow")] {
        assert_mentions(&cluster.api().submit(topology.clone().option("lines", "path", path)).is_refused(400), &[clue]);
    }
    let listed = cluster.api().get("/api/v1/components").has_status(200).json();
    assert_eq!(listed, cluster.gale("components").json());
}
