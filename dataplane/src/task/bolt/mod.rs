//! Drives one bolt instance: its input, ticks, timers, acks, checkpoints and end.

mod calls;
mod markers;
mod requests;
mod results;
mod timing;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use gale_topology::Recovery;

use super::feed::Cursor;
use super::guard::drop_guarded;
use super::life::Life;
use super::progress::Progress;
use super::saver::Saver;
use super::{LINGER, Task, earliest};
use crate::ack::Root;
use crate::ack::post::Notice;
use crate::control::Halt;
use crate::flow::inbox::Inbox;
use crate::flow::lane::{Marker, Message};
use crate::time::lanes::LaneTimes;
use crate::{Bolt, Error, Output};

/// How often a crowded loop renews its hold on the spouts.
const HOLD_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// It has sent `End`, and closes once it has committed this checkpoint.
    Ended(u64),
    /// Its instance has cleaned up, and is kept only for its state. More input builds another.
    Closed,
}

/// An instance on its way to the next attempt.
pub(super) struct Survivor {
    bolt: Box<dyn Bolt>,
    tick: Option<(Duration, Instant)>,
    closed: bool,
}

pub(crate) struct BoltTask {
    life: Life,
    saver: Saver,
    bolt: Option<Box<dyn Bolt>>,
    /// Whether the worker still waits for its first `prepare`.
    is_awaited: bool,
    stage: Stage,
    /// Whether `finish` has been called since the last input.
    finished: bool,
    /// Whether `finish` has been called in this attempt.
    has_news: bool,
    inbox: Inbox,
    cursor: Option<Cursor>,
    progress: Progress,
    /// `None` if nothing in the topology uses event time.
    times: Option<LaneTimes>,
    out: Output,
    /// The period, and when the next is due.
    tick: Option<(Duration, Instant)>,
    /// When its earliest timer in processing time is due.
    next_alarm: Option<Instant>,
    /// When it first did work whose output or acks have not all been sent.
    unsent_since: Option<Instant>,
    /// The count of executed tuples at the last `drain`.
    drained_at: Option<u64>,
    /// What it held at the checkpoint, to be executed before any other input.
    restored_results: VecDeque<Cursor>,
    next_hold: Instant,
    execute_nanos: u64,
    /// The bolt's [`Bolt::occupancy`] at the end of the last step.
    occupancy: f64,
}

impl BoltTask {
    pub fn new(life: Life, saver: Saver, inbox: Inbox, loop_size: usize, out: Output) -> Self {
        let context = &life.context;
        life.control.order(|orders| orders.preparing += 1);
        Self {
            next_hold: out.now,
            progress: Progress::new(inbox.lanes.iter().map(|lane| lane.course), loop_size),
            times: context.job.uses_event_time().then(|| LaneTimes::new(&inbox.lanes, context, out.now)),
            life,
            saver,
            bolt: None,
            is_awaited: true,
            stage: Stage::Running,
            finished: false,
            has_news: false,
            inbox,
            cursor: None,
            out,
            tick: None,
            next_alarm: None,
            unsent_since: None,
            drained_at: None,
            restored_results: VecDeque::new(),
            execute_nanos: 0,
            occupancy: 0.0,
        }
    }

    fn recovery(&self) -> Recovery {
        self.out.recovery
    }

    fn take_input(&mut self) {
        // What the checkpoint holds must come before any marker, and is not known until the bolt is restored.
        if self.saver.is_restoring() {
            return;
        }
        if self.cursor.is_none() {
            self.cursor = self.restored_results.pop_front();
        }
        while self.cursor.is_none()
            && let Some((lane, message)) = self.inbox.take()
        {
            match message {
                Message::Batch(batch) => {
                    self.cursor = Some(Cursor::new(lane, batch, self.out.now));
                    self.save_looping_results();
                }
                Message::Marker(marker) => {
                    match marker {
                        Marker::Barrier { checkpoint } => _ = self.life.control.begin_checkpoint(checkpoint),
                        Marker::End { has_news: true, .. } if !self.progress.has_ended(lane) => self.finished = false,
                        Marker::Mixed if self.times.as_mut().is_some_and(LaneTimes::retract) => {
                            self.out.outbox.mark(marker);
                        }
                        _ => (),
                    }
                    self.progress.note(lane, marker);
                    self.times.iter_mut().for_each(|times| times.note(lane, marker, self.out.now));
                }
            }
        }
        if self.cursor.is_some() && self.bolt.is_some() {
            self.finished = false;
            if std::mem::replace(&mut self.stage, Stage::Running) == Stage::Closed {
                self.life.set_ended(None);
                self.give_up_instance("input came after its end");
            }
        }
    }

    fn hold_spouts_if_crowded(&mut self) {
        if self.out.outbox.is_loop_crowded() && self.out.now >= self.next_hold {
            self.next_hold = self.out.now + HOLD_PERIOD;
            self.out.acks.directory.notify(&Notice::Hold, true);
        }
    }

    /// Says whether the task may go on.
    fn check_for_loss(&mut self) -> bool {
        if self.out.dropped.lock().drain(..).any(|root| root == Root::FINAL) {
            let error = Error::new("it dropped a result, which no spout can replay, without acking it").without_place();
            self.out.loss = Some(self.life.record("its acking", &error));
        }
        if let Some(cause) = self.out.loss.take().filter(|_| !self.life.dead) {
            self.life.lose_results(cause);
        }
        !self.life.dead
    }
}

impl Task for BoltTask {
    fn step(&mut self) -> bool {
        if !self.check_for_loss() {
            return self.answer_query();
        }
        let _logging_as_task = self.life.span.clone().entered();
        let before = std::mem::replace(&mut self.out.now, self.life.control.now());
        self.execute_nanos += ((self.out.now - before).as_nanos() as f64 * self.occupancy) as u64;
        self.out.wall_clock = self.life.control.clock.wall();
        self.out.outbox.judge_rate(self.out.now);
        self.out.outbox.retry();
        self.hold_spouts_if_crowded();
        self.take_input();
        self.life.follow_orders(&mut self.out.outbox);
        self.follow_secrets();

        if self.bolt.is_none() && self.out.now >= self.life.rebuild_at {
            self.build();
            if std::mem::take(&mut self.is_awaited) {
                self.life.control.order(|orders| orders.preparing -= 1);
            }
            return true;
        }
        self.take_up_settings();
        let mut worked = self.tick();
        if self.life.wake.take() {
            self.call("woken", |bolt, out| bolt.woken(out));
            worked = true;
        }
        let alarms_left = self.keep_time(&mut worked);
        worked |= self.checkpoint();
        worked |= self.answer_query();
        if !alarms_left {
            worked |= self.advance();
            worked |= self.execute();
        }

        if self.unsent_since.is_some_and(|since| self.out.now - since >= LINGER) {
            self.send_everything();
        } else if self.out.acks.is_full() {
            self.send_acks();
        }
        self.occupancy = self.ask(Bolt::occupancy).unwrap_or(0.0).min(1.0);
        worked
    }

    fn rest(&mut self) -> Option<Instant> {
        if self.life.dead {
            return None;
        }
        let _logging_as_task = self.life.span.clone().entered();
        // A task that waits for credit will soon have more to add to its other batches.
        let was_blocked = self.out.outbox.is_blocked();
        let lingers = self.unsent_since.filter(|_| was_blocked).map(|since| since + LINGER);
        if lingers.is_none() {
            self.send_everything();
        }
        let goes_on = was_blocked != self.out.outbox.is_blocked() || self.out.loss.is_some();
        let is_running = self.bolt.is_some() && self.stage == Stage::Running;
        earliest([
            lingers,
            goes_on.then_some(self.out.now),
            self.tick.filter(|_| is_running).map(|(_, due)| due),
            self.next_alarm.filter(|_| is_running && !was_blocked),
            self.times.as_ref().and_then(LaneTimes::next_duty),
            self.bolt.is_none().then_some(self.life.rebuild_at),
            self.out.outbox.is_loop_crowded().then_some(self.next_hold),
        ])
    }

    fn halt(&mut self, halt: Halt) {
        let _logging_as_task = self.life.span.clone().entered();
        if halt == Halt::CleanUp && !self.life.dead {
            self.send_everything();
        }
        if halt == Halt::CleanUp {
            self.settle_staged();
            self.call("cleanup", |bolt, _| bolt.cleanup());
        }
        let Some(bolt) = self.bolt.take() else { return };

        let traits = self.life.context.component().traits;
        if halt == Halt::RollBack && !traits.restorable && !traits.stateful {
            let survivor = Survivor { bolt, tick: self.tick, closed: self.stage == Stage::Closed };
            self.life.context.job.keep.lock().bolts.insert(self.life.context.task, survivor);
        } else {
            drop_guarded(bolt);
        }
    }
}
