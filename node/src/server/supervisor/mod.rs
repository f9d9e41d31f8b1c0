//! Runs this node's share of the workers, by carrying out what the reconciler decides.

mod launch;
pub mod limits;
mod ports;
pub mod process;
mod reconciler;
mod records;
#[cfg(test)]
mod simulated;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use gale_raft::state::{Command, Outcome};
use gale_wire::worker::WorkerId;
use rustix::process::Signal;
use tokio_util::sync::CancellationToken;

use self::process::Process;
use self::reconciler::{Action, Event, Supervisor};
use super::{Node, blocking, folders, wall_millis};

/// How often deadlines are looked at. Everything else wakes the supervisor at once.
const TICK: Duration = Duration::from_millis(100);

/// What a piece of work has come to.
enum Progress {
    Spawned(Box<Process>),
    Happened(Event),
    Nothing,
    #[cfg(test)]
    Simulated {
        worker: WorkerId,
        pid: u32,
    },
}

struct Driver {
    node: Arc<Node>,
    supervisor: Supervisor,
    /// At most one for each seat and each folder being removed.
    work: FuturesUnordered<BoxFuture<'static, Progress>>,
}

/// Supervises until `stop`, and returns once no worker is left.
pub async fn run(node: Arc<Node>, stop: CancellationToken) {
    let mut states = node.replica.state();
    let mut driver = Driver::adopting(node);
    loop {
        if stop.is_cancelled() {
            driver.supervisor.stop();
            if !driver.supervisor.has_processes() {
                return;
            }
        }
        let state = states.borrow_and_update().clone();
        for action in driver.supervisor.decide(&state, Instant::now()) {
            driver.begin(action);
        }
        tokio::select! {
            Some(progress) = driver.work.next() => driver.take(progress),
            Ok(()) = states.changed() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

impl Driver {
    /// Starts with the workers that have outlived this node's last process.
    fn adopting(node: Arc<Node>) -> Self {
        let names = folders::entries(&node.folders.topologies());
        let topologies: BTreeSet<String> =
            names.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
        #[cfg(test)]
        let topologies =
            if turmoil::in_simulation() { super::simulation::operating_system::folders(&node) } else { topologies };
        let survivors: Vec<Process> =
            topologies.iter().flat_map(|id| Process::survivors(&node.folders.topology(id))).collect();
        let supervisor = Supervisor::new(node.member.clone(), topologies);
        let mut driver = Self { node, supervisor, work: FuturesUnordered::new() };
        for process in survivors {
            driver.take(Progress::Spawned(Box::new(process)));
        }
        #[cfg(test)]
        if turmoil::in_simulation() {
            driver.adopt_simulated();
        }
        driver
    }

    fn begin(&mut self, action: Action) {
        #[cfg(test)]
        if turmoil::in_simulation() && self.simulate(&action) {
            return;
        }
        let node = self.node.clone();
        match action {
            Action::Launch { record, index } => self.work.push(launch::launch(node, record, index).boxed()),
            Action::Vacate { worker, cause } => self.work.push(vacate(node, worker, cause).boxed()),
            Action::Terminate { pid } => process::signal_group(pid, Signal::TERM),
            Action::Kill { pid } => process::signal_group(pid, Signal::KILL),
            Action::Discard { topology } => self.work.push(discard(node, topology).boxed()),
        }
    }

    fn take(&mut self, progress: Progress) {
        let event = match progress {
            Progress::Spawned(process) => {
                let (worker, pid) = (process.worker.clone(), process.pid);
                tracing::info!("{}: worker {} runs as process {pid}", worker.topology, worker.index);
                self.work.push(process.exit().map(Progress::Happened).boxed());
                Event::Running { worker, pid }
            }
            Progress::Happened(event) => event,
            Progress::Nothing => return,
            #[cfg(test)]
            Progress::Simulated { worker, pid } => self.watch_simulated(worker, pid),
        };
        self.supervisor.handle(event, Instant::now());
    }
}

async fn vacate(node: Arc<Node>, worker: WorkerId, cause: String) -> Progress {
    let command = Command::Vacate { worker: worker.clone(), cause: cause.clone(), at_millis: wall_millis() };
    match node.replica.write(command).await {
        Err(_) => return Progress::Happened(Event::Refused((worker.home(), worker.index))),
        // The cluster had given this worker up already.
        Ok(Outcome::Refused(_)) => {}
        Ok(_) => tracing::warn!("{}: lost worker {}: {cause}", worker.topology, worker.index),
    }
    Progress::Happened(Event::Vacated(worker))
}

async fn discard(node: Arc<Node>, topology: String) -> Progress {
    let folder = node.folders.topology(&topology);
    if let Err(error) = blocking(move || folders::unless_missing(std::fs::remove_dir_all(folder))).await {
        tracing::warn!("{topology}: cannot remove its folder: {error}");
    }
    Progress::Nothing
}
