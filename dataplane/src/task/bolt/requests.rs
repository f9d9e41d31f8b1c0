//! A bolt's part in state queries and DRPC calls.

use gale_wire::request::Refusal;

use super::BoltTask;
use crate::state::query;
use crate::{Context, Output};

impl BoltTask {
    /// Says whether there was a query.
    pub(super) fn answer_query(&mut self) -> bool {
        let is_sound = !self.life.dead && self.out.loss.is_none();
        self.life.context.monitor.questions.answer_one(|query| {
            let bolt = self.bolt.as_deref_mut().filter(|_| is_sound).ok_or_else(Refusal::restarting)?;
            query::answer(bolt, query, self.out.wall_clock)
        })
    }
}

/// Whether the tuple in hand stems from calls alone, in a bolt that has other work too. Its error must not cost
/// that work a rollback, or the instance.
pub(super) fn is_call_among_other_work(context: &Context, out: &Output) -> bool {
    let (topology, roots) = (context.topology(), out.outbox.anchors.roots());
    let is_call = !roots.is_empty() && roots.iter().all(|root| topology.takes_calls(root.task()));
    is_call && !topology.sees_only_calls(&context.component().id)
}
