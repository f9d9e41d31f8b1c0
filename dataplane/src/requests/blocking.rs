//! Requests to a topology in this process, from ordinary threads.

use std::time::Duration;

use gale_topology::Config;
use gale_wire::api::StateReply;
use gale_wire::request::{QUERY_LIMIT, Query, Refusal};

use crate::control::Control;
use crate::engine::Gauges;

impl Gauges {
    pub fn query_and_wait(&self, query: &Query) -> Result<StateReply, Refusal> {
        let bolt = self.job.topology.bolt_named(&query.component).map_err(Refusal::Missing)?;
        let reading = self.wait(self.query(query.clone()), QUERY_LIMIT, Refusal::unread(&bolt.id))?;
        StateReply::new(query, reading, bolt.tasks)
    }

    pub fn call_and_wait(&self, function: &str, args: &str) -> Result<String, Refusal> {
        let limit = self.job.topology.call_timeout(self.spout_of(function)?, &Config::new());
        self.wait(self.call(function, args.to_owned()), limit, Refusal::unanswered(function, limit))
    }

    fn wait<T>(
        &self,
        answer: impl Future<Output = Result<T, Refusal>>,
        limit: Duration,
        late: Refusal,
    ) -> Result<T, Refusal> {
        let halted = async {
            while self.control.orders().halt.is_none() {
                tokio::time::sleep(Control::PULSE).await;
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.map_err(|error| Refusal::Unavailable(error.to_string()))?.block_on(async {
            tokio::select! {
                answer = tokio::time::timeout(limit, answer) => answer.unwrap_or(Err(late)),
                () = halted => Err(Refusal::Unavailable("the topology has stopped, or is being restored".to_owned())),
            }
        })
    }
}
