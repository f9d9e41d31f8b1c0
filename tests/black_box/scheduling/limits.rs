//! A worker whose programs take too much memory is killed, and that is what its topology says.

use std::fs;
use std::path::{Path, PathBuf};

use gale_tests::{Cluster, Http, Port, Sandbox, Status, Topology, wait_for};
use serde_json::json;

use crate::sandbox;

/// Its bolt's program takes 400 MiB, once the file `grow` exists and it has removed that.
fn hog(sandbox: &Sandbox) -> Topology {
    let script = "import os, sys, time
while not os.path.exists(sys.argv[1]): time.sleep(0.05)
os.remove(sys.argv[1])
hoard = b'x' * (400 << 20)
time.sleep(600)";
    Topology::endless("hog")
        .bolt("child", "shell", json!({ "command": ["python3", "-c", script, sandbox.path("grow")] }))
        .shuffle("lines", "child")
        .config("topology.subprocess.timeout.secs", 600)
        .config("topology.worker.memory.mb", 128)
}

fn running(api: &Http) -> Status {
    wait_for("the worker runs", || Status(api.get("/api/v1/topology/hog").json()), Status::has_all_workers)
}

#[track_caller]
fn assert_killed_for_memory(sandbox: &Sandbox, api: &Http) {
    sandbox.write("grow", "");
    let look = || api.get("/api/v1/topology/hog").json()["workers"][0]["lastExit"].to_string();
    let exit = wait_for("the worker has exited", look, |exit| exit != "null");
    assert!(exit.contains("was killed for memory") && exit.contains("its limit is 128 MiB"), "{exit}");
}

#[test]
fn without_cgroups_the_supervisor_kills_even_a_worker_that_it_adopted() {
    let mut cluster = Cluster::start(sandbox(), 1);
    cluster.submit(hog(&cluster));
    let first = running(cluster.api()).workers();
    cluster.restart("n1");
    cluster.wait_until_settled();

    assert_killed_for_memory(&cluster, cluster.api());
    assert_ne!(running(cluster.api()).workers(), first);
    assert!(cluster.gale("status hog").succeeds().contains("was killed for memory"));
}

/// A version 1 cgroup that this test has made beneath its own.
struct Group(PathBuf);

impl Group {
    fn make(controller: &str) -> Option<Self> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let mut lines = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        let (_, own) = lines.find(|(controllers, _)| controllers.split(',').any(|name| name == controller))?;
        let folder =
            Path::new("/sys/fs/cgroup").join(controller).join(own).join(format!("gale-test-{}", std::process::id()));
        fs::create_dir(&folder).ok().map(|()| Self(folder))
    }

    fn children(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|it| it.is_dir())
            .collect()
    }

    /// Files of its only child.
    fn of_child<const N: usize>(&self, files: [&str; N]) -> [String; N] {
        let [child] = &self.children()[..] else { panic!("not one child: {:?}", self.children()) };
        files.map(|file| fs::read_to_string(child.join(file)).unwrap().trim().to_owned())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let is_gone = |folder: &PathBuf| fs::remove_dir(folder).is_ok();
        wait_for(
            "the test's cgroups are removed",
            || self.children().iter().chain([&self.0]).all(is_gone),
            |gone| *gone,
        );
    }
}

#[test]
fn with_cgroups_a_node_heeds_its_own_and_gives_a_worker_one_beneath_it() {
    let Some((memory, cpu)) = Group::make("memory").zip(Group::make("cpu")) else {
        return eprintln!("version 1 cgroups cannot be made here, so only the supervisor's watch is tested");
    };
    fs::write(memory.0.join("memory.limit_in_bytes"), "1000M").unwrap();
    fs::write(cpu.0.join("cpu.cfs_quota_us"), "150000").unwrap();
    // After the groups, so that its processes are gone before they are removed.
    let sandbox = sandbox();
    let (http, peer) = (Port::reserve(), Port::reserve());
    let enter = format!(
        r#"for group in "$1" "$2"; do echo $$ >"$group/cgroup.procs"; done; exec "$0" node --http {http} --peer {peer}"#
    );
    let _node =
        sandbox.program("sh").args(["-c", &enter, env!("CARGO_BIN_EXE_gale")]).args([&memory.0, &cpu.0]).spawn();
    let api = Http::new(format!("http://{http}")).with_token(&sandbox.gale("token").succeeds());
    wait_for("the node is ready", || api.get("/healthz").json(), |health| health["ready"] == true);
    let offer = api.get("/api/v1/cluster/configuration").json();
    assert_eq!(offer["supervisor.memory.capacity.mb"], 1000.0);
    assert!(offer["supervisor.cpu.capacity"].as_f64() <= Some(150.0), "{offer}");

    api.submit(hog(&sandbox).set("child", "cpuLoad", 50).config("worker.cpu.core.upper.limit", 1)).has_status(201);
    let pid = running(&api).workers()[0].pid.to_string();
    let [limit, members] = memory.of_child(["memory.limit_in_bytes", "cgroup.procs"]);
    assert_eq!(limit, (256 << 20).to_string());
    assert!(members.lines().any(|member| member == pid), "{pid} is not among {members}");
    assert_eq!(cpu.of_child(["cpu.shares", "cpu.cfs_quota_us"]), ["512", "100000"]);

    assert_killed_for_memory(&sandbox, &api);
    running(&api);
    api.post("/api/v1/topology/hog/kill/0", "").has_status(200);
    wait_for("the worker's groups are removed", || [memory.children(), cpu.children()].concat(), Vec::is_empty);
}
