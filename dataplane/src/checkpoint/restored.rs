//! A checkpoint that has been read back, sorted by the tasks that saved it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use gale_topology::Topology;
use gale_wire::checkpoint::Restore;

use super::blob::{self, Header};
use crate::RunError;
use crate::state::Kind;

/// What an attempt starts from.
#[derive(Default)]
pub(crate) struct Restored {
    pub checkpoint: u64,
    own: bool,
    commits: bool,
    /// By component and task index.
    tasks: BTreeMap<(String, u32), Arc<SavedTask>>,
}

#[derive(Default)]
pub(crate) struct SavedTask {
    /// Its latest.
    pub header: Header,
    /// Each state's segments, oldest first.
    pub segments: BTreeMap<String, Vec<Bytes>>,
}

/// What one task may have to take over.
#[derive(Default)]
pub(crate) struct Inheritance {
    pub checkpoint: u64,
    /// Whether `tasks` is at most this very task.
    pub own: bool,
    pub commits: bool,
    pub tasks: Vec<Arc<SavedTask>>,
}

impl SavedTask {
    /// The states that cannot be left behind without changing results.
    pub fn essential_states(&self, commits: bool) -> impl Iterator<Item = &(String, Kind)> {
        self.header.states.iter().filter(move |(name, kind)| {
            let is_empty = || self.segments.get(name).and_then(|segments| segments.last()).is_none_or(Bytes::is_empty);
            match kind {
                Kind::Keyed | Kind::PerTask | Kind::Positions => true,
                Kind::Staged => commits && !is_empty(),
                Kind::Pending => !is_empty(),
            }
        })
    }
}

impl Restored {
    /// `blobs` are those of `restore`'s chains, in order.
    pub fn read(
        restore: &Restore,
        blobs: impl IntoIterator<Item = Bytes>,
        topology: &Topology,
    ) -> Result<Self, RunError> {
        let mut tasks = BTreeMap::<_, SavedTask>::new();
        for blob in blobs {
            for section in blob::decode(blob)? {
                let task = tasks.entry((section.header.component.clone(), section.header.task_index)).or_default();
                for ((name, _), segment) in section.header.states.iter().zip(section.segments) {
                    task.segments.entry(name.clone()).or_default().push(segment);
                }
                task.header = section.header;
            }
        }
        tasks.retain(|(component, _), _| !restore.dropped.contains(component));
        let orphan = tasks.values().find(|task| {
            topology.component(&task.header.component).is_none()
                && task.essential_states(restore.commits).next().is_some()
        });
        if let Some(task) = orphan {
            return Err(RunError::OrphanedState(task.header.component.clone()));
        }
        let tasks = tasks.into_iter().map(|(key, task)| (key, Arc::new(task))).collect();
        Ok(Self { checkpoint: restore.checkpoint, own: restore.own, commits: restore.commits, tasks })
    }

    pub fn inheritance(&self, component: &str, task_index: u32) -> Inheritance {
        let (first, last) = if self.own { (task_index, task_index) } else { (0, u32::MAX) };
        let tasks = self.tasks.range((component.to_owned(), first)..=(component.to_owned(), last));
        let tasks = tasks.map(|(_, task)| Arc::clone(task)).collect();
        Inheritance { checkpoint: self.checkpoint, own: self.own, commits: self.commits, tasks }
    }
}
