//! What is kept of a run of tuples: an aggregate's partial result, and the values for distinct counts.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gale_dataplane::{Context, Field, Result, Row, Stored, Tuple, Value};
use serde::{Deserialize, Serialize};

use crate::kept::Kept;

/// An incremental aggregate. Each tuple is added to one partial result, and a window's are merged when it fires.
///
/// The result must not depend on the order of the tuples, or on how they were divided among partial results.
#[allow(unused_variables)]
pub trait Aggregate: Send + 'static {
    /// What is kept of some tuples. The default stands for none.
    type Partial: Stored + Clone + Default;

    /// The names of the values that [`Self::result`] gives.
    fn fields(&self) -> Vec<String>;

    /// Says what the partial results mean. State saved under other definitions is refused.
    fn definitions(&self) -> Vec<String> {
        self.fields()
    }

    /// Called once for each task, before any tuple.
    fn prepare(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// Adds a tuple. If it returns an error, it must leave `partial` as it was.
    fn add(&self, partial: &mut Self::Partial, input: &Tuple<'_>) -> Result;

    /// Adds the tuples that `other` stands for.
    fn merge(&self, partial: &mut Self::Partial, other: &Self::Partial);

    /// The values to emit for a window. An error fails the topology.
    fn result(&self, total: &Self::Partial) -> Result<impl Row>;
}

/// How often each value occurs in one field. Unlike a partial result, a pane's can be subtracted again, which spares
/// a sliding window from copying its values each time it fires.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally(HashMap<Kept, u64, foldhash::fast::RandomState>);

impl Tally {
    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(value, times)| *self.0.entry(value.clone()).or_default() += times);
    }

    pub fn subtract(&mut self, other: &Self) {
        for (value, times) in &other.0 {
            match self.0.entry(value.clone()) {
                Entry::Occupied(mut entry) if entry.get() > times => *entry.get_mut() -= times,
                Entry::Occupied(entry) => drop(entry.remove()),
                Entry::Vacant(_) => {}
            }
        }
    }
}

/// A partial result, and a tally for each distinct count.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary<P>(pub P, pub Box<[Tally]>);

/// A whole window's partial result and distinct counts.
pub(super) struct Total<P>(pub P, pub Vec<u64>);

impl<P> Total<P> {
    pub fn new(partial: P, tallies: &[Tally]) -> Self {
        Self(partial, tallies.iter().map(|tally| tally.0.len() as u64).collect())
    }
}

impl<P> From<Summary<P>> for Total<P> {
    fn from(Summary(partial, tallies): Summary<P>) -> Self {
        Self::new(partial, &tallies)
    }
}

pub(super) struct Summarizer<A> {
    pub aggregate: A,
    pub distinct: Vec<Field>,
}

impl<A: Aggregate> Summarizer<A> {
    pub fn empty(&self) -> Summary<A::Partial> {
        Summary(A::Partial::default(), vec![Tally::default(); self.distinct.len()].into())
    }

    pub fn single(&self, input: &Tuple<'_>) -> Result<Summary<A::Partial>> {
        let mut summary = self.empty();
        self.add(&mut summary, input).map(|()| summary)
    }

    #[inline]
    pub fn add(&self, Summary(partial, tallies): &mut Summary<A::Partial>, input: &Tuple<'_>) -> Result {
        self.aggregate.add(partial, input)?;
        for (tally, field) in tallies.iter_mut().zip(&self.distinct) {
            match input.get(field)? {
                Value::Null => {}
                value => *tally.0.entry(Kept::new(&value)?).or_default() += 1,
            }
        }
        Ok(())
    }

    pub fn merge(&self, summary: &mut Summary<A::Partial>, other: &Summary<A::Partial>) {
        self.aggregate.merge(&mut summary.0, &other.0);
        summary.1.iter_mut().zip(&other.1).for_each(|(tally, other)| tally.add(other));
    }
}
