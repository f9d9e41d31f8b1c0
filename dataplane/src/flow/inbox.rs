//! A bolt's incoming side: takes messages from its lanes in turn, and returns their credit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use gale_topology::TaskId;

use super::bell::ReadySet;
use super::credit::{FIRST_WINDOW, Pace};
use super::lane::{Marker, Message, Rx};
use super::pool::Pool;
use super::sender::Course;
use crate::Input;

/// While back edges have work, other lanes get one turn in this many: a loop empties before it refills,
/// yet a tuple that circles for ever starves nothing.
const BACK_EDGE_TURNS: u32 = 1024;

pub(crate) struct InLane {
    pub task: TaskId,
    pub course: Course,
    /// The bolt's input for each of the sender's streams.
    pub inputs: Arc<[Option<Arc<Input>>]>,
    rx: Rx,
    window: usize,
    queued: bool,
    /// A barrier has come, and nothing more is taken until it has come on every lane.
    paused: bool,
    /// The checkpoint of the last barrier to come.
    barrier: u64,
}

impl InLane {
    pub fn new(rx: Rx, task: TaskId, course: Course, inputs: Arc<[Option<Arc<Input>>]>) -> Self {
        Self { task, course, inputs, rx, window: FIRST_WINDOW, queued: false, paused: false, barrier: 0 }
    }

    /// Whether it closes a loop, and what it brings now was sent before this checkpoint's barrier.
    pub fn loops_across(&self, checkpoint: u64) -> bool {
        self.course == Course::Back && self.barrier < checkpoint
    }
}

pub(crate) struct Inbox {
    pub lanes: Vec<InLane>,
    ready: Arc<ReadySet>,
    /// The lanes that have messages, each at most once: ordinary ones, then back edges.
    turns: [VecDeque<usize>; 2],
    has_back_edges: bool,
    back_edge_turns: u32,
    pace: Pace,
    /// How many lanes have yet to bring the next barrier.
    unaligned: usize,
}

impl Inbox {
    pub fn new(lanes: Vec<InLane>, ready: Arc<ReadySet>) -> Self {
        let has_back_edges = lanes.iter().any(|lane| lane.course == Course::Back);
        let mut inbox = Self {
            lanes,
            ready,
            turns: Default::default(),
            has_back_edges,
            back_edge_turns: 0,
            pace: Pace::default(),
            unaligned: 0,
        };
        inbox.resume();
        inbox
    }

    /// Whether a barrier has come on every lane but the back edges, where it can only come later.
    pub fn is_aligned(&self) -> bool {
        self.unaligned == 0
    }

    /// Whether this checkpoint's barrier has yet to come round a loop.
    pub fn awaits_loop(&self, checkpoint: u64) -> bool {
        self.has_back_edges && self.lanes.iter().any(|lane| lane.loops_across(checkpoint))
    }

    /// Goes on after a barrier.
    pub fn resume(&mut self) {
        self.unaligned = self.lanes.iter().filter(|lane| lane.course != Course::Back).count();
        for index in 0..self.lanes.len() {
            self.lanes[index].paused = false;
            enqueue(index, &mut self.turns, &mut self.lanes);
        }
    }

    /// The next message and its lane. A batch must be given to [`Self::finish`] before the next call.
    pub fn take(&mut self) -> Option<(usize, Message)> {
        self.ready.drain(|index| enqueue(index, &mut self.turns, &mut self.lanes));
        self.back_edge_turns = (self.back_edge_turns + 1) % BACK_EDGE_TURNS;
        let preferred = usize::from(self.back_edge_turns > 0);
        let index = self.turns[preferred].pop_front().or_else(|| self.turns[1 - preferred].pop_front())?;
        let lane = &mut self.lanes[index];
        lane.queued = false;
        let message = lane.rx.take()?;
        if let Message::Marker(_) = message {
            lane.rx.release(lane.window);
        }
        if let Message::Marker(Marker::Barrier { checkpoint }) = message {
            (lane.barrier, lane.paused) = (checkpoint, lane.course != Course::Back);
            self.unaligned = self.unaligned.saturating_sub(lane.paused.into());
        }
        enqueue(index, &mut self.turns, &mut self.lanes);
        Some((index, message))
    }

    /// Returns a consumed batch's credit, sized by how long the task has been taking.
    pub fn finish(&mut self, index: usize, batch: Vec<u8>, took: Duration, pool: &Pool) {
        self.pace.record(batch.len(), took);
        let lanes = self.lanes.len();
        let lane = &mut self.lanes[index];
        lane.window = self.pace.window(lane.window, batch.len(), lanes, pool.batch_bytes());
        pool.give(batch);
        lane.rx.release(lane.window);
    }
}

fn enqueue(index: usize, turns: &mut [VecDeque<usize>; 2], lanes: &mut [InLane]) {
    let lane = &mut lanes[index];
    if !lane.queued && !lane.paused && !lane.rx.is_empty() {
        lane.queued = true;
        turns[usize::from(lane.course == Course::Back)].push_back(index);
    }
}
