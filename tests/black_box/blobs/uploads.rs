//! Uploads that are large, broken, too much for the disk, or reach outside their folder.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;

use gale_tests::{Cluster, Reply, Sandbox, Topology, wait_for};

use super::{files, wait_until_clear};
use crate::cluster;

const PART: &str = "--b\r\nContent-Disposition: form-data; name=";

/// `job.json`, with a `resources/` of this many MiB that do not compress.
fn write_heavy_job(sandbox: &Sandbox, mebibytes: usize) {
    sandbox.write("job.json", Topology::endless("job").to_string());
    let (mut file, mut block) = (File::create(sandbox.write("resources/model", "")).unwrap(), vec![0; 1 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut block);
    (0..mebibytes).for_each(|_| file.write_all(&block).unwrap());
}

fn submit_archive(cluster: &Cluster, entries: &[(&str, tar::EntryType, &str)]) -> Reply {
    let mut body =
        format!("{PART}\"topology\"\r\n\r\n{}\r\n{PART}\"resources\"\r\n\r\n", Topology::endless("job")).into_bytes();
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(&mut body, Default::default()));
    for (path, kind, target) in entries {
        // The builder's own setters refuse such paths.
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, std::io::empty()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
    body.extend(b"\r\n--b--\r\n");
    cluster.api().clone().with_header("Content-Type", "multipart/form-data; boundary=b").post("/api/v1/topology", body)
}

#[test]
fn a_broken_upload_and_an_archive_that_reaches_outside_leave_nothing() {
    use tar::EntryType::{Link, Regular, Symlink};

    let cluster = cluster(1);
    let kept = cluster.write("outside/kept", "untouched");
    let (outside, stray) = (cluster.path("outside"), cluster.path("outside/stray"));
    let [kept_path, outside_path, stray_path] = [&kept, &outside, &stray].map(|path| path.to_str().unwrap());
    for entries in [
        &[("../stray", Regular, "")][..],
        &[(stray_path, Regular, "")],
        &[("door", Symlink, outside_path), ("door/stray", Regular, "")],
        &[("door", Symlink, kept_path), ("door", Regular, "")],
        &[("same", Link, kept_path)],
    ] {
        assert!(submit_archive(&cluster, entries).is_refused(400).contains("resources"), "{entries:?}");
    }
    assert!(!stray.exists() && fs::read_to_string(kept).unwrap() == "untouched");

    let mut socket = TcpStream::connect(cluster.node("n1").http.to_string()).unwrap();
    let token = cluster.gale("token").succeeds();
    let head = "POST /api/v1/topology HTTP/1.1\r\nHost: gale\r\nContent-Type: multipart/form-data; boundary=b\r\n";
    write!(socket, "{head}Authorization: Bearer {}\r\nContent-Length: 99999999\r\n\r\n", token.trim()).unwrap();
    write!(socket, "{PART}\"resources\"\r\n\r\n{}", "x".repeat(3 << 20)).unwrap();
    wait_for("the upload is on disk", || files(&cluster, "n1", "scratch"), |files| !files.is_empty());
    drop(socket);
    wait_until_clear(&cluster, "n1");
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_artifact_passes_through_little_memory_and_disturbs_nothing() {
    use gale_tests::peak_mib;

    const MEBIBYTES: usize = 96;

    let cluster = cluster(3);
    cluster.submit(Topology::endless("bystander").workers(3));
    let before = cluster.wait_for_flow("bystander", "split");
    write_heavy_job(&cluster, MEBIBYTES);
    let peaks =
        || cluster.names().iter().map(|node| peak_mib(cluster.node(node).process().pid()).unwrap()).collect::<Vec<_>>();
    let at_rest = peaks();

    let (submit, mut client) = (cluster.gale("submit job.json").spawn(), 0.0);
    wait_for("the submit ends", || peak_mib(submit.pid()).map(|peak| client = peak), Option::is_none);
    submit.succeeds();
    cluster.wait_for_flow("job", "split");
    for node in cluster.names() {
        let bytes =
            || files(&cluster, &node, "blobs").iter().flat_map(fs::metadata).map(|file| file.len()).sum::<u64>();
        wait_for(&format!("{node} has a copy"), bytes, |bytes| *bytes >= (MEBIBYTES << 20) as u64);
    }

    let growth: Vec<_> = peaks().iter().zip(at_rest).map(|(now, before)| now - before).collect();
    assert!(
        growth.iter().all(|mib| *mib < MEBIBYTES as f64 * 0.6) && client < MEBIBYTES as f64,
        "nodes {growth:?}, client {client}"
    );
    assert_eq!(cluster.wait_for_flow("bystander", "split").workers(), before.workers());
}

/// The small disk is mounted in a namespace of the node's own, and so goes with it.
#[cfg(all(target_os = "linux", feature = "full"))]
#[test]
fn an_upload_that_would_fill_the_disk_is_refused_and_the_node_goes_on() {
    let (sandbox, http, peer) = (crate::sandbox(), gale_tests::Port::reserve(), gale_tests::Port::reserve());
    let script = format!(
        "mkdir data && mount -t tmpfs -o size=32m tmpfs data && exec \"$0\" node --data-dir data --http {http} --peer {peer}"
    );
    let node = sandbox.program("unshare").args(["-rm", "sh", "-c", &script, env!("CARGO_BIN_EXE_gale")]).spawn();
    let api = gale_tests::Http::new(format!("http://{http}"));
    wait_for(
        "the node is ready",
        || (api.get("/healthz").json(), node.stderr()),
        |(health, _)| health["ready"] == true,
    );
    let submit = || sandbox.gale(&format!("submit job.json --url {http}"));

    // The first is too large to arrive, and the second to be unpacked.
    for mebibytes in [40, 20] {
        write_heavy_job(&sandbox, mebibytes);
        let refusal = submit().fails();
        assert!(refusal.contains("data/scratch") && refusal.contains("free some space"), "{refusal}");
        let left = || gale_tests::files_under(format!("/proc/{}/cwd/data/scratch", node.pid()).as_ref());
        wait_for("nothing is left", left, Vec::is_empty);
    }
    write_heavy_job(&sandbox, 2);
    submit().succeeds();
}
