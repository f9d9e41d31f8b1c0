//! The tuples with the largest numbers.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use gale_dataplane::{Field, Result, Tuple, Value};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::number::Number;
use crate::kept::Kept;

/// Each number with the list of its tuple's other fields, largest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Top(Vec<(Number, Kept)>);

/// Orders the other fields, so that a tie does not depend on which tuple came first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TieBreak<'a> {
    Int(i64),
    Text(&'a str),
    Other(String),
}

fn tie_break(labels: &Kept) -> impl Iterator<Item = TieBreak<'_>> {
    labels.items().map(|label| match label {
        Value::Int(int) => TieBreak::Int(int),
        Value::Text(text) => TieBreak::Text(text),
        other => TieBreak::Other(format!("{other:?}")),
    })
}

fn rank(one: &(Number, Kept), other: &(Number, Kept)) -> Ordering {
    other.0.compare(one.0).then_with(|| tie_break(&one.1).cmp(tie_break(&other.1)))
}

impl Top {
    pub fn add(&mut self, length: usize, number: Number, input: &Tuple<'_>, labels: &[Field]) -> Result {
        if self.0.get(length - 1).is_none_or(|(least, _)| number.compare(*least).is_ge()) {
            let labels = labels.iter().map(|field| input.get(field)).collect::<Result<SmallVec<[_; 4]>>>()?;
            let entry = (number, Kept::new(labels.as_slice())?);
            self.0.insert(self.0.partition_point(|other| rank(other, &entry).is_le()), entry);
            self.0.truncate(length);
        }
        Ok(())
    }

    pub fn merge(&mut self, length: usize, other: &Self) {
        self.0.extend_from_slice(&other.0);
        self.0.sort_by(rank);
        self.0.truncate(length);
    }

    /// A list of the numbers or, if there are other fields, of maps with these names.
    pub fn result(&self, names: &[String]) -> Result<Kept> {
        let rows = self.0.iter().map(|(number, labels)| number.value().into_iter().chain(labels.items()));
        match names {
            [_] => Kept::new(&rows.flatten().collect::<Vec<_>>()),
            _ => Kept::new(&rows.map(|row| names.iter().zip(row).collect()).collect::<Vec<BTreeMap<_, _>>>()),
        }
    }
}
