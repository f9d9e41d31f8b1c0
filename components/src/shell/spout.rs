//! The `shell` spout: gives its child commands, and emits what comes back until the child's `sync` for each.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gale_dataplane::{Context, Error, Next, Result, Spout, SpoutOutput};
use serde_json::value::RawValue;

use super::child::Child;
use super::launch::Program;
use super::message::Message;
use super::requests::Requests;
use super::stride::Stride;
use super::watcher::PULSE;
use super::{broken, values};

/// How many acks may be on their way at once.
const MOST_UNANSWERED: u32 = 256;
/// A child with this many commands in front of it is left alone for a pause, so that its frames are read together.
const BUSY_CHILD: u32 = 16;
const PAUSE: Duration = Duration::from_micros(100);
/// Bounds the ids that are remembered for a child that never emits them again.
const MOST_FAILED: usize = 1 << 18;

pub(super) struct ShellSpout {
    program: Program,
    child: Option<Child>,
    turns: Turns,
    stride: Stride,
}

#[derive(Default)]
struct Turns {
    /// Commands whose `sync` has not come.
    unanswered: u32,
    /// The child's own id, as JSON, for each of its open trees.
    ids: HashMap<u64, Box<RawValue>>,
    /// Ours for each of the child's that has failed. Emitting it again lets the watermark go on.
    failed: HashMap<String, u64>,
    last_id: u64,
    emitted: u64,
    /// It has asked for task ids, so it might take a queued command for them.
    needs_lock_step: bool,
    /// It has sent `end`, and nothing has failed since.
    has_ended: bool,
}

impl ShellSpout {
    pub fn new(program: Program) -> Self {
        Self { program, child: None, turns: Turns::default(), stride: Stride::default() }
    }

    /// How many `next` commands may be written at once without passing a limit that the user has set.
    fn nexts(&self) -> u32 {
        let Some(settings) = self.child.as_ref().map(|child| child.context.settings()) else { return 1 };
        if self.turns.needs_lock_step || self.turns.has_ended || settings.spout_rate.is_some() {
            return 1;
        }
        let open = u32::try_from(self.turns.ids.len()).unwrap_or(u32::MAX);
        let room = settings.max_spout_pending.map_or(u32::MAX, |most| most.saturating_sub(open));
        self.stride.length().min(room).max(1)
    }

    fn queue(&mut self, name: &str, id: Option<&RawValue>) {
        if let Some(child) = &mut self.child {
            child.requests.command(name, id.map(RawValue::get));
            self.turns.unanswered += 1;
        }
    }

    /// Sends a command, and waits until it and all before it are answered.
    fn command(&mut self, name: &str, id: Option<&RawValue>, out: &mut SpoutOutput<'_>) -> Result {
        self.queue(name, id);
        let Self { child: Some(child), turns, .. } = self else { return Ok(()) };
        let Err(error) = turns.finish(child, name, out) else { return Ok(()) };
        match child.exit_status().is_some_and(|status| status.success()) {
            true if turns.has_ended => self.child = None,
            true => {
                return Err(broken(format!("{error}\nA spout that has no more input must send the command `end`.")));
            }
            false => return Err(error),
        }
        Ok(())
    }
}

impl Turns {
    fn finish(&mut self, child: &mut Child, command: &str, out: &mut SpoutOutput<'_>) -> Result {
        child.send();
        child.expect_reply();
        let owed = format!("`{command}`");
        while self.unanswered > 0 {
            if self.unanswered >= BUSY_CHILD {
                std::thread::sleep(PAUSE);
            }
            child.wait(PULSE);
            let heard = child.receive(|message, requests| self.handle(message, requests, out))?;
            child.send();
            child.check(&heard, Some((&owed, 1)))?;
        }
        Ok(())
    }

    fn handle(&mut self, message: &Message<'_>, requests: &mut Requests, out: &mut SpoutOutput<'_>) -> Result {
        match message.command() {
            "emit" => self.emit(message, requests, out)?,
            "sync" => self.unanswered = self.unanswered.saturating_sub(1),
            "end" => self.has_ended = true,
            "log" | "error" | "metrics" => {}
            other => return Err(broken(format!("its child sent the command `{other}`, which a spout does not have"))),
        }
        Ok(())
    }

    fn emit(&mut self, message: &Message<'_>, requests: &mut Requests, out: &mut SpoutOutput<'_>) -> Result {
        let fields = values::fields(message).map_err(Error::fatal)?;
        let mut emission = out.on(message.stream()).untracked();
        if let Some(id) = message.id {
            self.last_id += 1;
            let ours = self.failed.remove(id.get()).unwrap_or(self.last_id);
            self.ids.insert(ours, id.to_owned());
            emission = emission.id(ours);
        }
        if let Some(task) = message.task() {
            emission = emission.direct(task);
        }
        let tasks = emission.emit(fields.as_slice());
        self.emitted += 1;
        if message.needs_task_ids() {
            requests.task_ids(tasks);
            self.needs_lock_step = true;
        }
        Ok(())
    }
}

impl Spout for ShellSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        self.child = Some(Child::start(&self.program, context)?);
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if !self.turns.has_ended {
            let (nexts, before, began) = (self.nexts(), self.turns.emitted, Instant::now());
            (1..nexts).for_each(|_| self.queue("next", None));
            self.command("next", None, out)?;
            self.stride.note(nexts, self.turns.emitted - before, began.elapsed());
        }
        Ok(if self.turns.has_ended { Next::End } else { Next::Poll })
    }

    fn ack(&mut self, id: u64, out: &mut SpoutOutput<'_>) -> Result {
        let Some(id) = self.turns.ids.remove(&id) else { return Ok(()) };
        // After the last ack there may be no further call in which to hear the child's replies.
        if self.turns.needs_lock_step || self.turns.ids.is_empty() || self.turns.unanswered >= MOST_UNANSWERED {
            return self.command("ack", Some(&id), out);
        }
        self.queue("ack", Some(&id));
        // A child in full stride gets its acks in the same write as its next commands.
        if self.nexts() == 1 {
            self.child.iter_mut().for_each(Child::send);
        }
        Ok(())
    }

    fn fail(&mut self, ours: u64, out: &mut SpoutOutput<'_>) -> Result {
        let Some(id) = self.turns.ids.remove(&ours) else { return Ok(()) };
        if self.turns.failed.len() >= MOST_FAILED {
            self.turns.failed.clear();
        }
        self.turns.failed.insert(id.get().to_owned(), ours);
        if self.child.is_none() {
            return Err(broken("a tuple failed after its child had exited, so the child is started again"));
        }
        self.turns.has_ended = false;
        self.command("fail", Some(&id), out)
    }

    fn activate(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        self.command("activate", None, out)
    }

    fn deactivate(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        self.stride = Stride::default();
        self.command("deactivate", None, out)
    }

    fn close(&mut self) -> Result {
        self.child.take().into_iter().for_each(Child::stop);
        Ok(())
    }
}
