//! What must hold in the end, once every fault is over.

use std::collections::BTreeMap;

use gale_raft::state::{Status, TopologyRecord};

use super::history::slots_taken;
use super::world::World;

/// One checkpoint may have been saved before the faults ended, so it takes two to show progress.
const NEW_CHECKPOINTS: u64 = 2;

/// Where each topology's checkpoints stood when the faults ended.
pub struct Healing(BTreeMap<String, u64>);

macro_rules! require {
    ($condition:expr, $($lack:tt)*) => {
        if !$condition {
            return Err(format!($($lack)*));
        }
    };
}

impl Healing {
    pub fn begin(world: &World) -> Self {
        let records = world.history.latest.topologies.values();
        Self(records.map(|record| (record.id.clone(), record.checkpoint_number())).collect())
    }

    /// Says what is still wrong, if anything is.
    pub fn check(&self, world: &World) -> Result<(), String> {
        let (state, scenario) = (&world.history.latest, world.scenario);
        let leader = world.leader().ok_or("there is no leader")?;
        for id in &world.history.killed {
            require!(state.is_gone(id), "{id} was killed, and is still there");
        }
        for record in state.topologies.values() {
            self.check_topology(world, record)?;
        }
        let stranded: u32 =
            slots_taken(state).iter().filter(|(node, _)| !state.takes_workers(node)).map(|it| it.1).sum();
        require!(stranded == 0 || free_slots(world) < stranded, "{stranded} workers stay on drained nodes");
        for process in world.processes.all() {
            let record = state.topologies.get(&process.worker.topology).filter(|it| it.status.wants_workers());
            require!(record.is_some_and(|it| it.process(&process.worker).is_some()), "{:?} is a stray", process.worker);
        }
        for (index, machine) in world.machines.iter().enumerate() {
            let (name, node) = (&machine.name, machine.node.as_ref().ok_or("a node is down")?);
            let status = node.status();
            let voters = status.members.iter().filter(|peer| peer.voter).count();
            require!(status.members.len() == scenario.machines, "{name} knows {} members", status.members.len());
            require!(scenario.changes_members || voters == scenario.voters, "{name} knows {voters} voters");
            require!(
                status.leader.is_some() && status.leading == (index == leader),
                "{name} does not follow the leader"
            );
            require!(state.members.get(name) == Some(&node.member), "{name} has not registered");
            require!(!state.marks(name).stopped, "{name} is taken to have stopped");
            let own = node.state();
            require!(own.topologies.keys().eq(state.topologies.keys()), "{name} has not caught up");
            let missing = world.history.missing(&world.history.submitted, &own);
            require!(missing.is_none(), "{missing:?} was acknowledged, and {name} lacks it");
            let litter = world.processes.folders(index).into_iter().find(|home| state.is_spent(home));
            require!(litter.is_none(), "{name} still has the folder of {litter:?}");
        }
        Ok(())
    }

    fn check_topology(&self, world: &World, record: &TopologyRecord) -> Result<(), String> {
        let id = &record.id;
        require!(!record.is_changing(), "{id} is still changing: {:?}", record.stage().map(std::mem::discriminant));
        match &record.status {
            Status::Finished => return Ok(()),
            Status::Active | Status::Inactive => {}
            status => return Err(format!("{id} is {status:?}")),
        }
        if record.seats.is_empty() {
            let free = free_slots(world);
            require!(free < record.topology().settings().workers, "{id} is not placed, with {free} slots free");
            return Ok(());
        }
        let plan = record.plan();
        for (index, node, worker) in record.workers() {
            let process = worker.and_then(|worker| world.processes.find(&worker));
            let process = process.ok_or_else(|| format!("worker {index} of {id} has no process"))?;
            require!(world.machines[process.machine].name == node, "worker {index} of {id} is not on {node}");
            let follows = process.follows.is_some() && process.follows == plan.epoch().map(|it| (plan.attempt, it));
            require!(follows, "worker {index} of {id} does not follow the latest plan");
        }
        let due = self.0.get(id).unwrap_or(&0) + NEW_CHECKPOINTS;
        require!(!record.topology().rolls_back() || plan.checkpoint >= due, "{id} has not reached checkpoint {due}");
        Ok(())
    }
}

fn free_slots(world: &World) -> u32 {
    let (state, taken) = (&world.history.latest, slots_taken(&world.history.latest));
    let open = state.members.keys().filter(|node| state.takes_workers(node));
    open.map(|node| world.scenario.slots - taken.get(node.as_str()).unwrap_or(&0)).sum()
}
