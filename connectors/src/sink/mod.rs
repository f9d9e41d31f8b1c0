//! A bolt that writes batches of rows to another system.
//!
//! In an exactly-once topology, the rows since the last checkpoint go into the next one, and are written in a
//! transaction that also records the checkpoint's number. So whoever restores the checkpoint can tell whether they
//! have been written, and the other system needs no two-phase commit. Otherwise a tuple is acked once it is written.

mod destination;
mod rows;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use gale_components::bad_records::{BAD_RECORDS, BadRecords, OnError, errors_stream};
use gale_components::records::Malformed;
use gale_dataplane::{Bolt, Context, Error, Held, Output, Result, States, Tuple, TwoPhaseSink};
use gale_topology::{Description, ERRORS_STREAM, Recovery, Traits};
use serde::{Deserialize, Serialize};

pub use self::destination::{Destination, Patience, Receipt, Refusal, Trouble};
pub use self::rows::{Cell, Kind, NewRow, Row, Rows};
use self::writer::{Order, Writer};

/// With this much waiting, a task asks for an early checkpoint or, outside exactly-once, takes no more.
const FULL_BYTES: usize = 8 << 20;

/// Turns tuples into rows, for one kind of destination.
pub trait Layout: Send + 'static {
    type Destination: Destination;

    /// Returns the names of a row's cells, and a destination that has yet to connect.
    fn prepare(&mut self, context: &Context) -> Result<(Vec<String>, Self::Destination)>;

    fn encode(&mut self, tuple: &Tuple<'_>, row: &mut NewRow<'_>) -> Result<(), Malformed>;
}

/// What every such bolt emits and promises.
pub fn description() -> Description {
    let traits = Traits { restorable: true, stateful: true, ..Traits::default() };
    Description { streams: vec![errors_stream()], traits, ..Description::default() }
}

#[derive(Serialize, Deserialize)]
pub struct Staged {
    receipt: Receipt,
    rows: Arc<Rows>,
}

pub struct Sink<L> {
    layout: L,
    on_error: OnError,
    bad: BadRecords,
    link: Option<(Context, Writer)>,
    /// The name on its receipts, in an exactly-once topology.
    name: Option<String>,
    /// Whether it keeps each row's tuple: to ack it, or to send it on `errors` if a trial refuses it.
    holds: bool,
    rows: Rows,
    held: Vec<Held>,
    /// The tuples of the batch that is being written, outside exactly-once.
    writing: Vec<Held>,
    /// The latest checkpoint that it has staged, and the receipt of the transaction that it has begun.
    staged: u64,
    begun: Option<Receipt>,
}

impl<L: Layout> Sink<L> {
    pub fn new(layout: L, on_error: OnError) -> Self {
        let (bad, link, name, holds, rows, held, writing, staged, begun) = Default::default();
        Self { layout, on_error, bad, link, name, holds, rows, held, writing, staged, begun }
    }

    fn link(&self) -> Result<&(Context, Writer)> {
        self.link.as_ref().ok_or_else(|| Error::new("it has not been prepared"))
    }

    fn settle(&self, tuples: Vec<Held>, refusals: &[Refusal], out: &mut Output) -> Result {
        let mut refusals = refusals.iter().peekable();
        for (row, held) in tuples.into_iter().enumerate() {
            match refusals.next_if(|refusal| refusal.row == row) {
                Some(refusal) => self.bad.held(out, held, &refusal.cause)?,
                None => out.ack(held),
            }
        }
        Ok(())
    }
}

impl<L: Layout> Bolt for Sink<L> {
    fn prepare(&mut self, context: &mut Context) -> Result {
        let (names, destination) = self.layout.prepare(context)?;
        let (topology, id) = (context.topology(), &context.component().id);
        let is_exact = topology.recovery == Recovery::Rollback;
        let errors_are_read = topology.edges.iter().any(|edge| edge.from == *id && edge.stream == ERRORS_STREAM);
        self.name = is_exact.then(|| format!("gale.{}.{id}.{}", context.topology_id(), context.task_index()));
        self.holds = !is_exact || errors_are_read && L::Destination::ALLOWS_TRIALS;
        (self.rows.names, self.bad) = (names, BadRecords::new(self.on_error, context));
        let may_skip = matches!(self.on_error, OnError::Skip);
        self.link = Some((context.clone(), Writer::start(destination, may_skip, context)?));
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.two_phase(self);
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        match self.rows.push(|row| self.layout.encode(input, row)) {
            Ok(()) if self.holds => self.held.push(out.hold(input)),
            Ok(()) => (),
            Err(cause) => self.bad.tuple(out, input, cause)?,
        }
        Ok(())
    }

    /// One batch is written at a time, and the next grows meanwhile.
    fn flush(&mut self) -> Result {
        if self.name.is_some() || self.held.is_empty() || !self.writing.is_empty() {
            return Ok(());
        }
        let rows = self.rows.take();
        std::mem::swap(&mut self.writing, &mut self.held);
        self.link()?.1.order(Order::Write(rows))
    }

    fn woken(&mut self, out: &mut Output) -> Result {
        let Some(refusals) = self.link()?.1.outcome(Duration::ZERO)? else { return Ok(()) };
        let written = std::mem::take(&mut self.writing);
        self.flush()?;
        self.settle(written, &refusals, out)
    }

    /// Once rows are in a checkpoint it is too late to send their tuples on `errors`, so they are tried first.
    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        let Some(name) = self.name.clone().filter(|_| !self.held.is_empty()) else { return Ok(()) };
        let (rows, tuples) = (Arc::new(self.rows.take()), std::mem::take(&mut self.held));
        let (context, writer) = self.link()?;
        writer.order(Order::Try(Arc::clone(&rows), name))?;
        let refusals = writer.wait(context)?;
        self.rows = rows.without(|row| refusals.binary_search_by_key(&row, |refusal| refusal.row).is_ok());
        self.settle(tuples, &refusals, out)
    }

    /// A full task must read on to the next barrier, but only once that barrier can come.
    fn is_ready(&self) -> bool {
        let Some((context, _)) = self.link.as_ref().filter(|_| self.rows.size() >= FULL_BYTES) else { return true };
        if self.name.is_some() { context.hasten_checkpoint(self.staged) } else { self.writing.is_empty() }
    }

    fn is_busy(&self) -> bool {
        self.name.is_none() && !(self.held.is_empty() && self.writing.is_empty())
    }
}

impl<L: Layout> TwoPhaseSink for Sink<L> {
    type Staged = Staged;

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Staged>> {
        self.staged = checkpoint;
        let Some(writer) = self.name.clone().filter(|_| self.rows.len() > 0) else { return Ok(None) };
        let (receipt, rows) = (Receipt { writer, checkpoint }, Arc::new(self.rows.take()));
        // An open transaction's locks could block another task's trial, and with it the checkpoint.
        if !self.holds {
            self.link()?.1.order(Order::Begin(Arc::clone(&rows), receipt.clone()))?;
            self.begun = Some(receipt.clone());
        }
        Ok(Some(Staged { receipt, rows }))
    }

    fn commit(&mut self, Staged { receipt, rows }: Staged) -> Result {
        let has_begun = self.begun.take().is_some_and(|begun| begun == receipt);
        let (context, writer) = self.link()?;
        if !has_begun {
            writer.order(Order::Begin(rows, receipt))?;
        }
        writer.order(Order::Commit)?;
        let skipped = writer.wait(context)?;
        if let Some(Refusal { cause, .. }) = skipped.first() {
            context.counter(BAD_RECORDS).add(skipped.len() as u64);
            context.report_error(format!("skipped: {cause}"));
        }
        // A receipt may expire, so an idle topology should not stay at a checkpoint that needs one.
        context.note_progress();
        Ok(())
    }

    fn discard_uncommitted(&mut self) -> Result {
        self.link()?.1.order(Order::Open(self.name.clone()))
    }
}
