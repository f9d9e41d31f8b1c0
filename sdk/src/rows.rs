//! A row that is kept to be emitted later.

use gale_dataplane::PackError;

use crate::{AsValue, Packed, Row, Value};

pub(crate) struct OwnedRow(Packed);

impl OwnedRow {
    pub fn new(row: impl Row) -> Result<Self, PackError> {
        row.with_values(|values| Packed::new(values)).map(Self)
    }
}

impl Row for OwnedRow {
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        match self.0.as_value() {
            Value::List(values) => values.iter().with_values(use_values),
            only => use_values(&[only]),
        }
    }
}
