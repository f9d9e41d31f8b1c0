//! Acts on a bolt child's emits, acks and fails.

use std::time::Instant;

use gale_dataplane::{Error, Output};

use super::message::Message;
use super::requests::Requests;
use super::unsettled::Unsettled;
use super::values;
use super::window::Window;

/// What the child has been given, and what it has made of it.
pub(super) struct Work {
    pub window: Window,
    pub unsettled: Unsettled,
    /// When it was last given an input, or emitted for one, or settled one.
    pub active_at: Instant,
    pub has_acked: bool,
    /// The error that it has just reported, if it has not got on with its work since.
    error: Option<String>,
    /// It has failed an input for that error.
    has_blamed: bool,
    /// pystorm follows an `error` with a `sync` that answers no heartbeat.
    doubts_sync: bool,
    pub was_told_task_ids: bool,
    /// A mistake of the child's, to show in the task's errors.
    pub complaint: Option<String>,
}

impl Work {
    pub fn new(window: Window, now: Instant) -> Self {
        Self {
            window,
            unsettled: Unsettled::default(),
            active_at: now,
            has_acked: false,
            error: None,
            has_blamed: false,
            doubts_sync: false,
            was_told_task_ids: false,
            complaint: None,
        }
    }

    pub fn handle(&mut self, message: &Message<'_>, requests: &mut Requests, out: &mut Output) {
        let doubtful = std::mem::take(&mut self.doubts_sync);
        match message.command() {
            "emit" => self.emit(message, requests, out),
            command @ ("ack" | "fail") => self.settle(message.input(), command == "ack", out),
            "sync" => {
                self.window.sync(Instant::now(), doubtful);
                self.has_blamed &= doubtful;
            }
            "error" => (self.error, self.doubts_sync) = (Some(message.text().into_owned()), true),
            _ => {}
        }
    }

    /// An id that is unknown or settled already is let pass.
    fn settle(&mut self, input: Option<u64>, is_ack: bool, out: &mut Output) {
        let Some(input) = input else { return };
        self.window.pass(input);
        self.active_at = out.now();
        let error = self.error.take();
        self.has_acked |= is_ack;
        self.has_blamed = !is_ack && (self.has_blamed || error.is_some());
        match self.unsettled.take(input) {
            Some(held) if is_ack => out.ack(held),
            Some(held) => out.fail(held, error.as_deref().unwrap_or("the child failed it")),
            None => {}
        }
    }

    fn emit(&mut self, message: &Message<'_>, requests: &mut Requests, out: &mut Output) {
        self.has_blamed = false;
        for anchor in message.anchors() {
            self.window.pass(anchor.saturating_sub(1));
            self.active_at = out.now();
        }
        let anchors = message.anchors().filter_map(|anchor| {
            let held = self.unsettled.get(anchor);
            if held.is_none() && self.unsettled.is_finished(anchor) {
                let mistake = "it anchored a tuple to an input that was acked or failed already, so nothing replays it";
                self.complaint.get_or_insert_with(|| mistake.to_owned());
            }
            held
        });
        let mut emission = out.on(message.stream()).anchored(anchors);
        if let Some(task) = message.task() {
            emission = emission.direct(task);
        }
        let fields = values::fields(message);
        let tasks = fields.as_ref().map_or(&[][..], |fields| emission.emit(fields.as_slice()));
        if message.needs_task_ids() {
            requests.task_ids(tasks);
            self.was_told_task_ids = true;
        }
        // The child will ack these anchors, not knowing that what it made of them went nowhere.
        if let Some(cause) = out.take_refusal().or(fields.err().map(|error| error.to_string())) {
            let held = message.anchors().filter_map(|anchor| self.unsettled.take(anchor));
            held.for_each(|held| out.fail(held, &cause));
            self.complaint = Some(cause);
        }
    }

    /// Fails the input that a lost child was working on, so that only that one nears its retry limit.
    pub fn blame(&mut self, error: &Error, out: &mut Output) {
        let passed = self.window.passed();
        let suspect = self.unsettled.after(passed).chain(self.unsettled.after(0)).map(|(input, _)| input).next();
        let mut lost: Vec<_> = suspect.filter(|_| self.window.has_begun() && !self.has_blamed).into_iter().collect();
        // Nothing replays these, so they must at least be counted.
        lost.extend(self.unsettled.after(passed).filter(|(_, held)| !held.is_tracked()).map(|(input, _)| input));
        lost.into_iter().filter_map(|input| self.unsettled.take(input)).for_each(|held| out.fail(held, error));
    }
}
