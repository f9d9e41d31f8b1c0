//! The `shell` spout: gives its child a command, and emits what comes back until the child's `sync`.

use std::collections::HashMap;

use gale_dataplane::{Context, Error, Next, Result, Spout, SpoutOutput};
use serde_json::value::RawValue;

use super::child::Child;
use super::message::Message;
use super::requests::Requests;
use super::watcher::PULSE;
use super::{broken, values};

/// How many acks may be on their way at once.
const MOST_UNANSWERED: u32 = 256;

pub(super) struct ShellSpout {
    command: Vec<String>,
    child: Option<Child>,
    turns: Turns,
}

#[derive(Default)]
struct Turns {
    /// Commands whose `sync` has not come.
    unanswered: u32,
    /// The child's own id, as JSON, for each of its open trees.
    ids: HashMap<u64, Box<RawValue>>,
    last_id: u64,
    /// It has asked for task ids, so it might take a queued command for them.
    needs_lock_step: bool,
    /// It has sent `end`, and nothing has failed since.
    has_ended: bool,
}

impl ShellSpout {
    pub fn new(command: Vec<String>) -> Self {
        Self { command, child: None, turns: Turns::default() }
    }

    /// Sends a command, and waits until no more than `may_wait` commands are unanswered.
    fn command(&mut self, name: &str, id: Option<&RawValue>, may_wait: u32, out: &mut SpoutOutput<'_>) -> Result {
        let Self { child: Some(child), turns, .. } = self else { return Ok(()) };
        child.requests.command(name, id.map(RawValue::get));
        turns.unanswered += 1;
        child.send();
        if turns.unanswered <= may_wait {
            return Ok(());
        }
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
        child.expect_reply();
        while self.unanswered > 0 {
            child.wait(PULSE);
            let heard = child.receive(|message, requests| self.handle(message, requests, out))?;
            child.send();
            child.check(&heard, Some((&format!("`{command}`"), 1)))?;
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
            self.ids.insert(self.last_id, id.to_owned());
            emission = emission.id(self.last_id);
        }
        if let Some(task) = message.task() {
            emission = emission.direct(task);
        }
        let tasks = emission.emit(fields.as_slice());
        if message.needs_task_ids() {
            requests.task_ids(tasks);
            self.needs_lock_step = true;
        }
        Ok(())
    }
}

impl Spout for ShellSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        self.child = Some(Child::start(&self.command, context)?);
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if !self.turns.has_ended {
            self.command("next", None, 0, out)?;
        }
        Ok(if self.turns.has_ended { Next::End } else { Next::Poll })
    }

    fn ack(&mut self, id: u64, out: &mut SpoutOutput<'_>) -> Result {
        let Some(id) = self.turns.ids.remove(&id) else { return Ok(()) };
        // After the last ack there may be no further call in which to hear the child's replies.
        let waits = self.turns.needs_lock_step || self.turns.ids.is_empty();
        self.command("ack", Some(&id), if waits { 0 } else { MOST_UNANSWERED }, out)
    }

    fn fail(&mut self, id: u64, out: &mut SpoutOutput<'_>) -> Result {
        let Some(id) = self.turns.ids.remove(&id) else { return Ok(()) };
        if self.child.is_none() {
            return Err(broken("a tuple failed after its child had exited, so the child is started again"));
        }
        self.turns.has_ended = false;
        self.command("fail", Some(&id), 0, out)
    }

    fn activate(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        self.command("activate", None, 0, out)
    }

    fn deactivate(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        self.command("deactivate", None, 0, out)
    }

    fn close(&mut self) -> Result {
        self.child.take().into_iter().for_each(Child::stop);
        Ok(())
    }
}
