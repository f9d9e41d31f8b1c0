//! One followed file: what a checkpoint keeps of it, and reading on in it.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::super::feed::Place;
use super::super::layout::Layout;
use super::super::sequence::Sequence;
use super::sighting::{Sighting, Stamp, is_passing};

/// After this long with no change, a rotated file is finished, and a missing one is gone.
const SETTLING: Duration = Duration::from_secs(5);

/// What finds a file again under any name, or in a copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub(super) path: PathBuf,
    pub(super) family: PathBuf,
    pub(super) stamp: Stamp,
    pub(super) head: Vec<u8>,
    pub(super) place: Place,
    /// All that it had at this stamp has been taken.
    pub(super) is_done: bool,
    /// It is known only so that it is not taken for new.
    pub(super) is_ignored: bool,
}

pub(super) struct Known {
    /// While there is a sequence, its place counts instead of this one's.
    pub trace: Trace,
    /// Where the last look found it.
    pub sighting: Option<Sighting>,
    pub sequence: Option<Sequence>,
    /// Its inode has been seen with other text.
    pub was_truncated: bool,
    /// A read has shown that its stamp cannot be trusted.
    pub is_doubted: bool,
    /// It has been read as far as it goes since the last look.
    pub is_waiting: bool,
    pub changed_at: Instant,
}

impl Known {
    pub fn new(trace: Trace, now: Instant) -> Self {
        let (sighting, sequence, was_truncated, is_doubted, is_waiting) = Default::default();
        Self { trace, sighting, sequence, was_truncated, is_doubted, is_waiting, changed_at: now }
    }

    pub fn place(&self) -> Place {
        self.sequence.as_ref().map_or(self.trace.place, Sequence::place)
    }

    pub fn close(&mut self) {
        (self.trace.place, self.sequence) = (self.place(), None);
    }

    pub fn is_rotated(&self) -> bool {
        self.sighting.as_ref().is_none_or(Sighting::is_rotated)
    }

    /// Whether nothing more can come of it, nor could it be taken for a new file.
    pub fn is_over(&self, now: Instant) -> bool {
        let is_out_of_sight = self.sighting.as_ref().is_none_or(|seen| seen.is_stranger() && self.trace.is_done);
        is_out_of_sight && self.sequence.is_none() && self.has_settled(now)
    }

    fn has_settled(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.changed_at) >= SETTLING
    }

    /// Whether a read might find something. One that has left its folder is still read while it is open.
    pub fn is_due(&self) -> bool {
        let may_have_more = self.sequence.is_some() || self.sighting.is_some() && !self.trace.is_done;
        may_have_more && !self.trace.is_ignored && !self.is_waiting
    }

    /// Notes where a look has found it.
    pub fn place_at(&mut self, sighting: Sighting, now: Instant) {
        let trace = &mut self.trace;
        if trace.stamp != sighting.stamp {
            (trace.is_done, self.changed_at) = (false, now);
        }
        if !sighting.is_stranger() {
            trace.family.clone_from(&sighting.family);
        }
        (trace.path, trace.stamp, trace.head) = (sighting.path.clone(), sighting.stamp, sighting.head.clone());
        self.sequence.iter_mut().for_each(|sequence| sequence.name = sighting.path.display().to_string());
        (self.sighting, self.was_truncated, self.is_doubted) = (Some(sighting), false, false);
    }

    /// Reads more, and says whether there is anything new to take.
    pub fn read_on(&mut self, layout: &Layout, now: Instant) -> io::Result<bool> {
        let is_cut_short = |error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
        let has_more = match self.fill(layout, now) {
            Ok(has_more) => has_more,
            Err(error) if !is_passing(&error) || is_cut_short(&error) && self.has_settled(now) => return Err(error),
            Err(_) => {
                self.close();
                self.is_doubted = true;
                false
            }
        };
        self.is_waiting = !has_more;
        Ok(has_more)
    }

    fn fill(&mut self, layout: &Layout, now: Instant) -> io::Result<bool> {
        if let (None, Some(sighting)) = (&self.sequence, &self.sighting) {
            let (name, file) = (sighting.path.display().to_string(), sighting.open()?);
            self.sequence = Sequence::resume(name, self.trace.place, layout, |at| sighting.text_from(&file, at))?;
        }
        let is_finished = self.is_rotated() && self.has_settled(now);
        let sequence = self.sequence.as_mut().ok_or(io::ErrorKind::NotFound)?;
        let had_ended = sequence.has_ended();
        if sequence.fill()? && !had_ended {
            self.changed_at = if self.sighting.is_none() { now } else { self.changed_at };
            return Ok(true);
        }
        // Nobody will end the last line of a file that has been rotated away.
        if is_finished && sequence.is_in_record() && !had_ended {
            sequence.end_here();
            return Ok(true);
        }
        self.trace.is_done = !sequence.is_in_record();
        // Until a record has been taken, the first bytes may yet show another encoding.
        if is_finished || had_ended || sequence.place().offset == 0 {
            self.close();
        }
        Ok(false)
    }
}
