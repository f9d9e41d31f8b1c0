//! Measures the work of the leader of a cluster that runs steadily.

use std::fmt;
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use super::run::Run;
use super::system::cpu_time;
use super::world::{self, name};

/// What one host has done. Times are real processor time, so they are no part of the digest.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    pub sent: Traffic,
    pub received: Traffic,
    /// In Nimbus's loop.
    pub deciding: Duration,
    /// In the connections that it accepted, which bring heartbeats and forwarded writes.
    pub answering: Duration,
    /// Reading the processor's time is slow, so it is only done on request.
    is_timed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

impl Traffic {
    pub fn add(&mut self, bytes: usize) {
        self.messages += 1;
        self.bytes += bytes as u64;
    }
}

/// Adds the processor time of `work` to one of a host's accounts.
pub async fn timed<T>(host: IpAddr, account: fn(&mut Meter) -> &mut Duration, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|task| {
        let start = world::with(|world| world.meters.get(&host).is_some_and(|meter| meter.is_timed)).then(cpu_time);
        let poll = work.as_mut().poll(task);
        if let Some(start) = start {
            world::with(|world| *account(world.meters.entry(host).or_default()) += cpu_time() - start);
        }
        poll
    })
    .await
}

/// What the leader did in a stretch of simulated time.
pub struct Load {
    pub span: Duration,
    pub meter: Meter,
    pub entries: u64,
    pub syncs: u64,
}

impl Load {
    pub fn measure(run: &mut Run, span: Duration) -> Self {
        let leader = world::with(|world| world.leader()).expect("there is no leader");
        let host = run.sim.lookup(name(leader));
        let counts = || world::with(|world| (world.history.entries(), world.machines[leader].disk.syncs()));
        let before = counts();
        world::with(|world| world.meters.insert(host, Meter { is_timed: true, ..Meter::default() }));
        run.pass(span);
        assert_eq!(world::with(|world| world.leader()), Some(leader), "the leader changed for no reason");
        let (meter, after) = (world::with(|world| world.meters.remove(&host)).unwrap(), counts());
        Self { span, meter, entries: after.0 - before.0, syncs: after.1 - before.1 }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Meter { sent, received, deciding, answering, .. } = self.meter;
        let rows = [
            ("Messages sent", sent.messages as f64),
            ("Messages received", received.messages as f64),
            ("kB sent", sent.bytes as f64 / 1e3),
            ("kB received", received.bytes as f64 / 1e3),
            ("Raft entries", self.entries as f64),
            ("Syncs of the log", self.syncs as f64),
            ("ms of CPU deciding", deciding.as_secs_f64() * 1e3),
            ("ms of CPU answering", answering.as_secs_f64() * 1e3),
        ];
        writeln!(formatter, "| The leader | Each second |\n|---|---|")?;
        rows.iter().try_for_each(|(what, sum)| writeln!(formatter, "| {what} | {:.1} |", sum / self.span.as_secs_f64()))
    }
}
