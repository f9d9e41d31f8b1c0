//! A batch of encoded rows, as it waits in memory or in a checkpoint.

use gale_components::records::Malformed;
use serde::{Deserialize, Serialize};

/// A cell starts with four bytes: its length, and its kind in the lowest bits.
const KIND_BITS: u32 = 3;
const KINDS: [Kind; 5] = [Kind::Null, Kind::Bytes, Kind::Text, Kind::Number, Kind::Json];

/// What a cell's bytes stand for. Checkpoints hold these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null = 0,
    Bytes = 1,
    Text = 2,
    Number = 3,
    Json = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

/// Rows that have one cell for each name.
#[derive(Default, Serialize, Deserialize)]
pub struct Rows {
    pub names: Vec<String>,
    count: usize,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

/// The row that is being added.
pub struct NewRow<'a>(&'a mut Vec<u8>);

/// One row's cells, in order.
#[derive(Clone)]
pub struct Row<'a>(&'a [u8]);

impl Rows {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a whole row or nothing.
    pub fn push(&mut self, fill: impl FnOnce(&mut NewRow<'_>) -> Result<(), Malformed>) -> Result<(), Malformed> {
        let start = self.bytes.len();
        fill(&mut NewRow(&mut self.bytes)).inspect(|()| self.count += 1).inspect_err(|_| self.bytes.truncate(start))
    }

    /// Takes the rows out, and leaves room for as many.
    pub fn take(&mut self) -> Self {
        let empty = Self { names: self.names.clone(), count: 0, bytes: Vec::with_capacity(self.size()) };
        std::mem::replace(self, empty)
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = Row(&self.bytes);
        (0..self.count).map(move |_| {
            let start = rest.0;
            rest.by_ref().take(self.names.len()).for_each(drop);
            Row(&start[..start.len() - rest.0.len()])
        })
    }

    /// A copy without the rows whose indexes `unwanted` accepts.
    pub fn without(&self, unwanted: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<_> =
            self.iter().enumerate().filter(|(index, _)| !unwanted(*index)).map(|(_, row)| row.0).collect();
        Self { names: self.names.clone(), count: kept.len(), bytes: kept.concat() }
    }
}

impl NewRow<'_> {
    /// Adds a cell of what `write` appends, and returns its length.
    #[inline]
    pub fn cell(
        &mut self,
        kind: Kind,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Malformed>,
    ) -> Result<usize, Malformed> {
        self.0.extend_from_slice(&[0; 4]);
        let start = self.0.len();
        write(self.0)?;
        let length = self.0.len() - start;
        let head = u32::try_from(length << KIND_BITS).map_err(|_| Malformed("a value takes over 512 MiB".into()))?;
        self.0[start - 4..start].copy_from_slice(&(head | kind as u32).to_le_bytes());
        Ok(length)
    }

    #[inline]
    pub fn null(&mut self) {
        self.0.extend_from_slice(&(Kind::Null as u32).to_le_bytes());
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = Cell<'a>;

    #[inline]
    fn next(&mut self) -> Option<Cell<'a>> {
        let (head, rest) = self.0.split_first_chunk()?;
        let head = u32::from_le_bytes(*head) as usize;
        let (bytes, rest) = rest.split_at_checked(head >> KIND_BITS)?;
        self.0 = rest;
        Some(Cell { kind: *KINDS.get(head % (1 << KIND_BITS))?, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_cells_and_a_failed_row_leaves_nothing() {
        let mut rows = Rows { names: vec!["a".into(), "b".into()], ..Rows::default() };
        for text in ["one", "bad", "", "two"] {
            let pushed = rows.push(|row| {
                row.cell(Kind::Text, |into| {
                    into.extend(text.bytes());
                    Ok(())
                })?;
                row.null();
                if text == "bad" { Err(Malformed("no".into())) } else { Ok(()) }
            });
            assert_eq!(pushed.is_ok(), text != "bad");
        }
        let rows = rows.without(|index| index == 0);
        let row = |text: &'static str| {
            vec![Cell { kind: Kind::Text, bytes: text.as_bytes() }, Cell { kind: Kind::Null, bytes: b"" }]
        };
        assert_eq!(rows.iter().map(Vec::from_iter).collect::<Vec<_>>(), [row(""), row("two")]);
    }
}
