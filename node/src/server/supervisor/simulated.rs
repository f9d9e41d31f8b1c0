//! Turns what the driver would ask of the operating system to a simulation's instead.

use std::sync::Arc;

use futures_util::FutureExt;
use gale_raft::state::TopologyRecord;
use gale_wire::worker::WorkerId;

use super::reconciler::{Action, Event};
use super::{Driver, Progress};
use crate::server::Node;
use crate::server::simulation::operating_system as system;

pub(super) fn spawn(node: &Arc<Node>, record: &TopologyRecord, worker: WorkerId) -> Progress {
    Progress::Simulated { pid: system::spawn(node, record, &worker), worker }
}

impl Driver {
    pub(super) fn adopt_simulated(&mut self) {
        for (worker, pid) in system::survivors(&self.node) {
            self.take(Progress::Simulated { worker, pid });
        }
    }

    pub(super) fn watch_simulated(&mut self, worker: WorkerId, pid: u32) -> Event {
        let exited = Event::Exited { worker: worker.clone(), cause: "it exited".to_owned() };
        self.work.push(system::exit(pid).map(|()| Progress::Happened(exited)).boxed());
        Event::Running { worker, pid }
    }

    /// Says whether the action has been dealt with.
    pub(super) fn simulate(&self, action: &Action) -> bool {
        match action {
            Action::Terminate { pid } => system::terminate(*pid),
            Action::Kill { pid } => system::kill(*pid),
            Action::Discard { topology } => system::remove_folder(&self.node, topology),
            _ => return false,
        }
        true
    }
}
