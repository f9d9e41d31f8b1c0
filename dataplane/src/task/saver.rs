//! One task's part in checkpoints: restoring its state, saving it, and telling it what is complete.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_topology::{Role, TaskId};

use crate::checkpoint::blob::{Header, Section};
use crate::checkpoint::restored::Inheritance;
use crate::control::Control;
use crate::logging::Logged;
use crate::state::{Cut, HasState, Kind, Legacy, Movable};
use crate::tuple::{check_values, write_value};
use crate::{Context, Error, Result, Row, Value, Values};

pub(crate) struct Saver {
    context: Context,
    control: Arc<Control>,
    /// Until it has been restored.
    inheritance: Option<Inheritance>,
    restore: Option<Logged>,
    /// The state of an instance that has been given up, for the next.
    stash: Vec<Box<dyn Movable>>,
    saving: Option<Saving>,
    /// The segments, by state, that are waiting to hear that their checkpoint is complete.
    uncommitted: Vec<Option<Bytes>>,
    /// The latest checkpoint whose barrier has passed.
    pub passed: u64,
    committed: u64,
}

struct Saving {
    header: Header,
    segments: Vec<Option<Bytes>>,
    /// See [`Extras::pending`].
    pending: Vec<u8>,
    longest_pause: Duration,
}

/// What a task saves besides its listed state.
#[derive(Default)]
pub(super) struct Extras {
    pub finished: bool,
    pub watermark: Option<i64>,
    /// A spout's tuples whose trees are open, or the results that a bolt holds.
    pub pending: Vec<u8>,
}

const PENDING: &str = "pending tuples";

fn named(name: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.about(&format!("its state `{name}`"))
}

impl Saver {
    pub fn new(context: Context, control: Arc<Control>, inheritance: Inheritance) -> Self {
        let own_figures = inheritance.tasks.first().filter(|_| inheritance.own).map(|task| task.header.figures.clone());
        context.monitor.start_attempt(own_figures);
        let checkpoint = inheritance.checkpoint;
        let (stash, saving, uncommitted) = Default::default();
        Self {
            context,
            control,
            restore: (checkpoint > 0).then(|| Logged::begin("restore")),
            inheritance: Some(inheritance),
            stash,
            saving,
            uncommitted,
            passed: checkpoint,
            committed: checkpoint,
        }
    }

    /// What the tasks before this one saved besides their listed state.
    pub(super) fn inherited_extras(&self) -> Extras {
        let tasks = self.inheritance.as_ref().map_or(&[][..], |inheritance| &inheritance.tasks);
        let finished = !tasks.is_empty() && tasks.iter().all(|task| task.header.finished);
        let mine =
            tasks.iter().filter(|task| task.header.task_index % self.context.task_count() == self.context.task_index());
        let pending = mine.filter_map(|task| task.segments.get(PENDING)?.last()).flatten().copied().collect();
        Extras { finished, watermark: tasks.iter().filter_map(|task| task.header.watermark).max(), pending }
    }

    /// Gives a new instance its state: the last instance's, or the checkpoint's.
    pub(super) fn endow(&mut self, instance: &mut (impl HasState + ?Sized)) -> Result {
        let nothing = Inheritance::default();
        let Inheritance { own, commits, tasks, .. } = self.inheritance.as_ref().unwrap_or(&nothing);
        let mut unclaimed: Vec<_> = tasks.iter().flat_map(|task| task.essential_states(*commits)).collect();
        let (mut stash, mut names) = (std::mem::take(&mut self.stash).into_iter(), Vec::new());
        instance.each_state(|name, state| {
            if names.iter().any(|earlier| earlier == name) {
                return Err(Error::fatal(format!("it lists two states named `{name}`")));
            }
            names.push(name.to_owned());
            let saved = (name.to_owned(), state.kind());
            unclaimed.retain(|other| **other != saved);
            if let Some((movable, earlier)) = state.movable().zip(stash.next()) {
                return movable
                    .replace(earlier)
                    .then_some(())
                    .ok_or_else(|| Error::fatal("its list of states has changed"));
            }
            let keys = tasks.iter().find_map(|task| task.header.keys.get(name)).zip(state.key_fields());
            if let Some((before, now)) = keys.filter(|(before, now)| *before != now.names()) {
                let (before, now) = (before.join(", "), now.names().join(", "));
                let cause = format!("it was saved with the key [{before}], and now has the key [{now}]");
                return Err(named(name)(Error::fatal(cause)));
            }
            let had_it = tasks.iter().filter(|task| task.header.states.contains(&saved));
            let legacy = Legacy {
                context: &self.context,
                tasks: had_it
                    .filter_map(|task| Some((task.header.task_index, task.segments.get(name)?.clone())))
                    .collect(),
                task_count: tasks.first().map_or(0, |task| task.header.task_count),
                own: *own,
                commits: *commits,
            };
            state.restore(&legacy).map_err(named(name))
        })?;
        let takes_pending = self.takes_pending();
        if let Some((name, _)) = unclaimed.iter().find(|(_, kind)| *kind != Kind::Pending || !takes_pending) {
            return Err(Error::fatal(format!(
                "the checkpoint has its state `{name}`, which it no longer lists in that form"
            )));
        }
        (self.inheritance, self.restore) = (None, None);
        self.context.monitor.set_committed(self.committed, &self.control);
        Ok(())
    }

    /// Keeps the state of an instance that is being given up, and says whether all of it could be kept.
    pub(super) fn stash(&mut self, instance: &mut (impl HasState + ?Sized)) -> bool {
        let stashed = instance.each_state(|_, state| {
            self.stash.push(state.movable().ok_or_else(|| Error::fatal("it cannot move"))?.take());
            Ok(())
        });
        stashed.is_ok()
    }

    /// Fixes this task's part of a checkpoint. A task that has `closed` has nothing more to stage.
    pub(super) fn cut(
        &mut self,
        instance: &mut (impl HasState + ?Sized),
        cut: Cut,
        extras: Extras,
        closed: bool,
        since: Instant,
    ) -> Result {
        let (mut header, mut segments) = (header(&self.context), Vec::new());
        (header.finished, header.watermark) = (extras.finished, extras.watermark);
        instance.each_state(|name, state| {
            let skipped = closed && state.kind() == Kind::Staged;
            let segment =
                if skipped { Some(Vec::new()) } else { state.cut(cut).map_err(named(name))? }.map(Bytes::from);
            let hears_of_commit = !closed && matches!(state.kind(), Kind::Positions | Kind::Staged);
            self.uncommitted.push(segment.clone().filter(|_| hears_of_commit));
            header.states.push((name.to_owned(), state.kind()));
            header.keys.extend(state.key_fields().map(|key| (name.to_owned(), key.names().to_vec())));
            segments.push(segment);
            Ok(())
        })?;
        self.passed = cut.checkpoint;
        self.saving =
            Some(Saving { header, segments, pending: extras.pending, longest_pause: self.control.now() - since });
        Ok(())
    }

    /// The pending tuples of the checkpoint that is being saved.
    pub(super) fn pending(&mut self) -> Option<&mut Vec<u8>> {
        self.saving.as_mut().map(|saving| &mut saving.pending)
    }

    /// Saves a little more, and says whether there was anything to save. Until it `is_whole`, more pending
    /// tuples may come.
    pub(super) fn save_more(&mut self, instance: &mut (impl HasState + ?Sized), is_whole: bool) -> Result<bool> {
        let is_saved = |saving: &Saving| saving.segments.iter().all(Option::is_some);
        let Some(saving) = self.saving.as_mut().filter(|saving| is_whole || !is_saved(saving)) else {
            return Ok(false);
        };
        let (began, mut segments) = (self.control.now(), saving.segments.iter_mut());
        instance.each_state(|name, state| {
            if let Some(segment @ None) = segments.next() {
                *segment = state.save_more().map_err(named(name))?.map(Bytes::from);
            }
            Ok(())
        })?;
        saving.longest_pause = saving.longest_pause.max(self.control.now() - began);
        if let Some(Saving { mut header, mut segments, pending, longest_pause }) =
            self.saving.take_if(|saving| is_whole && is_saved(saving))
        {
            if self.takes_pending() {
                header.states.push((PENDING.to_owned(), Kind::Pending));
                segments.push(Some(pending.into()));
            }
            self.control.deposit(Section { header, segments: segments.into_iter().flatten().collect() }, longest_pause);
        }
        Ok(true)
    }

    /// Commits the last cut if its checkpoint is complete.
    pub(super) fn commit(&mut self, instance: &mut (impl HasState + ?Sized), completed: u64) -> Result {
        if self.committed < self.passed && self.passed <= completed {
            let mut segments = std::mem::take(&mut self.uncommitted).into_iter();
            instance.each_state(|name, state| {
                segments.next().flatten().map_or(Ok(()), |segment| state.commit(&segment).map_err(named(name)))
            })?;
            self.committed = self.passed;
            self.context.monitor.set_committed(self.committed, &self.control);
        }
        Ok(())
    }

    /// Gives up a cut that has not been committed, and never will be.
    pub(super) fn abort(&mut self, instance: &mut (impl HasState + ?Sized)) -> Result {
        let mut segments = std::mem::take(&mut self.uncommitted).into_iter();
        instance.each_state(|name, state| {
            segments.next().flatten().map_or(Ok(()), |segment| state.abort(&segment).map_err(named(name)))
        })
    }

    pub(super) fn is_restoring(&self) -> bool {
        self.inheritance.is_some()
    }

    fn takes_pending(&self) -> bool {
        self.context.component().role == Role::Bolt || self.context.component().traits.rewinds
    }

    pub(super) fn committed(&self) -> u64 {
        self.committed
    }
}

/// The header of a task with nothing to save but its figures.
pub(super) fn header(context: &Context) -> Header {
    Header {
        component: context.component().id.clone(),
        task_index: context.task_index(),
        task_count: context.task_count(),
        figures: context.monitor.figures(),
        ..Header::default()
    }
}

/// A saved tuple that was still on its way.
pub(super) struct PendingTuple<'a> {
    /// Who emitted it, and where.
    pub component: &'a str,
    pub stream: &'a str,
    /// The task that was named for it.
    pub task: Option<TaskId>,
    pub values: Values<'a>,
}

pub(super) fn write_pending(saved: &mut Vec<u8>, component: &str, stream: &str, task: Option<TaskId>, values: &[u8]) {
    (component, stream, task, values).fields().for_each(|value| write_value(saved, value));
}

pub(super) fn read_pending(saved: &[u8]) -> Result<Vec<PendingTuple<'_>>> {
    let damaged = || Error::fatal("its saved pending tuples are damaged");
    let checked = |bytes| check_values(bytes).then(|| Values::of_sound(bytes)).ok_or_else(damaged);
    let fields: Vec<_> = checked(saved)?.collect();
    let tuples = fields.chunks(4).map(|fields| match *fields {
        [Value::Text(component), Value::Text(stream), task, Value::Bytes(values)] => {
            let task = if let Value::Int(task) = task { task.try_into().ok() } else { None };
            Ok(PendingTuple { component, stream, task, values: checked(values)? })
        }
        _ => Err(damaged()),
    });
    tuples.collect()
}
