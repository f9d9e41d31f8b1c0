//! The machines' operating systems, as far as a supervisor uses them: processes, signals and folders.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};

use gale_wire::worker::WorkerId;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::worker::{self, Start};
use super::world;

/// More workers than any scenario starts in one tick.
const MOST_ARRIVALS: usize = 1 << 16;

#[derive(Default)]
pub struct Processes {
    /// Those that live, by process id.
    living: BTreeMap<u32, Process>,
    /// Every worker that was ever started.
    pids: BTreeMap<(String, u64), u32>,
    /// Each machine and a topology that has a folder on it.
    folders: BTreeSet<(usize, String)>,
    hosts: Vec<mpsc::Sender<Start>>,
}

pub struct Process {
    pub machine: usize,
    pub worker: WorkerId,
    pub pid: u32,
    /// The attempt and the epoch of its plan.
    pub follows: Option<(u64, u64)>,
    /// Whether it should report that its attempt has lost results.
    pub has_lost_results: bool,
    pub ended: CancellationToken,
    pub is_frozen: bool,
    on_thaw: Option<Waker>,
}

/// What can happen to a worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Crash,
    /// As by SIGSTOP.
    Freeze,
    LoseResults,
}

impl Processes {
    /// Returns what [`run_host`] needs. Machines take turns among the hosts.
    pub fn add_host(&mut self) -> mpsc::Receiver<Start> {
        let (host, arrivals) = mpsc::channel(MOST_ARRIVALS);
        self.hosts.push(host);
        arrivals
    }

    pub fn all(&self) -> impl Iterator<Item = &Process> {
        self.living.values()
    }

    pub fn find(&self, worker: &WorkerId) -> Option<&Process> {
        self.living.get(self.pids.get(&(worker.topology.clone(), worker.incarnation))?)
    }

    pub fn get_mut(&mut self, pid: u32) -> Option<&mut Process> {
        self.living.get_mut(&pid)
    }

    pub fn next_pid(&self) -> u32 {
        self.pids.len() as u32 + 2
    }

    pub fn spawn(&mut self, machine: usize, start: Start) {
        let (worker, pid) = (start.worker.clone(), start.pid);
        let earlier = self.pids.insert((worker.topology.clone(), worker.incarnation), pid);
        assert!(earlier.is_none(), "two processes were started as {worker:?}");
        self.folders.insert((machine, worker.home()));
        assert!(self.hosts[machine % self.hosts.len()].try_send(start).is_ok());
        let (follows, has_lost_results, ended, is_frozen, on_thaw) = Default::default();
        let process = Process { machine, worker, pid, follows, has_lost_results, ended, is_frozen, on_thaw };
        self.living.insert(pid, process);
    }

    pub fn end(&mut self, pid: u32) {
        if let Some(process) = self.living.remove(&pid) {
            process.ended.cancel();
        }
    }

    pub fn befall(&mut self, worker: &WorkerId, mishap: Mishap) {
        let Some(process) = self.find(worker).map(|it| it.pid).and_then(|pid| self.living.get_mut(&pid)) else {
            return;
        };
        match (mishap, process.pid) {
            (Mishap::Crash, pid) => self.end(pid),
            (Mishap::Freeze, _) => process.is_frozen = true,
            (Mishap::LoseResults, _) => process.has_lost_results = true,
        }
    }

    pub fn thaw(&mut self, worker: &WorkerId) {
        if let Some(process) = self.living.values_mut().find(|process| process.worker == *worker) {
            process.is_frozen = false;
            process.on_thaw.take().into_iter().for_each(Waker::wake);
        }
    }

    pub fn lose_machine(&mut self, machine: usize) {
        self.living.extract_if(.., |_, it| it.machine == machine).for_each(|(_, process)| process.ended.cancel());
    }

    pub fn lose_disk(&mut self, machine: usize) {
        self.folders.retain(|(owner, _)| *owner != machine);
    }

    /// The topologies that have a folder on this machine.
    pub fn folders(&self, machine: usize) -> BTreeSet<String> {
        self.folders.range((machine, String::new())..(machine + 1, String::new())).map(|(_, id)| id.clone()).collect()
    }

    pub fn remove_folder(&mut self, machine: usize, topology: &str) {
        let user = self.all().find(|process| process.machine == machine && process.worker.home() == topology);
        assert!(user.is_none(), "the folder of {topology} was removed while a worker used it");
        self.folders.remove(&(machine, topology.to_owned()));
    }
}

/// Runs the workers that are started on one host.
pub async fn run_host(mut arrivals: mpsc::Receiver<Start>) -> turmoil::Result {
    while let Some(start) = arrivals.recv().await {
        tokio::spawn(live(start));
    }
    Ok(())
}

async fn live(start: Start) {
    let pid = start.pid;
    let Some(ended) = world::with(|world| Some(world.processes.get_mut(pid)?.ended.clone())) else { return };
    let mut work = pin!(worker::run(start));
    let unless_frozen = poll_fn(|task| {
        let may_run = world::with(|world| match world.processes.get_mut(pid) {
            Some(process) if process.is_frozen => {
                process.on_thaw = Some(task.waker().clone());
                false
            }
            process => process.is_some(),
        });
        if may_run { work.as_mut().poll(task) } else { Poll::Pending }
    });
    ended.run_until_cancelled(unless_frozen).await;
    world::with(|world| world.processes.end(pid));
}
