//! A task's outgoing side: writes each tuple straight into its receivers' batches, and decides when they leave.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_topology::{Stream, TaskId};
use gale_wire::report::TaskReport;

use super::batch::{self, MAX_TUPLE_BYTES};
use super::bell::Bell;
use super::lane::Marker;
use super::route::{Route, StrayTask};
use super::sender::{Course, Sender};
use crate::ack::anchors::Anchors;
use crate::control::Control;
use crate::tuple::{hash_value, owner};
use crate::{Row, Value, event_time};

/// One call may put this much on a lane without credit. Past it, `emit` waits.
const MOST_BACKLOG: usize = 1 << 20;
/// What a task may have waiting on back edges. At half, the spouts are held; when full, tuples fail.
const LOOP_BUDGET: usize = 64 << 20;
/// While a task emits fewer than this many tuples in [`RATE_PERIOD`], each leaves at once.
const LOW_RATE: u64 = 64;
const RATE_PERIOD: Duration = Duration::from_millis(10);

/// Why a tuple was not emitted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EmitError {
    #[error("it emitted on the stream `{0}`, which it does not declare")]
    UnknownStream(String),
    #[error("it emitted {given} values on the stream `{stream}`, whose fields are [{}]", fields.join(", "))]
    Arity { stream: String, fields: Vec<String>, given: usize },
    #[error("it emitted a tuple of more than {} MiB", MAX_TUPLE_BYTES >> 20)]
    TooLarge,
    #[error("it named no task for a tuple on the stream `{0}`, which has a direct grouping")]
    NeedsTask(String),
    #[error("it named a task for a tuple on the stream `{0}`, which has no direct grouping")]
    NotDirect(String),
    #[error("task {0} was chosen for a tuple, but does not read its stream")]
    StrayTask(TaskId),
    #[error("the loop through {0} is full ({budget} MiB): it emits more than it takes", budget = LOOP_BUDGET >> 20)]
    LoopFull(String),
}

pub(crate) struct OutStream {
    pub declared: Stream,
    routes: Vec<Route>,
    /// Set when the only reader groups by one field.
    single_key: Option<(usize, Range<usize>)>,
    /// The field in which an event time first exists.
    time_field: Option<usize>,
    emitted_by_key: u64,
    emitted: u64,
    transferred: u64,
}

impl OutStream {
    pub fn new(declared: Stream, routes: Vec<Route>, time_field: Option<usize>, debug: bool) -> Self {
        let is_plain = !debug && time_field.is_none();
        let single_key = if let [route] = routes.as_slice() { route.single_key().filter(|_| is_plain) } else { None };
        Self { declared, routes, single_key, time_field, emitted_by_key: 0, emitted: 0, transferred: 0 }
    }

    pub fn has_readers(&self) -> bool {
        !self.routes.is_empty()
    }
}

pub(crate) struct Outbox {
    pub streams: Vec<OutStream>,
    pub anchors: Anchors,
    /// Set when there is a fault or the outbox is blocked, so that the tuple loop tests one flag.
    pub alert: bool,
    fault: Option<EmitError>,
    /// Why the latest refused tuple was refused.
    pub refusal: Option<String>,
    /// Whether its executor may have other tasks.
    pub shares_thread: bool,
    last_barrier: u64,
    blocked: bool,
    senders: Vec<Sender>,
    /// The lanes that may have something unsent.
    unsent: Vec<usize>,
    /// The lanes that the last routed tuple took.
    chosen: Vec<usize>,
    /// How many more tuples may leave on their own before the rate is judged again.
    eager: u64,
    rate_since: (Instant, u64),
    /// The loop's components, for messages.
    loop_name: String,
    loop_bytes: usize,
    event_time: Option<i64>,
    debug: bool,
    bell: Arc<Bell>,
    control: Arc<Control>,
}

impl Outbox {
    pub fn new(
        streams: Vec<OutStream>,
        senders: Vec<Sender>,
        loop_name: String,
        debug: bool,
        bell: Arc<Bell>,
        control: Arc<Control>,
    ) -> Self {
        Self {
            streams,
            anchors: Anchors::new(),
            alert: false,
            fault: None,
            refusal: None,
            shares_thread: false,
            last_barrier: 0,
            blocked: false,
            senders,
            unsent: Vec::new(),
            chosen: Vec::new(),
            eager: LOW_RATE,
            rate_since: (control.now(), 0),
            loop_name,
            loop_bytes: 0,
            event_time: None,
            debug,
            bell,
            control,
        }
    }

    /// A stream's index, or a fault.
    pub fn find_stream(&mut self, name: &str) -> Option<usize> {
        let index = self.streams.iter().position(|stream| stream.declared.name == name);
        if index.is_none() {
            self.refuse(EmitError::UnknownStream(name.to_owned()));
        }
        index
    }

    #[inline(always)]
    pub fn send(&mut self, stream: usize, row: impl Row) {
        let out = &mut self.streams[stream];
        if let Some((field, lanes)) = &out.single_key
            && row.arity() == out.declared.fields.len()
            && let Some(key) = row.at(*field)
        {
            let lane = lanes.start + owner(hash_value(key), lanes.end - lanes.start);
            out.emitted_by_key += 1;
            self.push(lane, stream, &row);
        } else {
            self.route_row(stream, row);
        }
    }

    #[inline(never)]
    fn route_row(&mut self, stream: usize, row: impl Row) {
        row.with_values(|values| self.route(stream, None, values));
    }

    /// Sends by any grouping, and remembers where: see [`Self::last_tasks`].
    #[inline(never)]
    pub fn route(&mut self, stream: usize, direct: Option<TaskId>, values: &[Value<'_>]) {
        self.chosen.clear();
        if let Err(fault) = self.choose(stream, direct, values) {
            self.chosen.clear();
            return self.refuse(fault);
        }
        let out = &mut self.streams[stream];
        out.emitted += 1;
        out.transferred += self.chosen.len() as u64;
        if let Some(field) = out.time_field {
            self.event_time = self.event_time.max(event_time(values[field]));
        }
        if self.debug {
            tracing::info!(stream = out.declared.name, ?values, "emitting");
        }
        for index in 0..self.chosen.len() {
            self.push(self.chosen[index], stream, values);
        }
    }

    #[inline]
    fn choose(&mut self, stream: usize, direct: Option<TaskId>, values: &[Value<'_>]) -> Result<(), EmitError> {
        let OutStream { declared: Stream { name, fields }, routes, .. } = &mut self.streams[stream];
        if values.len() != fields.len() {
            return Err(EmitError::Arity { stream: name.clone(), fields: fields.clone(), given: values.len() });
        }
        for route in routes.iter_mut() {
            if route.is_direct() != direct.is_some() {
                return Err(if route.is_direct() { EmitError::NeedsTask } else { EmitError::NotDirect }(name.clone()));
            }
            route
                .choose(values, direct, &self.senders, &mut self.chosen)
                .map_err(|StrayTask(task)| EmitError::StrayTask(task))?;
        }
        match direct {
            Some(task) if self.chosen.is_empty() && !routes.is_empty() => Err(EmitError::StrayTask(task)),
            _ => Ok(()),
        }
    }

    /// The latest event time emitted since the last call.
    #[inline]
    pub fn take_event_time(&mut self) -> Option<i64> {
        self.event_time.take()
    }

    pub fn last_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.chosen.iter().map(|lane| self.senders[*lane].task)
    }

    #[inline(always)]
    fn push(&mut self, lane: usize, stream: usize, row: &(impl Row + ?Sized)) {
        if self.senders[lane].run != self.anchors.run(stream) && !self.start_run(lane, stream) {
            return;
        }
        let sender = &mut self.senders[lane];
        if !batch::write_tuple(&mut sender.open, row) {
            self.refuse(EmitError::TooLarge);
        } else if sender.open.len() >= sender.limit {
            self.filled(lane);
        }
    }

    #[inline(never)]
    fn start_run(&mut self, lane: usize, stream: usize) -> bool {
        if self.senders[lane].open.is_empty() && !self.start_batch(lane) {
            return false;
        }
        let sender = &mut self.senders[lane];
        sender.run = self.anchors.run(stream);
        batch::write_run(&mut sender.open, stream, self.anchors.new_edge(), self.anchors.roots());
        true
    }

    #[cold]
    fn start_batch(&mut self, lane: usize) -> bool {
        if self.senders[lane].course == Course::Back && self.loop_bytes >= LOOP_BUDGET {
            self.retry();
            if self.loop_bytes >= LOOP_BUDGET {
                self.refuse(EmitError::LoopFull(self.loop_name.clone()));
                return false;
            }
        }
        self.list(lane);
        let sender = &mut self.senders[lane];
        sender.open = self.control.pool.take();
        sender.limit = if self.eager > 0 { 0 } else { sender.full_size(self.control.pool.batch_bytes()) };
        true
    }

    fn list(&mut self, lane: usize) {
        if !std::mem::replace(&mut self.senders[lane].listed, true) {
            self.unsent.push(lane);
        }
    }

    #[cold]
    fn filled(&mut self, lane: usize) {
        if self.eager > 0 {
            self.eager -= 1;
            if self.eager == 0 {
                self.judge_rate(self.control.now());
            }
        }
        let sender = &mut self.senders[lane];
        if sender.flush() {
            return;
        }
        sender.limit = sender.full_size(self.control.pool.batch_bytes());
        if sender.open.len() >= sender.limit {
            sender.seal();
            self.wait_for_room(lane);
            self.retry();
        }
    }

    fn wait_for_room(&mut self, lane: usize) {
        let may_wait = self.senders[lane].course != Course::Back && !self.control.is_stepped();
        while may_wait && self.senders[lane].backlog_bytes() > MOST_BACKLOG {
            let rings = self.bell.rings();
            // The receiver may be waiting for a barrier that is on another lane, or in another task on this thread.
            self.retry();
            let (sender, orders) = (&mut self.senders[lane], self.control.orders());
            if orders.halt.is_some() {
                sender.discard();
            } else if self.shares_thread && self.last_barrier > orders.completed {
                return;
            } else if sender.backlog_bytes() > MOST_BACKLOG {
                self.bell.sleep(rings, None);
            }
        }
    }

    #[cold]
    fn refuse(&mut self, fault: EmitError) {
        self.refusal = Some(fault.to_string());
        self.fault.get_or_insert(fault);
        self.alert = true;
    }

    /// The first tuple that was refused since the last call.
    #[inline]
    pub fn take_fault(&mut self) -> Option<EmitError> {
        if !self.alert {
            return None;
        }
        self.alert = self.blocked;
        self.fault.take()
    }

    /// Whether the task should take no more input until credit arrives.
    pub fn is_blocked(&self) -> bool {
        self.blocked
    }

    pub fn is_loop_crowded(&self) -> bool {
        self.loop_bytes >= LOOP_BUDGET / 2
    }

    #[inline]
    pub fn has_fault(&self) -> bool {
        self.alert && self.fault.is_some()
    }

    /// Chooses between sending each tuple at once and filling batches.
    pub fn judge_rate(&mut self, now: Instant) {
        let (since, emitted_then) = self.rate_since;
        let elapsed = now.saturating_duration_since(since);
        if elapsed >= RATE_PERIOD {
            let emitted = self.emitted();
            let low = (emitted - emitted_then) as f64 <= LOW_RATE as f64 * elapsed.div_duration_f64(RATE_PERIOD);
            self.rate_since = (now, emitted);
            self.eager = if low { LOW_RATE } else { 0 };
            if low {
                self.unsent.iter().for_each(|lane| self.senders[*lane].limit = 0);
            }
        }
    }

    /// Sends what was waiting for credit.
    pub fn retry(&mut self) {
        self.tend(Sender::retry);
    }

    /// Sends everything that has credit, full or not.
    pub fn flush(&mut self) {
        self.tend(|sender| _ = sender.flush());
    }

    fn tend(&mut self, action: impl Fn(&mut Sender)) {
        let mut stalled = false;
        self.loop_bytes = 0;
        self.unsent.retain(|lane| {
            let sender = &mut self.senders[*lane];
            action(sender);
            stalled |= sender.is_stalled();
            self.loop_bytes += if sender.course == Course::Back { sender.backlog_bytes() } else { 0 };
            sender.listed = sender.has_unsent();
            sender.listed
        });
        let mut routes = self.streams.iter().flat_map(|stream| &stream.routes);
        self.blocked = stalled && routes.any(|route| route.is_blocked(&self.senders));
        self.alert = self.blocked || self.fault.is_some();
    }

    /// Sends a marker after everything emitted so far.
    pub fn mark(&mut self, marker: Marker) {
        if let Marker::Barrier { checkpoint } = marker {
            self.last_barrier = checkpoint;
        }
        for lane in 0..self.senders.len() {
            let is_wanted = match marker {
                Marker::Probe { .. } => self.senders[lane].course != Course::Open,
                Marker::Barrier { .. } => true,
                _ => self.senders[lane].course != Course::Back,
            };
            if is_wanted {
                self.senders[lane].mark(marker);
                self.list(lane);
            }
        }
        self.retry();
    }

    pub fn emitted(&self) -> u64 {
        self.streams.iter().map(|stream| stream.emitted + stream.emitted_by_key).sum()
    }

    pub fn fill_report(&self, report: &mut TaskReport) {
        for (stream, counts) in self.streams.iter().zip(&mut report.outputs) {
            counts.emitted = stream.emitted + stream.emitted_by_key;
            counts.transferred = stream.transferred + stream.emitted_by_key;
        }
        report.counts.emitted = self.emitted();
        report.counts.transferred = report.outputs.iter().map(|counts| counts.transferred).sum();
    }
}
