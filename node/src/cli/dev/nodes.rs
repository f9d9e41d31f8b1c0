//! The node processes of `gale dev`, with their ports and their temporary folder.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use gale_wire::secret::Secret;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde::Serialize;
use tempfile::TempDir;
use tokio::process::{Child, ChildStdin, Command};

use crate::cli::credentials::SECRET_VARIABLE;
use crate::cli::error::{Error, Result};

pub const COUNT: usize = 3;
const FIRST_USUAL_PORT: u16 = 8080;
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_WORDS: usize = 5;

/// Which HTTP ports to take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ports {
    /// From 8080, where the other commands look by default, as far as those are free.
    Usual,
    Free,
}

pub struct Nodes {
    running: Vec<Node>,
    secret: Secret,
    folder: TempDir,
}

#[derive(Serialize)]
pub struct Node {
    pub name: String,
    pub url: String,
    pub pid: u32,
    pub log: PathBuf,
    #[serde(skip)]
    process: Child,
    /// The node stops when this closes, which it does even if this process is killed outright.
    #[serde(skip)]
    lifeline: Option<ChildStdin>,
}

impl Nodes {
    pub fn new(secret: Secret) -> Result<Self> {
        // Workers outlive a node that is killed. This makes them our children then, so that `stop` finds them.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
            .map_err(|cause| Error::system("adopt workers")(cause.into()))?;
        let folder =
            tempfile::Builder::new().prefix("gale-dev-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
        Ok(Self { running: Vec::new(), secret, folder: folder.map_err(Error::system("make a temporary folder"))? })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.running.iter()
    }

    /// The value for `GALE_URL`.
    pub fn urls(&self) -> String {
        self.iter().map(|node| node.url.as_str()).collect::<Vec<_>>().join(",")
    }

    /// Starts a new cluster.
    pub fn start(&mut self, ports: Ports) -> Result<()> {
        let addresses = choose_addresses(ports).map_err(Error::system("find free ports"))?;
        let (http, peers) = addresses.split_at(COUNT);
        for index in 0..COUNT {
            let node = self.spawn(format!("node-{}", index + 1), &http[index], &peers[index], &peers.join(","));
            self.running.push(node.map_err(Error::system("start a node"))?);
        }
        Ok(())
    }

    fn spawn(&self, name: String, http: &str, peer: &str, peers: &str) -> io::Result<Node> {
        let data = self.folder.path().join(&name);
        if data.exists() {
            fs::remove_dir_all(&data)?;
        }
        let log = data.with_extension("log");
        let log_file = File::create(&log)?;
        let mut process = Command::new(std::env::current_exe()?)
            .args(["node", "--stop-with-stdin", "--name", &name, "--http", http, "--peer", peer, "--peers", peers])
            .arg("--data-dir")
            .arg(data)
            .env(SECRET_VARIABLE, self.secret.expose())
            .stdin(Stdio::piped())
            .stdout(log_file.try_clone()?)
            .stderr(log_file)
            // Ctrl-C then reaches this process alone, and a node's exit is never mistaken for a crash.
            .process_group(0)
            .spawn()?;
        let (pid, lifeline) = (process.id().unwrap_or_default(), process.stdin.take());
        Ok(Node { name, url: format!("http://{http}"), pid, log, process, lifeline })
    }

    /// Waits for a node to end and says how it did, or returns `None` if none is left.
    pub async fn next_exit(&mut self) -> Option<String> {
        if self.running.is_empty() {
            return None;
        }
        let (status, index, _) = select_all(self.running.iter_mut().map(|node| Box::pin(node.process.wait()))).await;
        let node = self.running.remove(index);
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        let log = fs::read_to_string(&node.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        let last_words = lines[lines.len().saturating_sub(LAST_WORDS)..].join("\n    ");
        Some(format!("{} has stopped ({status}). Its log ends:\n    {last_words}", node.name))
    }

    /// Ends every node and worker.
    pub async fn stop(&mut self) {
        self.running.iter_mut().for_each(|node| drop(node.lifeline.take()));
        let exits = join_all(self.running.iter_mut().map(|node| node.process.wait()));
        // A node that is late is killed with the orphans.
        let _ = tokio::time::timeout(STOP_TIMEOUT, exits).await;
        while kill_children() > 0 {}
        self.running.clear();
    }
}

/// HTTP addresses, then peer addresses. All are held at once, so that they differ.
fn choose_addresses(ports: Ports) -> io::Result<Vec<String>> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let usual = (FIRST_USUAL_PORT..).take(if ports == Ports::Usual { COUNT } else { 0 });
    let mut listeners: Vec<TcpListener> = usual.filter_map(|port| bind(port).ok()).collect();
    while listeners.len() < 2 * COUNT {
        listeners.push(bind(0)?);
    }
    listeners.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}

/// Kills this process's children and counts them. Theirs then become ours in turn.
fn kill_children() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    let bare = sysinfo::ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::All, true, bare);
    let this = Some(sysinfo::Pid::from_u32(std::process::id()));
    let children = system.processes().values().filter(|process| process.parent() == this);
    let pids = children.filter_map(|child| Pid::from_raw(child.pid().as_u32() as i32));
    pids.filter(|&pid| kill_process(pid, Signal::KILL).and_then(|()| waitpid(Some(pid), WaitOptions::empty())).is_ok())
        .count()
}
