//! Decides which of the files that a look found are which of the known ones, and which are new.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Instant;

use super::super::feed::Place;
use super::known::{Known, Trace};
use super::sighting::Sighting;

/// Two files that agree this far are taken for copies of each other.
const COMPARED_BYTES: u64 = 1 << 20;

/// Places the known files, and adds the new ones. At the `first` look, files that were rotated earlier are ignored
/// unless the path itself matches them.
pub(super) fn recognise(known: &mut Vec<Known>, sightings: &[Sighting], first: bool, now: Instant) -> io::Result<()> {
    let mut unclaimed: BTreeMap<_, _> = sightings.iter().map(|it| (it.stamp.inode, it)).collect();
    for file in known.iter_mut() {
        if file.sighting.take().is_some() && !unclaimed.contains_key(&file.trace.stamp.inode) {
            file.changed_at = now;
        }
        let Some(sighting) = unclaimed.get(&file.trace.stamp.inode).filter(|_| !file.was_truncated) else { continue };
        if still_holds(sighting, file)? {
            file.place_at((*sighting).clone(), now);
            unclaimed.remove(&file.trace.stamp.inode);
        } else {
            file.close();
            (file.was_truncated, file.changed_at) = (true, now);
        }
    }
    let mut unclaimed: Vec<_> = sightings.iter().filter(|it| unclaimed.contains_key(&it.stamp.inode)).collect();
    for is_copy in [is_whole_copy, is_short_copy] {
        for file in known.iter_mut().filter(|file| file.sighting.is_none()) {
            find_copy(file, &mut unclaimed, is_copy, now)?;
        }
    }
    for sighting in unclaimed {
        if !sighting.is_stranger() && !sighting.head.is_empty() && !is_copy_in_the_making(sighting, sightings)? {
            let mut file = Known::new(Trace::default(), now);
            file.place_at(sighting.clone(), now);
            if first && !sighting.is_matched {
                ignore(&mut file, sighting)?;
            }
            known.push(file);
        }
    }
    Ok(())
}

/// Whether the file with its inode still has its text. An open one is checked at each read instead.
fn still_holds(sighting: &Sighting, file: &Known) -> io::Result<bool> {
    let is_unchanged = sighting.stamp == file.trace.stamp && !file.is_doubted;
    let is_checked_later = file.sequence.is_some() && sighting.stamp.length >= file.trace.stamp.length;
    Ok(is_unchanged
        || sighting.head.starts_with(&file.trace.head) && (is_checked_later || sighting.leads_to(file.place())?))
}

/// `Some` if it is the file's copy, with whether there may be more to read in it.
type CopyTest = fn(&Sighting, &Known) -> io::Result<Option<bool>>;

fn find_copy(file: &mut Known, unclaimed: &mut Vec<&Sighting>, test: CopyTest, now: Instant) -> io::Result<()> {
    // The live file comes last, as its new text may happen to start like the old.
    let order = (0..unclaimed.len()).filter(|index| unclaimed[*index].is_rotated());
    let order: Vec<_> = order.chain((0..unclaimed.len()).filter(|index| !unclaimed[*index].is_rotated())).collect();
    for index in order {
        let sighting = unclaimed[index];
        let could_be_live = !file.was_truncated && !file.trace.is_ignored && file.trace.path == sighting.path;
        let is_zipped = sighting.path == file.trace.path.with_added_extension("gz");
        let is_kin = sighting.family == file.trace.family && (sighting.is_rotated() || could_be_live);
        if (is_kin || is_zipped)
            && let Some(has_more) = test(sighting, file)?
        {
            file.close();
            file.place_at(sighting.clone(), now);
            unclaimed.remove(index);
            return if has_more { Ok(()) } else { ignore(file, sighting) };
        }
    }
    Ok(())
}

fn is_whole_copy(sighting: &Sighting, file: &Known) -> io::Result<Option<bool>> {
    let (one, other) = (&sighting.head, &file.trace.head);
    let starts_alike = one.starts_with(other) || !one.is_empty() && other.starts_with(one);
    Ok((starts_alike && sighting.leads_to(file.place())?).then_some(true))
}

/// Lines that were written between a copy and the truncation have been read from the original alone.
fn is_short_copy(sighting: &Sighting, file: &Known) -> io::Result<Option<bool>> {
    let starts_alike = !sighting.head.is_empty() && file.trace.head.starts_with(&sighting.head);
    if !file.was_truncated || !starts_alike {
        return Ok(None);
    }
    let last_byte = sighting
        .open()
        .and_then(|open| sighting.text_from(&open, file.place().offset.saturating_sub(1))?.read(&mut [0]));
    Ok((!matches!(last_byte, Ok(1))).then_some(false))
}

fn ignore(file: &mut Known, sighting: &Sighting) -> io::Result<()> {
    (file.trace.is_ignored, file.trace.place) = (true, Place::after(&sighting.start(COMPARED_BYTES)?));
    Ok(())
}

/// Whether the file that it is being copied or compressed from is still there.
fn is_copy_in_the_making(sighting: &Sighting, all: &[Sighting]) -> io::Result<bool> {
    let is_original = |other: &&Sighting| {
        let is_zipped = sighting.path == other.path.with_added_extension("gz");
        let is_kin =
            sighting.is_rotated() && other.family == sighting.family && sighting.packing.gzip && !other.packing.gzip;
        let is_live = sighting.is_rotated() && other.path == sighting.family;
        (is_zipped || is_kin || is_live) && other.head.starts_with(&sighting.head)
    };
    for original in all.iter().filter(is_original) {
        let start = sighting.start(COMPARED_BYTES)?;
        // One that has changed since it was seen is judged at the next look.
        let text = original.start(COMPARED_BYTES)?;
        if text.starts_with(&start) || !text.starts_with(&original.head) {
            return Ok(true);
        }
    }
    Ok(false)
}
