//! Ends tasks at every step of the sink's work, and starts others in their place.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::commit::Staged;
use super::names::Writer;
use super::rolling::{Plan, Rolling};

const HOUR: Duration = Duration::from_secs(3600);

fn task(folder: &Path, run: u64, attempt: u64, roll_size: u64, inherited: Option<&Staged>) -> Rolling {
    let mut files = Rolling::new(Plan {
        folder: folder.to_owned(),
        writer: Writer::new("job", &format!("job-1-{}", 1000 + run), "out", 0, attempt),
        tasks: 1,
        component: "out".into(),
        extension: "csv",
        header: b"n\n".into(),
        roll_size,
        roll_every: Some(HOUR),
        began: Instant::now(),
    });
    inherited.into_iter().for_each(|staged| files.commit(staged.clone()).unwrap());
    files.restored().unwrap();
    files
}

/// The text of each final file in order, and how many are hidden.
fn contents(folder: &Path) -> (Vec<String>, usize) {
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    let (hidden, shown): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.as_encoded_bytes()[0] == b'.');
    (shown.iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect(), hidden.len())
}

fn stage(files: &mut Rolling, checkpoint: u64, rows: &str) -> Staged {
    rows.split_inclusive('\n').for_each(|row| files.push(row.as_bytes(), Instant::now).unwrap());
    files.stage(checkpoint, Instant::now()).unwrap().unwrap()
}

fn commit(files: &mut Rolling, checkpoint: u64, rows: &str) {
    let staged = stage(files, checkpoint, rows);
    files.commit(staged).unwrap();
}

#[test]
fn a_file_spans_checkpoints_until_it_is_full_or_due() {
    let folder = tempfile::tempdir().unwrap();
    let mut files = task(folder.path(), 0, 0, 8, None);
    commit(&mut files, 1, "1\n");
    commit(&mut files, 2, "2\n3\n");
    files.tick(Instant::now()).unwrap();
    assert_eq!(contents(folder.path()), (Vec::new(), 1));
    commit(&mut files, 3, "a long row\n4\n");
    files.tick(Instant::now() + HOUR).unwrap();
    assert_eq!(contents(folder.path()), (["n\n1\n2\n3\n", "n\na long row\n", "n\n4\n"].map(String::from).into(), 0));
}

#[test]
fn every_committed_row_is_written_once_and_in_order_however_tasks_end() {
    for seed in 0..12 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let (mut committed, mut last, mut run, mut checkpoint) = (0, None, 0, 0);
        let mut replaced: Option<(Rolling, Option<Staged>)> = None;
        for attempt in 0..8 {
            let mut files = task(folder.path(), run, attempt, 30, last.as_ref());
            if let Some((mut replaced, unheard)) = replaced.take() {
                unheard.into_iter().for_each(|staged| replaced.commit(staged).unwrap());
            }
            let unheard = loop {
                let (next, fate) = (committed + random.u32(1..12), random.u8(..6));
                checkpoint += 1;
                let staged =
                    stage(&mut files, checkpoint, &(committed..next).map(|n| format!("{n}\n")).collect::<String>());
                if fate == 0 {
                    break None;
                }
                (committed, last) = (next, Some(staged.clone()));
                if fate == 1 {
                    break Some(staged);
                }
                files.commit(staged).unwrap();
            };
            match random.u8(..3) {
                0 => replaced = Some((files, unheard)),
                1 => std::mem::forget(files),
                _ => run += u64::from(files.finish().is_ok()),
            }
        }
        task(folder.path(), run, 8, 30, last.as_ref()).finish().unwrap();
        let (texts, hidden) = contents(folder.path());
        let rows: Vec<_> = texts.iter().flat_map(|text| text.strip_prefix("n\n").unwrap().lines()).collect();
        assert_eq!(
            (rows, hidden),
            ((0..committed).map(|n| n.to_string()).collect::<Vec<_>>().iter().map(String::as_str).collect(), 0),
            "seed {seed}"
        );
        assert!(texts.iter().all(|text| text.len() <= 30));
    }
}

#[test]
fn a_fresh_run_mends_a_commit_that_was_cut_short_and_spares_a_living_run() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = task(folder.path(), 0, 0, 100, None);
    commit(&mut first, 1, "1\n");
    let staged = stage(&mut first, 2, "234\n");
    task(folder.path(), 1, 0, 100, None);
    assert_eq!(contents(folder.path()), (Vec::new(), 2));

    let open = folder.path().join(&staged.pieces[0].open);
    let aside = fs::read(&open).and_then(|text| fs::remove_file(&open).map(|()| text)).unwrap();
    drop(first);
    fs::write(open, [&aside[..], b"23"].concat()).unwrap();
    task(folder.path(), 2, 0, 100, None);
    assert_eq!(contents(folder.path()), (vec!["n\n1\n234\n".to_owned()], 0));
}

#[test]
fn a_commit_names_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let staged = stage(&mut task(folder.path(), 0, 0, 100, None), 1, "1\n");
    fs::remove_file(folder.path().join(&staged.pieces[0].staged)).unwrap();
    assert!(staged.commit().unwrap_err().to_string().contains(&staged.pieces[0].name));
    fs::write(folder.path().join(&staged.pieces[0].name), "").unwrap();
    staged.commit().unwrap();
}
