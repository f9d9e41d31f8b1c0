//! Groupings: which of a bolt's tasks get a tuple.

use std::ops::Range;

use gale_topology::{Grouping, TaskId};

use super::sender::{Course, Sender};
use crate::Value;
use crate::tuple::{hash_values, owner};

/// Chooses the tasks for each tuple of a stream. Every sending task has its own instance.
pub trait CustomGrouping: Send {
    /// Adds to `chosen` any number of `targets`, which are the reading bolt's tasks in order.
    fn choose(&mut self, sender: TaskId, values: &[Value<'_>], targets: &[TaskId], chosen: &mut Vec<TaskId>);
}

impl<F: FnMut(TaskId, &[Value<'_>], &[TaskId], &mut Vec<TaskId>) + Send> CustomGrouping for F {
    fn choose(&mut self, sender: TaskId, values: &[Value<'_>], targets: &[TaskId], chosen: &mut Vec<TaskId>) {
        self(sender, values, targets, chosen);
    }
}

/// One bolt's subscription to a stream, as one sending task sees it.
pub(crate) struct Route {
    /// The sender's lanes to the bolt's tasks, in task order.
    lanes: Range<usize>,
    rule: Rule,
}

enum Rule {
    /// In turn among the near lanes that have credit, and failing that among the far ones.
    Shuffle {
        near: Rotation,
        far: Rotation,
    },
    /// Strictly in turn.
    Deal(Rotation),
    Fields(Vec<usize>),
    PartialKey {
        fields: Vec<usize>,
        sent: Vec<u64>,
    },
    All,
    Global,
    Direct,
    Custom {
        grouping: Box<dyn CustomGrouping>,
        sender: TaskId,
        targets: Vec<TaskId>,
        chosen: Vec<TaskId>,
    },
}

/// What a route is made from.
pub(crate) struct RouteSetup<'a> {
    pub grouping: &'a Grouping,
    pub fields: &'a [String],
    pub sender: TaskId,
    pub targets: Range<TaskId>,
    pub first_lane: usize,
    pub is_near: &'a dyn Fn(TaskId) -> bool,
    pub load_aware: bool,
    pub custom: Option<Box<dyn CustomGrouping>>,
}

struct Rotation {
    lanes: Vec<usize>,
    next: usize,
}

impl Rotation {
    /// Senders start at different lanes, so that their first tuples do not all meet.
    fn new(lanes: impl IntoIterator<Item = usize>, sender: TaskId) -> Self {
        let lanes: Vec<_> = lanes.into_iter().collect();
        Self { next: sender as usize % lanes.len().max(1), lanes }
    }

    #[inline]
    fn find(&mut self, accepts: impl Fn(usize) -> bool) -> Option<usize> {
        for _ in 0..self.lanes.len() {
            let lane = self.lanes[self.next];
            self.next = if self.next + 1 == self.lanes.len() { 0 } else { self.next + 1 };
            if accepts(lane) {
                return Some(lane);
            }
        }
        None
    }
}

/// A custom grouping chose a task that is not one of its targets.
pub(crate) struct StrayTask(pub TaskId);

impl Route {
    /// Returns `None` for a custom grouping whose code is missing.
    pub fn new(setup: RouteSetup<'_>) -> Option<Self> {
        let RouteSetup { sender, targets, .. } = setup;
        let lanes = setup.first_lane..setup.first_lane + targets.len();
        let positions = |names: &[String]| -> Vec<usize> {
            names.iter().filter_map(|name| setup.fields.iter().position(|field| field == name)).collect()
        };
        let (near, far): (Vec<_>, Vec<_>) =
            lanes.clone().partition(|lane| (setup.is_near)(targets.start + (lane - lanes.start) as TaskId));
        let shuffle = |near: Vec<usize>, far: Vec<usize>| match setup.load_aware {
            true => Rule::Shuffle { near: Rotation::new(near, sender), far: Rotation::new(far, sender) },
            false => Rule::Deal(Rotation::new(near.into_iter().chain(far), sender)),
        };
        let rule = match setup.grouping {
            Grouping::LocalOrShuffle if !near.is_empty() => shuffle(near, Vec::new()),
            Grouping::Shuffle | Grouping::LocalOrShuffle => shuffle(near, far),
            Grouping::None => shuffle(lanes.clone().collect(), Vec::new()),
            Grouping::Fields(names) => Rule::Fields(positions(names)),
            Grouping::PartialKey(names) => Rule::PartialKey { fields: positions(names), sent: vec![0; lanes.len()] },
            Grouping::All => Rule::All,
            Grouping::Global => Rule::Global,
            Grouping::Direct => Rule::Direct,
            Grouping::Custom => {
                Rule::Custom { grouping: setup.custom?, sender, targets: targets.collect(), chosen: Vec::new() }
            }
        };
        Some(Self { lanes, rule })
    }

    /// The field and lanes of a grouping by one field, which the outbox handles inline.
    pub fn single_key(&self) -> Option<(usize, Range<usize>)> {
        match &self.rule {
            Rule::Fields(fields) if fields.len() == 1 => Some((fields[0], self.lanes.clone())),
            _ => None,
        }
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.rule, Rule::Direct)
    }

    /// Adds the lanes for a tuple to `lanes`. There are as many `values` as the stream has fields.
    #[inline]
    pub fn choose(
        &mut self,
        values: &[Value<'_>],
        direct: Option<TaskId>,
        senders: &[Sender],
        lanes: &mut Vec<usize>,
    ) -> Result<(), StrayTask> {
        let (first, count) = (self.lanes.start, self.lanes.len());
        let lane_of = |task: TaskId| {
            let offset = task.checked_sub(senders[first].task)? as usize;
            (offset < count).then_some(first + offset)
        };
        let hash = |fields: &[usize]| hash_values(fields.iter().map(|field| values[*field]));
        match &mut self.rule {
            Rule::Shuffle { near, far } => {
                let flows = |lane: usize| !senders[lane].is_stalled();
                let lane = near.find(flows).or_else(|| far.find(flows));
                lanes.extend(lane.or_else(|| near.find(|_| true)).or_else(|| far.find(|_| true)));
            }
            Rule::Deal(all) => lanes.extend(all.find(|_| true)),
            Rule::Fields(fields) => lanes.push(first + owner(hash(fields), count)),
            Rule::PartialKey { fields, sent } => {
                let hash = hash(fields);
                let one = owner(hash, count);
                let other = (one + 1 + owner(hash.rotate_left(32), count - 1)) % count;
                let less_used = if sent[other] < sent[one] { other } else { one };
                sent[less_used] += 1;
                lanes.push(first + less_used);
            }
            Rule::All => lanes.extend(self.lanes.clone()),
            Rule::Global => lanes.push(first),
            Rule::Direct => lanes.extend(direct.and_then(lane_of)),
            Rule::Custom { grouping, sender, targets, chosen } => {
                chosen.clear();
                grouping.choose(*sender, values, targets, chosen);
                for task in chosen {
                    lanes.push(lane_of(*task).ok_or(StrayTask(*task))?);
                }
            }
        }
        Ok(())
    }

    /// Whether the next tuple might have nowhere to go.
    pub fn is_blocked(&self, senders: &[Sender]) -> bool {
        let blocks = |lane: usize| senders[lane].is_stalled() && senders[lane].course != Course::Back;
        match &self.rule {
            Rule::Shuffle { near, far } => near.lanes.iter().chain(&far.lanes).copied().all(blocks),
            _ => self.lanes.clone().any(blocks),
        }
    }
}
