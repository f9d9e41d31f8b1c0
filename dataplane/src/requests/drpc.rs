//! The two ends of a DRPC call's way through a topology.

use std::sync::Arc;

use gale_wire::request::MOST_ANSWER_BYTES;

use crate::ack::post::Notice;
use crate::task::monitor::Monitor;
use crate::{Bolt, Context, Error, Next, Output, Result, Spout, SpoutOutput, Tuple, Value};

/// The built-in `drpc` spout: emits each call's arguments, and the text that leads its answer back.
#[derive(Default)]
pub struct DrpcSpout(Option<(gale_topology::TaskId, Arc<Monitor>)>);

impl Spout for DrpcSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        context.monitor.calls.wake_with(context.waker());
        self.0 = Some((context.task(), Arc::clone(&context.monitor)));
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let call = self.0.as_ref().and_then(|(task, monitor)| Some((task, monitor.calls.take_unsent()?)));
        let Some((task, (id, args))) = call else { return Ok(Next::Wait) };
        out.emit_with_id(id, [args, format!("{task}:{id}")]);
        Ok(Next::Poll)
    }

    fn deactivate(&mut self, _: &mut SpoutOutput<'_>) -> Result {
        if let Some((_, monitor)) = &self.0 {
            while let Some((id, _)) = monitor.calls.take_unsent() {
                monitor.calls.settle(id, Err(super::inactive()));
            }
        }
        Ok(())
    }

    fn may_block(&self) -> bool {
        false
    }
}

/// The built-in `drpc` bolt: sends a tuple's first field to the caller that its second names.
pub struct DrpcBolt;

impl Bolt for DrpcBolt {
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let rejected = |cause: &str| Error::reject(cause).without_place();
        let caller = input.text(1).ok().and_then(|return_info| {
            let (task, call) = return_info.split_once(':')?;
            task.parse().ok().zip(call.parse().ok())
        });
        let (task, call) = caller.ok_or_else(|| rejected("the second field must be a drpc spout's `return-info`"))?;
        let text = match input.get(0)? {
            Value::Text(text) => text.to_owned(),
            other => serde_json::to_string(&other).map_err(|_| rejected("the result is neither text nor JSON"))?,
        };
        if text.len() > MOST_ANSWER_BYTES {
            return Err(rejected(&format!("the result is past the limit of {} MiB", MOST_ANSWER_BYTES >> 20)));
        }
        out.acks.directory.notify(&Notice::Answer { task, call, text: text.into() }, true);
        Ok(())
    }
}
