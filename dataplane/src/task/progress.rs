//! Decides, from the markers on a bolt's lanes, when its input has drained and ended.
//!
//! A loop never gets `End` on its back edges by itself. Once its outside input has ended, its tasks pass
//! numbered probes round it, each carrying the last round in which any of them is known to have worked. Probes
//! keep their lanes' order, so enough rounds without work prove that no tuple is left in the loop.

use crate::flow::lane::Marker;
use crate::flow::sender::Course;

/// The round that says that the loop has ended.
const SETTLED: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct LaneMarks {
    course: Course,
    drained: Option<u64>,
    ended: Option<(u64, bool)>,
    probe: Option<Probe>,
}

#[derive(Clone, Copy)]
struct Probe {
    epoch: u64,
    round: u64,
    last_busy: u64,
}

pub(crate) struct Progress {
    lanes: Vec<LaneMarks>,
    has_markers: bool,
    /// How many components the task's loop has; 0 outside one.
    loop_size: u64,
    /// The last probe sent, and the task's count of work at that time.
    sent: Option<(Probe, u64)>,
}

impl Progress {
    pub fn new(courses: impl Iterator<Item = Course>, loop_size: usize) -> Self {
        let lanes = courses.map(|course| LaneMarks { course, drained: None, ended: None, probe: None }).collect();
        Self { lanes, has_markers: false, loop_size: loop_size as u64, sent: None }
    }

    pub fn note(&mut self, lane: usize, marker: Marker) {
        self.has_markers = true;
        let marks = &mut self.lanes[lane];
        match marker {
            Marker::Barrier { .. } | Marker::Time(_) | Marker::Mixed => (),
            Marker::Drain { epoch } => marks.drained = Some(epoch),
            Marker::End { epoch, complete, .. } => marks.ended = Some((epoch, complete)),
            Marker::Probe { epoch, round, last_busy } => marks.probe = Some(Probe { epoch, round, last_busy }),
        }
    }

    fn forward(&self) -> impl Iterator<Item = &LaneMarks> {
        self.lanes.iter().filter(|lane| lane.course != Course::Back)
    }

    pub fn has_ended(&self, lane: usize) -> bool {
        self.lanes[lane].ended.is_some()
    }

    pub fn has_drained(&self, epoch: u64) -> bool {
        self.has_markers && self.forward().all(|lane| lane.drained == Some(epoch))
    }

    /// Whether the input has ended and, if so, whether it was complete.
    pub fn end(&self, epoch: u64) -> Option<bool> {
        let settled = self.sent.is_some_and(|(probe, _)| probe.epoch == epoch && probe.round == SETTLED);
        if self.loop_size > 0 && !settled {
            return None;
        }
        self.forward().try_fold(true, |all, lane| lane.ended.filter(|end| end.0 == epoch).map(|end| all && end.1))
    }

    /// Whether the input has ended in any epoch. Never in a loop, whose probes could be behind a barrier.
    pub fn has_ended_outside_loops(&self) -> bool {
        self.loop_size == 0 && self.has_markers && self.lanes.iter().all(|lane| lane.ended.is_some())
    }

    /// The probe to send now, if any. `work` is a count that rises whenever the task executes or emits.
    pub fn next_probe(&mut self, epoch: u64, work: u64) -> Option<Marker> {
        let (outside, inside): (Vec<&LaneMarks>, Vec<_>) = match self.loop_size {
            0 => return None,
            _ => self.lanes.iter().partition(|lane| lane.course == Course::Open),
        };
        if !outside.iter().all(|lane| lane.ended.is_some_and(|end| end.0 == epoch)) {
            return None;
        }
        let heard = || inside.iter().map(|lane| lane.probe.filter(|probe| probe.epoch == epoch));
        let probe = match self.sent.filter(|(probe, _)| probe.epoch == epoch) {
            None => Probe { epoch, round: 0, last_busy: 0 },
            Some((sent, _)) if sent.round == SETTLED => return None,
            Some((sent, _)) if heard().flatten().any(|probe| probe.round == SETTLED) => {
                Probe { round: SETTLED, ..sent }
            }
            Some((sent, work_then)) => {
                let round = sent.round + 1;
                let own = if work == work_then { sent.last_busy } else { round };
                let last_busy = heard().try_fold(own, |latest, probe| {
                    probe.filter(|probe| probe.round >= sent.round).map(|probe| latest.max(probe.last_busy))
                })?;
                // News takes at most `loop_size + 1` rounds to cross the loop, and tasks are at most that far apart.
                let quiet = round.saturating_sub(last_busy) > 2 * (self.loop_size + 2);
                Probe { epoch, round: if quiet { SETTLED } else { round }, last_busy }
            }
        };
        self.sent = Some((probe, work));
        Some(Marker::Probe { epoch, round: probe.round, last_busy: probe.last_busy })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// A ring of components with two tasks each, whose lanes deliver at random. A tuple is the number of hops
    /// that it has left.
    fn ring_ends_only_when_empty(seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let components = random.usize(1..5);
        let course = |task: usize| if task < 2 { Course::Back } else { Course::Looping };
        let mut tasks: Vec<_> =
            (0..2 * components).map(|task| (Progress::new([course(task); 2].into_iter(), components), 0)).collect();
        let mut lanes: Vec<[VecDeque<Result<u32, Marker>>; 2]> = vec![Default::default(); tasks.len()];
        lanes[0][0].extend((0..3).map(|_| Ok(random.u32(..60))));
        for _ in 0..200_000 {
            let (task, lane) = (random.usize(..tasks.len()), random.usize(..2));
            let next = (task / 2 + 1) % components * 2;
            let (progress, work) = &mut tasks[task];
            match lanes[task][lane].pop_front() {
                Some(Ok(hops)) => {
                    *work += 1;
                    lanes[next + random.usize(..2)][task % 2].extend(hops.checked_sub(1).map(Ok));
                }
                Some(Err(marker)) => progress.note(lane, marker),
                None => (),
            }
            if let Some(probe) = progress.next_probe(0, *work) {
                (next..next + 2).for_each(|receiver| lanes[receiver][task % 2].push_back(Err(probe)));
            }
            let ended = tasks[..2].iter().filter(|(progress, _)| progress.end(0).is_some()).count();
            assert!(ended == 0 || lanes.iter().flatten().flatten().all(Result::is_err), "seed {seed} ended early");
            if ended == 2 {
                return;
            }
        }
        panic!("seed {seed} never ended");
    }

    #[test]
    fn a_loop_ends_exactly_when_no_tuple_is_left() {
        (0..200).for_each(ring_ends_only_when_empty);
    }
}
