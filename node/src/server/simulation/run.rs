//! One simulation: its hosts, and the passing of its time.

use std::cell::Cell;
use std::time::Duration;

use super::faults::Fault;
use super::healing::Healing;
use super::world::{self, Entered, Scenario, World, name, some_millis};
use super::{network, node, processes, system};

/// Every message takes at least one tick. Each tick costs processor time, whether or not anything happens.
const TICK: Duration = Duration::from_millis(20);

/// The longest that a message is delayed when all is well.
pub const LATENCY: Duration = Duration::from_millis(40);

const HEALING_LIMIT: Duration = Duration::from_secs(90);

/// A tick's cost grows with the cube of the hosts, so past this many machines all workers share one.
const MOST_WORKER_HOSTS: usize = 10;

pub struct Run {
    pub sim: turmoil::Sim<'static>,
    pub scenario: Scenario,
    /// Those in force, and when each ends.
    pub faults: Vec<(Duration, Fault)>,
    pub clock_ahead: Duration,
    /// Declared last, so that it outlasts the hosts.
    _world: Entered,
}

impl Run {
    /// Starts every node. It must be called inside [`system::seeded`].
    pub fn start(scenario: Scenario, snapshot_every: Option<u64>) -> Self {
        let _world = World::enter(scenario);
        gale_wire::tls::simulated::dial_with(|own, address| Box::pin(network::dial(own, address)));
        gale_raft::simulated::begin(snapshot_every, |index, reign, state| {
            world::check(|world| world.applied(index, reign, state));
        });
        let sim = turmoil::Builder::new()
            .rng_seed(fastrand::u64(..))
            .simulation_duration(Duration::MAX)
            .tick_duration(TICK)
            .max_message_latency(LATENCY)
            .tcp_capacity(4096)
            .enable_random_order()
            .build();
        let mut run = Self { sim, scenario, faults: Vec::new(), clock_ahead: Duration::ZERO, _world };
        for machine in 0..scenario.machines {
            run.sim.host(name(machine), move || node::run(machine));
        }
        // Workers have hosts of their own, since they outlive their node's process.
        for host in 0..run.worker_hosts() {
            let arrivals = Cell::new(Some(world::with(|world| world.processes.add_host())));
            run.sim.host(worker_host(host), move || processes::run_host(arrivals.take().expect("it never restarts")));
        }
        run.enforce();
        run
    }

    fn worker_hosts(&self) -> usize {
        if self.scenario.machines > MOST_WORKER_HOSTS { 1 } else { self.scenario.machines }
    }

    /// The hosts that are this machine's alone.
    pub fn hosts(&self, machine: usize) -> impl Iterator<Item = String> {
        std::iter::once(name(machine)).chain((self.worker_hosts() > 1).then(|| worker_host(machine)))
    }

    pub fn pass(&mut self, span: Duration) {
        let end = self.sim.elapsed() + span;
        while self.sim.elapsed() < end {
            self.relent();
            system::set_time(self.sim.elapsed(), self.clock_ahead);
            world::with(|world| world.now = self.sim.elapsed());
            self.sim.step().unwrap();
            world::check(World::check_leaders);
            assert!(!world::with(|world| world.has_failed), "a check has failed");
            for fault in world::with(|world| std::mem::take(&mut world.aftermath)) {
                self.inflict(fault, some_millis(20..5000));
            }
        }
    }

    /// Has a node's client do something, and lets time pass until it has.
    pub fn on_node(&mut self, machine: usize, errand: impl Future<Output = ()> + Send + 'static) {
        let task =
            world::with(|world| world.machines[machine].runtime.clone()).expect("it has not started").spawn(errand);
        while !task.is_finished() {
            self.pass(TICK);
        }
    }

    /// Inflicts faults at random moments while clients ask for changes. All faults are over when it returns.
    pub fn storm(&mut self, span: Duration) {
        let end = self.sim.elapsed() + span;
        world::with(|world| world.has_clients = true);
        // Some storms are a few lone faults, and in others many overlap.
        let longest_lull = fastrand::u64(800..5000);
        loop {
            self.pass(some_millis(0..longest_lull).min(end.saturating_sub(self.sim.elapsed())));
            let Some(left) = end.checked_sub(self.sim.elapsed()).filter(|left| !left.is_zero()) else { break };
            if let Some(fault) = world::with(|world| Fault::choose(world, self.faults.len())) {
                self.inflict(fault, some_millis(20..if fastrand::bool() { 1500 } else { 10_000 }).min(left));
            }
        }
        self.relent();
        world::with(|world| world.has_clients = false);
    }

    /// Waits until the cluster is whole, and says how long that took.
    pub fn heal(&mut self) -> Duration {
        let (start, healing) = (self.sim.elapsed(), world::with(|world| Healing::begin(world)));
        while let Err(lack) = world::with(|world| healing.check(world)) {
            assert!(self.sim.elapsed() - start < HEALING_LIMIT, "not healed after {HEALING_LIMIT:?}: {lack}");
            self.pass(10 * TICK);
        }
        self.sim.elapsed() - start
    }
}

fn worker_host(index: usize) -> String {
    format!("workers{index}")
}
