//! Nodes that keep falling silent, which every topology avoids for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::health::{AVOIDED_FOR, STRIKES};

#[derive(Default)]
pub struct Absences {
    present: BTreeSet<String>,
    /// How often each node has fallen silent in a row, and when it last did.
    lapses: BTreeMap<String, (u32, Instant)>,
}

impl Absences {
    /// Until `is_judging`, silence may be the leader's own fault.
    pub fn observe(&mut self, live: &BTreeSet<&str>, is_judging: bool, now: Instant) {
        self.lapses.retain(|_, (_, latest)| now - *latest < AVOIDED_FOR);
        for node in self.present.extract_if(.., |node| !live.contains(node.as_str())) {
            if is_judging {
                let (count, latest) = self.lapses.entry(node).or_insert((0, now));
                (*count, *latest) = (count.saturating_add(1), now);
            }
        }
        if self.present.len() < live.len() {
            self.present.extend(live.iter().map(|node| (*node).to_owned()));
        }
    }

    /// The nodes to avoid, with the reasons.
    pub fn avoided(&self) -> impl Iterator<Item = (String, String)> {
        let unsteady = self.lapses.iter().filter(|(_, (count, _))| *count >= STRIKES);
        unsteady.map(|(node, (count, _))| (node.clone(), format!("it has fallen silent {count} times in a row")))
    }
}
