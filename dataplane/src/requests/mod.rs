//! Requests from outside the topology: queries of a bolt's state, and DRPC calls.

mod blocking;
mod calls;
mod drpc;
mod questions;
mod serve;

use std::sync::Arc;

pub(crate) use calls::Calls;
pub use drpc::{DrpcBolt, DrpcSpout};
use gale_topology::{Component, unknown};
use gale_wire::request::{MOST_ARGUMENT_BYTES, Query, Reading, Refusal};
use gale_wire::worker::Mode;
pub(crate) use questions::Questions;
pub(crate) use serve::{Current, NodeConnections};

use crate::engine::Gauges;
use crate::task::monitor::Monitor;

impl Gauges {
    fn tasks_of(&self, component: &str) -> Vec<&Monitor> {
        self.monitors.iter().map(Arc::as_ref).filter(|task| task.component == component).collect()
    }

    fn spout_of(&self, function: &str) -> Result<&Component, Refusal> {
        let functions = || self.job.topology.functions();
        let missing = || Refusal::Missing(unknown("there is no function", function, functions().map(|(name, _)| name)));
        functions().find_map(|(name, spout)| (name == function).then_some(spout)).ok_or_else(missing)
    }

    /// Asks all of a bolt's tasks that are here.
    pub async fn query(&self, query: Query) -> Result<Reading, Refusal> {
        let query = Arc::new(query);
        let tasks = self.tasks_of(&query.component).into_iter();
        let mut whole = Reading::default();
        for answer in tasks.map(|task| task.questions.ask(&query)).collect::<Result<Vec<_>, _>>()? {
            whole = whole.merge(answer.await.map_err(|_| Refusal::restarting())??, &query.select)?;
        }
        Ok(Reading { attempt: self.job.attempt, ..whole })
    }

    /// Gives a call to one of its spout's tasks, and waits for the answer. Dropping the future withdraws it.
    pub async fn call(&self, function: &str, args: String) -> Result<String, Refusal> {
        let spout = self.spout_of(function)?;
        if args.len() > MOST_ARGUMENT_BYTES {
            return Err(Refusal::Invalid(format!("the arguments are past the limit of {MOST_ARGUMENT_BYTES} bytes")));
        }
        if self.control.orders().mode != Mode::Active {
            return Err(inactive());
        }
        fastrand::choice(self.tasks_of(&spout.id)).ok_or_else(Refusal::restarting)?.calls.make(args).await
    }
}

fn inactive() -> Refusal {
    Refusal::Unavailable("the topology is not active".to_owned())
}
