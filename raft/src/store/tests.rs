//! openraft's conformance suite, and what it leaves out: reopening, damage and the bytes on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs};

use futures_util::stream;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{BasicNode, EntryPayload, LogIdOptionExt, RaftLogReader, RaftSnapshotBuilder, StorageError};
use tempfile::TempDir;

use super::*;
use crate::tests::command;
use crate::types::{LogEntry, LogId, Proposal, Types, Vote};

struct Builder;

impl StoreBuilder<Types, Log, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        let store = Store::open(folder.path()).unwrap();
        Ok((folder, store.log, store.machine))
    }
}

fn log_id(index: u64) -> LogId {
    openraft::testing::log_id::<Types>(2, 7, index)
}

fn entry(index: u64, name: &str) -> LogEntry {
    LogEntry { log_id: log_id(index), payload: EntryPayload::Normal(Proposal(command(name))) }
}

async fn apply(machine: &mut Machine, entry: LogEntry) {
    machine.apply(stream::iter([Ok((entry, None))])).await.unwrap();
}

fn names(machine: &Machine) -> Vec<String> {
    machine.subscribe().borrow().members.keys().cloned().collect()
}

/// A closed folder with a vote, entries 2 and 3, and a snapshot through entry 1. Returns the node's id too.
async fn used_folder() -> (TempDir, u64) {
    let folder = TempDir::new().unwrap();
    let Store { identity, mut log, mut machine } = Store::open(folder.path()).unwrap();
    log.save_vote(&Vote::new_committed(2, 7)).await.unwrap();
    log.blocking_append((0..6).map(|index| entry(index, &"long".repeat(5000)))).await.unwrap();
    log.truncate_after(Some(log_id(2))).await.unwrap();
    log.blocking_append([entry(3, "short")]).await.unwrap();
    apply(&mut machine, entry(1, "kept")).await;
    machine.build_snapshot().await.unwrap();
    log.purge(log_id(1)).await.unwrap();
    log.save_committed(Some(log_id(2))).await.unwrap();
    log.close().await;
    (folder, identity.get().id)
}

#[tokio::test]
async fn openrafts_storage_suite_passes() {
    Suite::test_all(Builder).await.unwrap();
}

#[tokio::test]
async fn everything_is_there_after_reopening() {
    let (folder, id) = used_folder().await;
    let Store { identity, mut log, mut machine } = Store::open(folder.path()).unwrap();
    assert_eq!(identity.get().id, id);
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new_committed(2, 7)));
    assert_eq!(log.read_committed().await.unwrap(), Some(log_id(2)));
    assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(log_id(1)));
    let expected = vec![entry(2, &"long".repeat(5000)), entry(3, "short")];
    assert!(record::seal(&log.try_get_log_entries(..).await.unwrap()).unwrap() == record::seal(&expected).unwrap());
    assert_eq!(machine.applied_state().await.unwrap().0, Some(log_id(1)));
    assert_eq!(names(&machine), ["kept"]);
}

/// Appends, snapshots and purges, and prints each index once it is confirmed. It ends when nobody listens.
async fn write_until_killed(folder: &Path) {
    let Store { mut log, mut machine, .. } = Store::open(folder).unwrap();
    for index in log.get_log_state().await.unwrap().last_log_id.next_index().. {
        log.blocking_append([entry(index, &"x".repeat(index as usize * 7919 % 30_000))]).await.unwrap();
        log.save_committed(Some(log_id(index))).await.unwrap();
        println!("confirmed {index}");
        if index % 16 == 15 {
            apply(&mut machine, entry(index, "applied")).await;
            machine.build_snapshot().await.unwrap();
            log.purge(log_id(index - 4)).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_killed_process_loses_nothing_that_it_confirmed() {
    const FOLDER_VARIABLE: &str = "GALE_TEST_LOG_FOLDER";
    if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
        return write_until_killed(folder.as_ref()).await;
    }
    let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..10 {
        let mut writer = Command::new(env::current_exe().unwrap())
            .args(["a_killed_process_loses_nothing", "--nocapture"])
            .env(FOLDER_VARIABLE, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut confirmed = lines.filter_map(|line| line.strip_prefix("confirmed ")?.parse::<u64>().ok());
        let seen = confirmed.nth(random.usize(..40));
        writer.kill().unwrap();
        writer.wait().unwrap();
        let last = confirmed.last().or(seen).expect("the writer confirmed nothing");

        let mut log = Store::open(folder.path()).unwrap().log;
        assert!(log.get_log_state().await.unwrap().last_log_id >= Some(log_id(last)));
        log.close().await;
    }
}

#[tokio::test]
async fn large_entries_stay_out_of_the_files_that_sled_never_syncs() {
    let folder = TempDir::new().unwrap();
    let mut log = Store::open(folder.path()).unwrap().log;
    log.blocking_append((0..4).map(|index| entry(index, &"x".repeat(600 << 10)))).await.unwrap();
    assert_eq!(fs::read_dir(folder.path().join("log/blobs")).unwrap().count(), 0);
    assert_eq!(log.limited_get_log_entries(0, 4).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_slow_build_does_not_replace_a_newer_snapshot() {
    let folder = TempDir::new().unwrap();
    let Store { log, mut machine, .. } = Store::open(folder.path()).unwrap();
    apply(&mut machine, entry(1, "old")).await;
    let mut slow = machine.get_snapshot_builder().await;
    let newer = crate::types::SnapshotMeta { last_log_id: Some(log_id(9)), ..Default::default() };
    machine.install_snapshot(&newer, Arc::default()).await.unwrap();
    slow.build_snapshot().await.unwrap();
    log.close().await;
    assert_eq!(Store::open(folder.path()).unwrap().machine.applied_state().await.unwrap().0, Some(log_id(9)));
}

#[tokio::test]
async fn a_damaged_or_missing_file_is_refused_by_name() {
    let damages: [fn(&Path, Vec<u8>); 3] = [
        |path, _| fs::remove_file(path).unwrap(),
        |path, bytes| fs::write(path, &bytes[..bytes.len().min(20_000) - 1]).unwrap(),
        |path, mut bytes| {
            let middle = (bytes.len() / 2).min(20_000);
            bytes[middle] ^= 1;
            fs::write(path, bytes).unwrap();
        },
    ];
    for name in ["identity", "snapshot", "log/db"] {
        for (number, damage) in damages.iter().enumerate() {
            let (folder, _) = used_folder().await;
            let file = folder.path().join(name);
            damage(&file, fs::read(&file).unwrap());
            for _ in 0..2 {
                let error = Store::open(folder.path()).err();
                assert!(
                    matches!(&error, Some(FatalError::Corrupt { path, .. }) if *path == file),
                    "{name}, damage {number}: {error:?}"
                );
            }
        }
    }
}

/// sled drops what it cannot read, at its end or in its middle, and carries on.
#[tokio::test]
async fn a_flipped_bit_anywhere_in_the_log_is_refused_or_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let Store { mut log, .. } = Store::open(folder.path()).unwrap();
    for index in 0..60 {
        log.save_vote(&Vote::new_committed(index + 2, 7)).await.unwrap();
        log.blocking_append([entry(index, &"x".repeat(9000))]).await.unwrap();
    }
    let contents = async |log: &mut Log| {
        let all = record::seal(&(log.read_vote().await.unwrap(), log.try_get_log_entries(..).await.unwrap())).unwrap();
        log.close().await;
        all
    };
    let (expected, mut random, mut refused) = (contents(&mut log).await, fastrand::Rng::with_seed(1), 0);
    for _ in 0..20 {
        let copy = TempDir::new().unwrap();
        assert!(Command::new("cp").arg("-R").arg(folder.path().join(".")).arg(copy.path()).status().unwrap().success());
        let path = copy.path().join("log/db");
        let mut bytes = fs::read(&path).unwrap();
        let place = random.usize(..bytes.len());
        bytes[place] ^= 1 << random.u8(..8);
        fs::write(&path, bytes).unwrap();
        match Store::open(copy.path()) {
            Ok(mut store) => assert!(contents(&mut store.log).await == expected, "byte {place}"),
            Err(FatalError::Corrupt { .. }) => refused += 1,
            Err(error) => panic!("byte {place}: {error}"),
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_folder_in_use_or_of_another_format_is_refused() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("identity");
    let _open = Store::open(folder.path()).unwrap();
    assert_eq!(Store::open(folder.path()).err(), Some(FatalError::InUse(folder.path().to_owned())));

    let (newer, mut bytes) = (TempDir::new().unwrap(), fs::read(path).unwrap());
    let path = newer.path().join("identity");
    bytes[1] = 3;
    let checksum = crc32fast::hash(&[&bytes[..2], &bytes[6..]].concat());
    bytes[2..6].copy_from_slice(&checksum.to_be_bytes());
    fs::write(&path, bytes).unwrap();
    assert_eq!(Store::open(newer.path()).err(), Some(FatalError::Format { path, found: 3 }));
}

/// A failure here means that existing folders can no longer be read: raise `FORMAT_VERSION`.
#[test]
fn the_bytes_on_disk_never_change() {
    fn body(value: &impl serde::Serialize) -> Vec<u8> {
        record::seal(value).unwrap().split_off(6)
    }
    assert_eq!(record::seal(b"123456789").unwrap(), b"\x00\x02\x42\x8f\x4c\x59123456789");
    assert_eq!(body(&Identity { id: 7, cluster: Some(9), ..Identity::default() }), [7, 1, 9, 0, 0, 0]);
    assert_eq!(body(&Vote::new_committed(2, 7)), [2, 7, 1]);
    assert_eq!(body(&LogEntry { log_id: log_id(3), payload: EntryPayload::Blank }), [2, 7, 3, 0]);
    assert_eq!(body(&entry(3, "a")), [&[2, 7, 3, 1][..], &body(&command("a"))].concat());

    let nodes = BTreeMap::from([(7, BasicNode::new("h:1"))]);
    let members = openraft::Membership::new(vec![BTreeSet::from([7])], nodes).unwrap();
    let change = LogEntry { log_id: log_id(3), payload: EntryPayload::Membership(members) };
    assert_eq!(body(&change), [2, 7, 3, 2, 1, 1, 7, 1, 7, 3, b'h', b':', b'1']);

    let mut image = Image::default();
    image.meta.last_log_id = Some(log_id(3));
    assert_eq!(body(&image), [&[1, 2, 7, 3, 0, 0, 0, 0][..], &body(&image.state)].concat());
}
