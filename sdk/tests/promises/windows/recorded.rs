//! A spout that rewinds and a sink that commits, between which a job is exact through rollbacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use gale::{
    Bolt, Context, Next, Output, Result, Rewindable, SplitState, Spout, SpoutOutput, States, Topology, Tuple,
    TwoPhaseSink, json,
};
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::model::Event;
use crate::{from, millis};

/// Reads its splits in bursts, each split far faster than the next.
pub struct Recording {
    splits: Arc<Vec<Vec<Event>>>,
    positions: BTreeMap<usize, usize>,
    random: fastrand::Rng,
}

impl Recording {
    pub fn add(topology: &mut Topology, id: &str, fields: [&str; 4], splits: Vec<Vec<Event>>, tasks: u32) {
        let make = |splits| Self { splits, positions: BTreeMap::new(), random: fastrand::Rng::with_seed(1) };
        topology.spout(id, from(&Arc::new(splits), make)).emits(fields).parallelism(tasks);
    }
}

impl Spout for Recording {
    fn open(&mut self, context: &mut Context) -> Result {
        self.positions = context.splits(self.splits.len() as u32).map(|split| (split as usize, 0)).collect();
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let is_behind = |(split, position): (&usize, &usize)| *position < self.splits[*split].len();
        for place in &self.positions {
            out.set_split(*place.0 as u64, if is_behind(place) { SplitState::Behind } else { SplitState::Ended });
        }
        if !self.positions.iter().any(is_behind) {
            return Ok(Next::End);
        }
        for (&split, position) in &mut self.positions {
            out.read_split(split as u64);
            for event in self.splits[split].iter().skip(*position).take(self.random.usize(..=(12 >> split).max(1))) {
                out.emit(event.row());
                *position += 1;
            }
        }
        Ok(Next::Sleep(millis(3)))
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Rewindable for Recording {
    type Position = (usize, usize);

    fn positions(&self) -> Vec<(usize, usize)> {
        self.positions.clone().into_iter().collect()
    }

    fn rewind(&mut self, positions: Vec<(usize, usize)>) -> Result {
        self.positions.extend(positions);
        Ok(())
    }
}

/// The rows of each complete checkpoint.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<BTreeMap<u64, Vec<String>>>>);

struct Sink(Ledger, Vec<String>);

impl Ledger {
    pub fn of(topology: &mut Topology, component: &str) -> Self {
        let ledger = Self::default();
        topology.bolt("ledger", from(&ledger, |ledger| Sink(ledger, Vec::new()))).global_grouping(component);
        ledger
    }

    pub fn sorted(&self) -> Vec<String> {
        let mut rows: Vec<String> = self.0.lock().values().flatten().cloned().collect();
        rows.sort();
        rows
    }
}

impl Bolt for Sink {
    fn state(&mut self, states: &mut States<'_>) {
        states.two_phase(self);
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        self.1.push(input.values().map(|value| json!(value)).collect::<Json>().to_string());
        Ok(())
    }
}

impl TwoPhaseSink for Sink {
    type Staged = (u64, Vec<String>);

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Self::Staged>> {
        Ok(Some((checkpoint, std::mem::take(&mut self.1))))
    }

    fn commit(&mut self, (checkpoint, rows): Self::Staged) -> Result {
        self.0.0.lock().insert(checkpoint, rows);
        Ok(())
    }
}
