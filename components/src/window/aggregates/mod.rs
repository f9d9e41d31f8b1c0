//! The aggregates that a topology file can name, together as one [`Aggregate`].

mod formula;
mod number;
mod top;

use std::cmp::Ordering;

use gale_dataplane::{AsValue, Context, Error, Field, Result, Row, Tuple, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

pub(super) use self::formula::{Formula, Function};
use self::number::{Number, Sum};
use self::top::Top;
use super::Aggregate;
use crate::kept::Kept;

/// All but the distinct counts, which the window keeps itself.
pub(super) struct Aggregates(Vec<Column>);

struct Column {
    name: String,
    formula: Formula,
    fields: Vec<Field>,
}

/// One column's partial result.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Cell {
    Count(u64),
    Sum(Sum),
    Extreme(Option<Number>),
    Top(Top),
}

/// Empty, or a cell for each column. The usual few lie inside their pane, which spares a miss of the cache.
#[derive(Default)]
pub(super) struct Cells(SmallVec<[Cell; 2]>);

impl Clone for Cells {
    /// Each window that fires makes two, and `SmallVec` copies through an iterator.
    #[inline]
    fn clone(&self) -> Self {
        match self.0.as_slice() {
            [first, second] => Self(SmallVec::from_buf([first.clone(), second.clone()])),
            _ => Self(self.0.clone()),
        }
    }
}

impl Serialize for Cells {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_slice().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|cells| Self(cells.into()))
    }
}

/// One column's result.
enum Figure {
    Plain(Value<'static>),
    List(Kept),
}

impl AsValue for Figure {
    fn as_value(&self) -> Value<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::List(list) => list.as_value(),
        }
    }
}

struct Figures(SmallVec<[Figure; 4]>);

impl Row for Figures {
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        self.0.iter().map(Figure::as_value)
    }
}

impl Aggregates {
    pub fn new(formulas: Vec<(String, Formula)>) -> Self {
        Self(formulas.into_iter().map(|(name, formula)| Column { name, formula, fields: Vec::new() }).collect())
    }
}

impl Column {
    fn empty(&self) -> Cell {
        match self.formula.function {
            Function::Count | Function::Distinct => Cell::Count(0),
            Function::Sum | Function::Mean => Cell::Sum(Sum::default()),
            Function::Min | Function::Max => Cell::Extreme(None),
            Function::Top(_) => Cell::Top(Top::default()),
        }
    }

    /// What a tuple brings, if anything.
    #[inline]
    fn read(&self, input: &Tuple<'_>) -> Result<Option<Number>> {
        match (self.formula.function, self.fields.first()) {
            (_, None) => Ok(Some(Number::Int(1))),
            (Function::Count, Some(field)) => Ok((input.get(field)? != Value::Null).then_some(Number::Int(1))),
            (_, Some(field)) => Number::read(input, field),
        }
    }

    #[inline]
    fn add(&self, cell: &mut Cell, number: Number, input: &Tuple<'_>) -> Result {
        match cell {
            Cell::Count(count) => *count += 1,
            Cell::Sum(sum) => sum.add(number),
            Cell::Extreme(extreme) => self.keep_extreme(extreme, number),
            Cell::Top(top) => top.add(self.length(), number, input, self.fields.get(1..).unwrap_or_default())?,
        }
        Ok(())
    }

    fn merge(&self, cell: &mut Cell, other: &Cell) {
        match (cell, other) {
            (Cell::Count(count), Cell::Count(other)) => *count += other,
            (Cell::Sum(sum), Cell::Sum(other)) => sum.merge(other),
            (Cell::Extreme(extreme), Cell::Extreme(Some(other))) => self.keep_extreme(extreme, *other),
            (Cell::Top(top), Cell::Top(other)) => top.merge(self.length(), other),
            _ => {}
        }
    }

    fn keep_extreme(&self, extreme: &mut Option<Number>, number: Number) {
        let better = if self.formula.function == Function::Min { Ordering::Less } else { Ordering::Greater };
        if extreme.is_none_or(|extreme| number.compare(extreme) == better) {
            *extreme = Some(number);
        }
    }

    fn length(&self) -> usize {
        if let Function::Top(length) = self.formula.function { length } else { 1 }
    }

    fn result(&self, cell: &Cell) -> Result<Figure> {
        let number = match cell {
            Cell::Count(count) => return Ok(Figure::Plain((*count).into())),
            Cell::Top(top) => return top.result(&self.formula.fields).map(Figure::List),
            Cell::Sum(sum) if self.formula.function == Function::Mean => sum.mean(),
            Cell::Sum(sum) => sum.total(),
            Cell::Extreme(extreme) => *extreme,
        };
        let overflow = || Error::fatal(format!("`{}`, the {}, does not fit in 64 bits", self.name, self.formula));
        number.map_or(Some(Value::Null), Number::value).map(Figure::Plain).ok_or_else(overflow)
    }
}

impl Aggregate for Aggregates {
    type Partial = Cells;

    fn fields(&self) -> Vec<String> {
        self.0.iter().map(|column| column.name.clone()).collect()
    }

    fn definitions(&self) -> Vec<String> {
        self.0.iter().map(|column| column.formula.to_string()).collect()
    }

    fn prepare(&mut self, context: &mut Context) -> Result {
        for Column { formula, fields, .. } in &mut self.0 {
            *fields = formula.fields.iter().map(|field| context.field(field)).collect();
        }
        Ok(())
    }

    #[inline]
    fn add(&self, Cells(cells): &mut Cells, input: &Tuple<'_>) -> Result {
        // All are read first, so that a rejected tuple counts nowhere.
        let mut numbers = SmallVec::<[Option<Number>; 16]>::new();
        for column in &self.0 {
            numbers.push(column.read(input)?);
        }
        if cells.is_empty() {
            self.0.iter().for_each(|column| cells.push(column.empty()));
        }
        for ((column, cell), number) in self.0.iter().zip(cells).zip(&numbers) {
            number.map_or(Ok(()), |number| column.add(cell, number, input))?;
        }
        Ok(())
    }

    fn merge(&self, cells: &mut Cells, others: &Cells) {
        if cells.0.is_empty() {
            return cells.clone_from(others);
        }
        self.0.iter().zip(&mut cells.0).zip(&others.0).for_each(|((column, cell), other)| column.merge(cell, other));
    }

    fn result(&self, Cells(cells): &Cells) -> Result<impl Row> {
        let mut figures = Figures(SmallVec::new());
        for (column, cell) in self.0.iter().zip(cells) {
            figures.0.push(column.result(cell)?);
        }
        Ok(figures)
    }
}
