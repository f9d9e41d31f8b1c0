//! What goes wrong, and how it is put right.

use std::time::Duration;

use gale_wire::worker::WorkerId;

use super::network;
use super::processes::Mishap;
use super::run::{LATENCY, Run};
use super::world::{self, World, name, new_disk, some_millis};

const SYNC_TIME: Duration = Duration::from_millis(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The node's process dies, and its workers live.
    KillNode(usize),
    /// These machines lose power, and with it what their disks had not synced.
    KillMachines(Vec<usize>),
    /// A machine dies, and comes back with an empty disk.
    Wipe(usize),
    /// Nothing passes between these machines and those, until TCP sends it again.
    Partition(Vec<usize>, Vec<usize>),
    /// What the first machine sends to the second is lost for good.
    OneWay(usize, usize),
    SlowNetwork(Duration),
    SlowDisk(usize, Duration),
    ClockJump(Duration),
    Worker(WorkerId, Mishap),
}

impl Fault {
    /// A fault that may be added to those in force.
    pub fn choose(world: &mut World, in_force: usize) -> Option<Self> {
        let count = world.machines.len();
        let one = world.leader().filter(|_| fastrand::bool()).unwrap_or_else(|| fastrand::usize(..count));
        let other = (one + fastrand::usize(1..count)) % count;
        let rest = |side: &[usize]| (0..count).filter(|it| !side.contains(it)).collect();
        if world.scenario.is_gentle {
            return (in_force == 0 && world.has_formed()).then_some(Self::KillNode(one));
        }
        let victim = fastrand::choice(Vec::from_iter(world.processes.all())).map(|process| process.worker.clone());
        let worker = |mishap| victim.map(|worker| Self::Worker(worker, mishap));
        match fastrand::u8(..20) {
            0..=2 => Some(Self::KillNode(one)),
            3..=5 => Some(Self::KillMachines(vec![one])),
            6 => Some(Self::KillMachines((0..count).collect())),
            7 => (!world.scenario.changes_members && world.has_formed() && world.may_lose_a_disk())
                .then_some(Self::Wipe(one)),
            8..=9 => Some(Self::Partition(vec![one], rest(&[one]))),
            10 => Some(Self::Partition(vec![one, other], rest(&[one, other]))),
            11 => Some(Self::Partition(vec![one], vec![other])),
            12 => Some(if fastrand::bool() { Self::OneWay(one, other) } else { Self::OneWay(other, one) }),
            13 => Some(Self::SlowNetwork(some_millis(100..2500))),
            14 => Some(Self::SlowDisk(one, some_millis(50..2500))),
            15 => Some(Self::ClockJump(some_millis(0..3_600_000))),
            16..=17 => worker(Mishap::Crash),
            18 => worker(Mishap::Freeze),
            _ => worker(Mishap::LoseResults),
        }
    }

    fn stops_node(&self, machine: usize) -> bool {
        matches!(self, Self::KillNode(it) if *it == machine) || self.dead_machines().contains(&machine)
    }

    fn dead_machines(&self) -> &[usize] {
        match self {
            Self::KillMachines(machines) => machines,
            Self::Wipe(machine) => std::slice::from_ref(machine),
            _ => &[],
        }
    }

    /// The pairs of machines whose links it touches.
    fn links(&self, count: usize) -> Vec<(usize, usize)> {
        let between = |these: &[usize], those: &[usize]| {
            let pairs = these.iter().flat_map(|&one| those.iter().map(move |&other| (one, other)));
            pairs.filter(|(one, other)| one != other).collect()
        };
        match self {
            Self::Partition(these, those) => between(these, those),
            Self::OneWay(from, to) => vec![(*from, *to)],
            _ => between(self.dead_machines(), &Vec::from_iter(0..count)),
        }
    }
}

impl Run {
    pub fn inflict(&mut self, fault: Fault, lasting: Duration) {
        world::with(|world| {
            world.note(format_args!("{fault:?} for {lasting:?}"));
            fault.dead_machines().iter().for_each(|machine| world.processes.lose_machine(*machine));
            match &fault {
                Fault::Worker(worker, mishap) => world.processes.befall(worker, *mishap),
                Fault::Wipe(machine) => {
                    world.machines[*machine].disk = new_disk();
                    world.processes.lose_disk(*machine);
                }
                _ => {}
            }
        });
        self.faults.push((self.sim.elapsed() + lasting, fault));
        self.enforce();
    }

    /// Ends the faults whose time is up.
    pub fn relent(&mut self) {
        let now = self.sim.elapsed();
        while let Some(place) = self.faults.iter().position(|(until, _)| *until <= now) {
            let (_, fault) = self.faults.remove(place);
            world::with(|world| {
                world.note(format_args!("{fault:?} is over"));
                if let Fault::Worker(worker, Mishap::Freeze) = &fault {
                    world.processes.thaw(worker);
                }
            });
            self.each_link(&fault, |sim, one, other| sim.release(one, other));
            self.enforce();
        }
    }

    /// Faults overlap, so whenever one starts or ends all that are in force are applied anew.
    pub fn enforce(&mut self) {
        let (mut latency, mut sync_times) = (LATENCY, vec![SYNC_TIME; self.scenario.machines]);
        self.clock_ahead = Duration::ZERO;
        for (_, fault) in &self.faults {
            match fault {
                Fault::SlowNetwork(longest) => latency = *longest,
                Fault::SlowDisk(machine, time) => sync_times[*machine] = *time,
                Fault::ClockJump(ahead) => self.clock_ahead = *ahead,
                Fault::OneWay(..) => self.each_link(fault, |sim, from, to| sim.partition_oneway(from, to)),
                _ => self.each_link(fault, |sim, one, other| sim.hold(one, other)),
            }
        }
        self.sim.set_max_message_latency(latency);
        for (index, sync_time) in sync_times.into_iter().enumerate() {
            let is_up = !self.faults.iter().any(|(_, fault)| fault.stops_node(index));
            let was_up = world::with(|world| {
                let machine = &mut world.machines[index];
                machine.disk.set_sync_time(sync_time);
                machine.node.take_if(|_| !is_up);
                std::mem::replace(&mut machine.is_up, is_up)
            });
            if was_up != is_up {
                let orphans = network::orphans_of(|| self.sim.bounce(name(index)));
                world::with(|world| world.machines[index].orphans.extend(orphans));
            }
        }
    }

    fn each_link(&self, fault: &Fault, change: impl Fn(&turmoil::Sim<'_>, &str, &str)) {
        for (one, other) in fault.links(self.scenario.machines) {
            for from in self.hosts(one) {
                self.hosts(other).for_each(|to| change(&self.sim, &from, &to));
            }
        }
    }
}
