//! Takes turns among the followed files, and looks for changes between turns.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gale_dataplane::{Error, Result, SplitState};

use super::super::file_error;
use super::super::layout::Layout;
use super::super::outlet::Outlet;
use super::known::{Known, Trace};
use super::recognition::recognise;
use super::sighting::Watch;

const LOOK_PERIOD: Duration = Duration::from_millis(100);
/// Among very many files, looking takes at most one part in this many of the time.
const LOOKING_SHARE: u32 = 10;
const MOST_OPEN: usize = 128;

/// A live file and those rotated out of it. They are read oldest first, and share a watermark.
struct Family {
    split: u64,
    latest: Option<i64>,
    last_turn: u64,
}

pub(super) struct Follower {
    watch: Watch,
    /// By family, and oldest first in each.
    files: Vec<Known>,
    families: BTreeMap<PathBuf, Family>,
    current: Option<usize>,
    turns: u64,
    next_look: Instant,
}

impl Follower {
    pub fn start(mut watch: Watch, now: Instant) -> io::Result<Self> {
        let mut files = Vec::new();
        recognise(&mut files, &watch.look(std::iter::empty())?, true, now)?;
        Ok(Self { watch, files, families: BTreeMap::new(), current: None, turns: 0, next_look: now })
    }

    pub fn traces(&self) -> Vec<Trace> {
        self.files.iter().map(|file| Trace { place: file.place(), ..file.trace.clone() }).collect()
    }

    pub fn rewind(&mut self, traces: Vec<Trace>, now: Instant) {
        self.files = traces.into_iter().map(|trace| Known::new(trace, now)).collect();
    }

    /// Passes on one record, or reads more. If there is nothing to do, it says for how long.
    #[inline]
    pub fn step(
        &mut self,
        layout: &mut Layout,
        outlet: &mut impl Outlet,
        clock: impl Fn() -> Instant,
    ) -> Result<Option<Duration>> {
        if let Some(file) = self.current.map(|index| &mut self.files[index]) {
            if file.sequence.as_mut().map_or(Ok(false), |sequence| sequence.take(layout, outlet))? {
                return Ok(None);
            }
            if let Some(family) = self.families.get_mut(&file.trace.family) {
                family.latest = family.latest.max(outlet.take_time());
            }
            self.current = None;
        }
        let now = clock();
        if now >= self.next_look {
            self.look(outlet, now).map_err(Error::fatal)?;
            self.next_look = clock() + LOOK_PERIOD.max((clock() - now) * LOOKING_SHARE);
        }
        Ok((!self.begin_turn(layout, outlet, now)?).then(|| self.next_look.saturating_duration_since(now)))
    }

    fn look(&mut self, outlet: &mut impl Outlet, now: Instant) -> io::Result<()> {
        let sought = self.files.iter().filter(|file| !file.was_truncated);
        let sightings = self.watch.look(sought.map(|file| (file.trace.path.as_path(), file.trace.stamp.inode)))?;
        recognise(&mut self.files, &sightings, false, now)?;
        for Known { trace, .. } in self.files.extract_if(.., |file| file.is_over(now)) {
            if !trace.is_done && !trace.is_ignored {
                let (path, lines) = (trace.path.display(), trace.place.lines);
                outlet
                    .report(format!("{path} was truncated or removed, and any lines after its line {lines} are lost"));
            }
        }
        self.files.iter_mut().for_each(|file| file.is_waiting = false);
        self.files
            .sort_by_cached_key(|file| (file.trace.family.clone(), !file.is_rotated(), file.trace.stamp.modified));
        self.name_splits(outlet);
        Ok(())
    }

    fn name_splits(&mut self, outlet: &mut impl Outlet) {
        let mut before = std::mem::take(&mut self.families);
        let taken: BTreeSet<_> = before.values().map(|family| family.split).collect();
        let mut free = (0..).filter(|split| !taken.contains(split));
        for files in self.files.chunk_by(|one, other| one.trace.family == other.trace.family) {
            let name = &files[0].trace.family;
            let family = before.remove(name).unwrap_or_else(|| Family {
                split: free.next().unwrap_or_default(),
                latest: None,
                last_turn: 0,
            });
            // One that is only waiting for the end of a line must be able to fall idle.
            let is_behind =
                files.iter().any(|file| file.is_due() && (family.last_turn == 0 || file.changed_at >= self.next_look));
            if is_behind || family.last_turn == 0 {
                outlet.set_split(family.split, if is_behind { SplitState::Behind } else { SplitState::CaughtUp });
            }
            self.families.insert(name.clone(), family);
        }
        before.values().for_each(|family| outlet.set_split(family.split, SplitState::Ended));
    }

    /// Closes the files that have been quiet for longest. One that has left its folder could not be opened again.
    fn make_room(&mut self) {
        let is_closable = |file: &&mut Known| file.sequence.is_some() && file.sighting.is_some();
        let mut open: Vec<_> = self.files.iter_mut().filter(is_closable).collect();
        open.sort_by_key(|file| std::cmp::Reverse(file.changed_at));
        open.into_iter().skip(MOST_OPEN - 1).for_each(Known::close);
    }

    /// Reads from the family that is furthest behind, and says whether any had a file to read.
    fn begin_turn(&mut self, layout: &Layout, outlet: &mut impl Outlet, now: Instant) -> Result<bool> {
        let due = self.files.iter().enumerate().filter(|(_, file)| file.is_due());
        let ranked = due.filter_map(|(index, file)| {
            self.families.get(&file.trace.family).map(|family| (family.latest, family.last_turn, index))
        });
        let Some((.., index)) = ranked.min() else { return Ok(false) };
        if self.files[index].sequence.is_none() {
            self.make_room();
        }
        let file = &mut self.files[index];
        let has_more = file.read_on(layout, now).map_err(file_error(&file.trace.path))?;
        let name = &self.files[index].trace.family;
        let is_behind = self.files.iter().any(|file| file.is_due() && file.trace.family == *name);
        if let Some(family) = self.families.get_mut(name) {
            self.turns += 1;
            family.last_turn = self.turns;
            outlet.set_split(family.split, if is_behind { SplitState::Behind } else { SplitState::CaughtUp });
            outlet.read_split(family.split);
        }
        self.current = has_more.then_some(index);
        Ok(true)
    }
}
