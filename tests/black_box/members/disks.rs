//! Files in a node's data folder are damaged, and its disk fills up.

use std::fs;
use std::path::{Path, PathBuf};

use gale_tests::{Cluster, Topology, files_under, wait_for};

use super::{Copy, data, members, row, wait_for_members};
use crate::cluster;

const DAMAGES: [fn(&mut Vec<u8>); 3] =
    [|bytes| bytes.truncate(used(bytes) / 2), |bytes| bytes.fill(0), |bytes| flip(bytes)];

/// The length without the zeros that pad it.
fn used(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}

fn flip(bytes: &mut [u8]) {
    let middle = used(bytes) / 2;
    bytes.get_mut(middle).into_iter().for_each(|byte| *byte ^= 4);
}

fn damage(file: &Path, how: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    how(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Starts the only node. Returns its refusal, or nothing once it has a leader.
fn try_start(cluster: &mut Cluster) -> Option<String> {
    cluster.restart("n1");
    let look = || (cluster.node("n1").process().is_running(), cluster.api().get("/healthz").json()["ready"] == true);
    let (_, is_ready) = wait_for("it starts or refuses", look, |(runs, is_ready)| !runs || *is_ready);
    (!is_ready).then(|| cluster.ending("n1").fails())
}

#[test]
fn a_lone_node_either_has_everything_or_names_the_damaged_file() {
    let mut cluster = cluster(1);
    // It fits on no node, so no worker has to start each time.
    cluster.submit(Topology::endless("first").set("split", "cpuLoad", 1_000_000));
    cluster.restart("n1");
    cluster.wait_until_settled();
    cluster.submit(Topology::endless("last").set("split", "cpuLoad", 1_000_000));
    cluster.kill_machine("n1");
    let folder = data(&cluster, "n1").join("raft");
    let saved: Vec<(PathBuf, Vec<u8>)> =
        files_under(&folder).into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect();

    let mut refusals = 0;
    for (file, how) in saved.iter().flat_map(|(file, _)| DAMAGES.map(|how| (file, how))) {
        files_under(&folder).iter().for_each(|file| fs::remove_file(file).unwrap());
        saved.iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
        damage(file, how);
        if let Some(message) = try_start(&mut cluster) {
            let names_it = message.contains(&format!("{} is damaged", file.display()));
            assert!(names_it && message.contains("gale cluster restore"), "{}: {message}", file.display());
            refusals += 1;
        } else {
            for name in ["first", "last"] {
                cluster.api().get(&format!("/api/v1/topology/{name}")).has_status(200);
            }
            cluster.kill_machine("n1");
        }
    }
    assert!(refusals >= 8, "only {refusals} damages were refused");

    fs::remove_dir_all(&folder).unwrap();
    fs::create_dir_all(data(&cluster, "n1").join("topologies/first-1-1")).unwrap();
    assert!(try_start(&mut cluster).is_some_and(|message| message.contains("raft is damaged")));
}

#[test]
fn a_damaged_member_is_repaired_from_the_others() {
    let mut cluster = cluster(3);
    let copy = Copy::start(&cluster);
    for (file, how) in ["log/db", "identity", "synced"].into_iter().zip(DAMAGES) {
        let old_id = row(&members(&cluster), "n3")["id"].clone();
        cluster.kill_node("n3");
        let file = data(&cluster, "n3").join("raft").join(file);
        damage(&file, how);
        let of_workers = files_under(&data(&cluster, "n3").join("topologies"));
        of_workers
            .iter()
            .filter(|file| file.extension().is_some_and(|end| end == "pid"))
            .for_each(|it| damage(it, how));

        cluster.restart("n3");

        wait_for("it has a new id", || row(&members(&cluster), "n3")["id"].clone(), |id| id.is_u64() && *id != old_id);
        wait_for_members(&cluster, &["n1", "n2", "n3"], &[]);
        assert!(cluster.node("n3").process().stderr().contains(&format!("{} is damaged", file.display())));
        copy.check();
    }
}

#[test]
fn founders_that_lose_their_logs_rejoin_a_majority_and_never_found_anew() {
    let mut cluster = cluster(3);
    let lose_log = |cluster: &mut Cluster, name: &str| {
        cluster.kill_machine(name);
        fs::remove_dir_all(data(cluster, name).join("raft")).unwrap();
        fs::create_dir_all(data(cluster, name).join("topologies/job-1-1")).unwrap();
    };
    let old_id = row(&members(&cluster), "n3")["id"].clone();
    lose_log(&mut cluster, "n3");
    cluster.restart("n3");
    wait_for("it has a new id", || row(&members(&cluster), "n3")["id"].clone(), |id| id.is_u64() && *id != old_id);
    wait_for_members(&cluster, &["n1", "n2", "n3"], &[]);

    cluster.kill_machine("n3");
    lose_log(&mut cluster, "n1");
    lose_log(&mut cluster, "n2");
    cluster.restart("n1");
    cluster.restart("n2");
    for name in ["n1", "n2"] {
        assert!(cluster.ending(name).fails().contains("raft is damaged"));
    }
}

#[test]
fn a_topologys_damaged_files_are_unpacked_anew() {
    let mut cluster = cluster(1);
    cluster.write("in.txt", "whole\n".repeat(100));
    cluster.write("job.json", Topology::copy("job", "in.txt", cluster.path("out")).to_string());
    cluster.gale("submit job.json --inactive").succeeds();
    cluster.wait_until("job", "has its worker", gale_tests::Status::has_all_workers);
    cluster.kill_machine("n1");
    let files = files_under(&data(&cluster, "n1").join("topologies"));
    damage(files.iter().find(|file| file.ends_with("in.txt")).unwrap(), DAMAGES[0]);

    cluster.restart("n1");
    cluster.wait_until_settled();
    cluster.gale("activate job").succeeds();

    cluster.wait_for_state("job", "FINISHED");
    assert_eq!(gale_tests::read_rows(&cluster.path("out")).len(), 100);
}

/// The small disk is a mount that only one helper process sees, so it goes with that process.
#[cfg(feature = "full")]
#[test]
fn a_full_disk_stops_a_node_with_the_remedy_and_loses_nothing() {
    let mut cluster = cluster(1);
    super::wipe(&mut cluster, "n1");
    let script = r#"mount -t tmpfs -o size=16m small "$0" && echo mounted && exec sleep 600"#;
    let helper = cluster.program("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
    let helper = helper.arg(cluster.home("disk")).spawn();
    wait_for("the disk is there", || (helper.stdout(), helper.stderr()), |(out, _)| out.contains("mounted"));
    let disk = PathBuf::from(format!("/proc/{}/root{}", helper.pid(), cluster.home("disk").display()));
    std::os::unix::fs::symlink(&disk, data(&cluster, "n1")).unwrap();
    assert_eq!(try_start(&mut cluster), None);

    let job = |number| Topology::endless(&format!("job{number}")).set("split", "cpuLoad", 1_000_000);
    cluster.submit(job(0));
    fs::write(disk.join("filler"), vec![1; 16 << 20]).unwrap_err();
    let acknowledged = (1..1000).find(|number| cluster.api().submit(job(*number)).status != 201).unwrap();

    for message in [cluster.ending("n1").fails(), try_start(&mut cluster).unwrap()] {
        assert!(["/data/raft/", "No space left", "free some space"].iter().all(|it| message.contains(it)), "{message}");
    }
    fs::remove_file(disk.join("filler")).unwrap();
    assert_eq!(try_start(&mut cluster), None);
    for number in 0..acknowledged {
        cluster.api().get(&format!("/api/v1/topology/job{number}")).has_status(200);
    }
}
