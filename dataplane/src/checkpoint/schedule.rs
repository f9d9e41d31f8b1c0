//! Decides when a worker starts a checkpoint and whether it is a full one, and gathers its tasks' sections.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::blob::Section;
use crate::logging::Logged;
use crate::state::{Cut, Kind};

/// The most blobs that a restore has to read for one worker.
const LONGEST_CHAIN: u32 = 500;

pub(crate) struct Schedule {
    interval: Duration,
    tasks: usize,
    /// The latest checkpoint to have begun, and when.
    begun: (Cut, Instant),
    under_way: Option<Logged>,
    completed: u64,
    wanted: u64,
    sections: Vec<Section>,
    longest_pause: Duration,
    /// The size of the last full checkpoint, and the number and size of those since.
    chain: Option<(usize, u32, usize)>,
}

/// All of a worker's sections for one checkpoint.
pub(crate) struct Gathered {
    pub cut: Cut,
    pub sections: Vec<Section>,
    pub began: Instant,
    pub longest_pause: Duration,
}

impl Gathered {
    pub fn stateful(&self) -> Vec<String> {
        let has_state = |section: &&Section| {
            section.header.states.iter().any(|(_, kind)| matches!(kind, Kind::Keyed | Kind::PerTask))
        };
        let components: BTreeSet<_> =
            self.sections.iter().filter(has_state).map(|section| &section.header.component).collect();
        components.into_iter().cloned().collect()
    }
}

impl Schedule {
    pub fn new(interval: Duration, tasks: usize, restored: u64, now: Instant) -> Self {
        Self {
            interval,
            tasks,
            begun: (Cut { checkpoint: restored, full: true }, now),
            under_way: None,
            completed: restored,
            wanted: 0,
            sections: Vec::new(),
            longest_pause: Duration::ZERO,
            chain: None,
        }
    }

    /// The next checkpoint and when it should begin, unless one is under way or there is nothing to save.
    pub fn next(&self, has_changes: bool) -> Option<(u64, Instant)> {
        let (Cut { checkpoint, .. }, began) = self.begun;
        let due = match (self.completed >= checkpoint, self.wanted > checkpoint) {
            (false, _) => None,
            (true, true) => Some(began),
            (true, false) => Some(began + self.interval).filter(|_| has_changes),
        };
        due.map(|due| (checkpoint + 1, due))
    }

    /// Begins a checkpoint, unless it has begun. That another worker began it shows that the last is complete.
    pub fn begin(&mut self, checkpoint: u64, now: Instant) -> Option<Cut> {
        if checkpoint <= self.begun.0.checkpoint {
            return None;
        }
        // Starting over once the changes outweigh their base keeps a restore within twice the state's size.
        let full = self.chain.is_none_or(|(base, blobs, changes)| blobs >= LONGEST_CHAIN || changes >= base);
        self.begun = (Cut { checkpoint, full }, now);
        self.completed = checkpoint - 1;
        self.under_way = Some(Logged::begin("checkpoint"));
        Some(self.begun.0)
    }

    pub fn want(&mut self, checkpoint: u64) {
        self.wanted = self.wanted.max(checkpoint);
    }

    pub fn complete(&mut self, checkpoint: u64) {
        self.completed = self.completed.max(checkpoint);
        self.under_way.take_if(|_| self.completed >= self.begun.0.checkpoint);
    }

    /// Adds a task's section, and says whether that was the last.
    pub fn deposit(&mut self, section: Section, pause: Duration) -> bool {
        self.sections.push(section);
        self.longest_pause = self.longest_pause.max(pause);
        self.sections.len() == self.tasks
    }

    pub fn gather(&mut self) -> Option<Gathered> {
        if self.sections.len() < self.tasks {
            return None;
        }
        let (sections, (cut, began)) = (std::mem::take(&mut self.sections), self.begun);
        let bytes = sections.iter().flat_map(|section| &section.segments).map(|segment| segment.len()).sum();
        self.chain = match self.chain.filter(|_| !cut.full) {
            Some((base, blobs, changes)) => Some((base, blobs + 1, changes + bytes)),
            None => Some((bytes, 0, 0)),
        };
        Some(Gathered { cut, sections, began, longest_pause: std::mem::take(&mut self.longest_pause) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::blob::Header;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn one_checkpoint_is_under_way_at_a_time_and_none_when_idle() {
        let start = Instant::now();
        let mut schedule = Schedule::new(SECOND, 1, 7, start);
        assert_eq!((schedule.next(false), schedule.next(true)), (None, Some((8, start + SECOND))));
        assert!(schedule.begin(8, start).is_some() && schedule.begin(8, start).is_none());
        schedule.want(9);
        assert_eq!(schedule.next(true), None);
        schedule.complete(8);
        assert_eq!(schedule.next(false), Some((9, start)));
    }

    #[test]
    fn a_full_checkpoint_comes_when_the_changes_outweigh_the_last() {
        let mut schedule = Schedule::new(SECOND, 1, 0, Instant::now());
        let fulls = (1..=7).filter(|checkpoint| {
            let full = schedule.begin(*checkpoint, Instant::now()).unwrap().full;
            let segments = vec![vec![0; if full { 100 } else { 30 }].into()];
            assert!(schedule.deposit(Section { header: Header::default(), segments }, SECOND));
            schedule.gather().unwrap().cut.full
        });
        assert_eq!(fulls.collect::<Vec<_>>(), [1, 6]);
    }
}
