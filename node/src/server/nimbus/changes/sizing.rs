//! Autoscaling's decisions: a topology and its measured load go in, and numbers of executors come out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_topology::{Component, Grouping, Role, Topology};

/// The share of their time for which executors are meant to be busy, and the band in which they are left alone.
const TARGET: f64 = 0.7;
const BAND: std::ops::RangeInclusive<f64> = 0.4..=0.85;

/// A bolt that is this busy holds its spouts back, so what they emit is no measure of what there is to do.
const SATURATED: f64 = 0.9;

/// A slow bolt has credit for one tuple, and so is idle while it fetches the next. If its spout waits for this share
/// of its time, the busiest bolt is taken for saturated all the same, unless it is less busy than the band.
const HELD_BACK: f64 = 0.8;

/// How much more there is taken to be then, if no lag says.
const GUESSED_GROWTH: f64 = 2.0;

/// How far the busiest executor of a keyed bolt counts above the mean. More would only chase one hot key.
const MOST_SKEW: f64 = 1.5;

/// A backlog is meant to be cleared within this many windows.
const CATCH_UP_WINDOWS: u32 = 4;

/// A lag of less than this many seconds' input is no backlog.
const USUAL_LAG_SECS: f64 = 2.0;

/// What one component has been doing lately.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// For each of a bolt's executors, the share of its time for which it was busy.
    pub busy: Vec<f64>,
    /// Tuples that a spout emitted in a second.
    pub rate: f64,
    /// The share of its time for which a spout's most hindered task waited for its receivers.
    pub held: f64,
    /// Records that wait at a spout's source, if it says.
    pub lag: Option<f64>,
    /// How many more those become in a second.
    pub lag_growth: f64,
}

/// By component.
pub type Readings = BTreeMap<String, Reading>;

/// For each spout that has been seen at its limit, the tuples a second of one executor then.
pub type Ceilings = BTreeMap<String, f64>;

/// How a spout's input compares with what gets through.
#[derive(Clone, Copy)]
enum Demand {
    /// There is this many times as much, as far as the topology could be made to take it.
    Times(f64),
    /// A backlog is shrinking fast enough, and hides what the usual load is.
    CatchingUp,
}

/// The executors that each component with a range should have, going by one moment's readings.
pub fn wanted(topology: &Topology, readings: &Readings, ceilings: &mut Ceilings) -> BTreeMap<String, u32> {
    let mut sizer = Sizer { topology, readings, hindrances: BTreeSet::new() };
    let spouts = topology.components.iter().filter(|component| component.role == Role::Spout);
    let flows: Vec<_> = spouts.map(|spout| (spout, sizer.bolts_after(spout))).collect();
    let held_back = || flows.iter().filter(|(spout, _)| readings.get(&spout.id).is_some_and(|it| it.held >= HELD_BACK));
    sizer.hindrances = held_back().filter_map(|(_, bolts)| sizer.busiest(bolts)).collect();
    let demands: Vec<Demand> = flows.iter().map(|(spout, bolts)| sizer.demand(spout, bolts)).collect();

    let mut sizes = BTreeMap::new();
    for (component, range) in topology.components.iter().filter_map(|it| Some((it, topology.autoscale_range(it)?))) {
        let mut size = 0;
        for ((spout, bolts), demand) in flows.iter().zip(&demands) {
            size = size.max(match demand {
                _ if spout.id != component.id && bolts.iter().all(|bolt| bolt.id != component.id) => 0,
                Demand::CatchingUp => component.executors,
                Demand::Times(growth) if component.role == Role::Bolt => fit(component, sizer.load(component) * growth),
                Demand::Times(growth) => sizer.size_of_spout(spout, bolts, *growth, ceilings),
            });
        }
        // Giving up an executor while tuples queue would only have to be undone.
        if held_back().flat_map(|(_, bolts)| bolts).any(|bolt| bolt.id == component.id) {
            size = size.max(component.executors);
        }
        sizes.insert(component.id.clone(), size.clamp(*range.start(), *range.end()));
    }
    sizes
}

/// The size to go to, if a whole window's wishes, oldest first, lie on one side of the present one.
pub fn agreed(present: u32, wishes: &[u32]) -> Option<u32> {
    // The first wishes may have seen the load only half changed.
    let later = wishes.get(wishes.len() / 2..)?.iter().copied().max();
    later.filter(|_| wishes.iter().all(|wish| *wish > present) || wishes.iter().all(|wish| *wish < present))
}

/// The executors for this many executors' worth of work.
fn fit(component: &Component, load: f64) -> u32 {
    if BAND.contains(&(load / f64::from(component.executors))) {
        component.executors
    } else {
        (load / TARGET).ceil() as u32
    }
}

struct Sizer<'a> {
    topology: &'a Topology,
    readings: &'a Readings,
    /// The bolts that are to blame for a spout that is held back.
    hindrances: BTreeSet<&'a String>,
}

impl<'a> Sizer<'a> {
    fn bolts_after(&self, spout: &'a Component) -> Vec<&'a Component> {
        let (mut reached, mut open) = (BTreeSet::new(), vec![&spout.id]);
        while let Some(id) = open.pop() {
            let readers = self.topology.edges.iter().filter(|edge| edge.from == *id).map(|edge| &edge.to);
            open.extend(readers.filter(|reader| reached.insert(*reader)));
        }
        reached.into_iter().filter_map(|id| self.topology.component(id)).collect()
    }

    fn busiest(&self, bolts: &[&'a Component]) -> Option<&'a String> {
        let shares = bolts.iter().map(|bolt| (self.load(bolt) / f64::from(bolt.executors), &bolt.id));
        shares.filter(|(share, _)| share >= BAND.start()).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, id)| id)
    }

    /// How many executors' worth of work a bolt does.
    fn load(&self, bolt: &Component) -> f64 {
        if self.hindrances.contains(&bolt.id) {
            return bolt.executors.into();
        }
        let busy = self.readings.get(&bolt.id).map_or(&[][..], |reading| &reading.busy);
        let (sum, busiest) = (busy.iter().sum::<f64>(), busy.iter().copied().fold(0.0, f64::max));
        let mut inputs = self.topology.edges.iter().filter(|edge| edge.to == bolt.id);
        match inputs.any(|edge| matches!(edge.grouping, Grouping::Fields(_))) {
            true => (busiest * f64::from(bolt.executors)).min(sum * MOST_SKEW),
            false => sum,
        }
    }

    fn is_saturated(&self, bolts: &[&Component]) -> bool {
        bolts.iter().any(|bolt| self.load(bolt) >= SATURATED * f64::from(bolt.executors))
    }

    fn most(&self, component: &Component) -> f64 {
        self.topology.autoscale_range(component).map_or(component.executors, |range| *range.end()).into()
    }

    /// A spout's reading, if a backlog waits at its source.
    fn backlog(&self, spout: &Component) -> Option<(&Reading, f64)> {
        let reading = self.readings.get(&spout.id)?;
        reading.lag.filter(|lag| *lag > reading.rate * USUAL_LAG_SECS).map(|lag| (reading, lag))
    }

    fn demand(&self, spout: &Component, bolts: &[&Component]) -> Demand {
        let is_saturated = self.is_saturated(bolts);
        let growth = match self.backlog(spout) {
            Some((reading, lag)) => {
                let catch_up: Duration = self.topology.autoscale_window() * CATCH_UP_WINDOWS;
                let shortfall = reading.lag_growth + lag / catch_up.as_secs_f64();
                // More executors are of no use to a spout that emits nothing.
                if shortfall <= 0.0 || reading.rate <= 0.0 {
                    return Demand::CatchingUp;
                }
                1.0 + shortfall / reading.rate
            }
            None if is_saturated => GUESSED_GROWTH,
            None => 1.0,
        };
        // Nothing needs to grow beyond what the narrowest step could ever pass on.
        let of_spout = (!is_saturated).then(|| self.most(spout) / f64::from(spout.executors));
        let room = bolts.iter().map(|bolt| self.most(bolt) / self.load(bolt)).chain(of_spout);
        Demand::Times(room.fold(growth, f64::min).max(1.0))
    }

    /// A spout may block, so its time says nothing. It is at its limit if it falls behind with no bolt to blame.
    fn size_of_spout(&self, spout: &Component, bolts: &[&Component], growth: f64, ceilings: &mut Ceilings) -> u32 {
        let rate = self.readings.get(&spout.id).map_or(0.0, |reading| reading.rate);
        if self.backlog(spout).is_some() && !self.is_saturated(bolts) {
            ceilings.insert(spout.id.clone(), rate / f64::from(spout.executors));
        }
        ceilings.get(&spout.id).map_or(spout.executors, |ceiling| fit(spout, rate * growth / ceiling))
    }
}
