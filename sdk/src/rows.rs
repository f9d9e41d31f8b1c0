//! A row that is kept to be emitted later.

use gale_dataplane::PackError;

use crate::{AsValue, List, Packed, Row, Value};

pub(crate) struct OwnedRow(Packed);

impl OwnedRow {
    pub fn new(row: impl Row) -> Result<Self, PackError> {
        row.with_values(|values| Packed::new(values)).map(Self)
    }
}

impl Row for OwnedRow {
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        let list = if let Value::List(list) = self.0.as_value() { Some(list) } else { None };
        list.into_iter().flat_map(List::iter)
    }
}
