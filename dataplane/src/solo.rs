//! Does for a topology in one process what the nodes do on a cluster: completes checkpoints, and starts attempts.

use std::path::PathBuf;
use std::sync::Arc;

use gale_topology::{Placement, Topology};
use gale_wire::report::Phase;
use gale_wire::worker::Mode;

use crate::Factory;
use crate::checkpoint::store::Store;
use crate::control::Clock;
use crate::engine::{Gauges, Job, RunError};
use crate::flow::bell::Bell;
use crate::secrets::Secrets;
use crate::task::executor::Executor;
use crate::wiring::{self, Site};

/// After this many rollbacks with no checkpoint between them, another would not help.
const MOST_ROLLBACKS: u32 = 4;

pub(crate) struct Solo {
    job: Job,
    store: Store,
    clock: Clock,
    pub news: Arc<Bell>,
    /// The checkpoint last returned to, and how often.
    rollbacks: (u64, u32),
}

impl Solo {
    pub fn new(
        topology: Topology,
        factory: Arc<dyn Factory>,
        files: PathBuf,
        state_dir: Option<PathBuf>,
        clock: Clock,
    ) -> Result<Self, RunError> {
        let secrets = Arc::new(Secrets::from_environment(&topology)?);
        let store = Store::open(&topology, state_dir)?;
        let job = Job {
            id: store.id().to_owned(),
            memory_limit: topology.settings().worker_memory,
            topology,
            attempt: 0,
            amendment: 0,
            factory,
            secrets,
            cache: dirs::cache_dir().unwrap_or_else(|| files.join(".cache")).join("gale"),
            files,
            is_stepped: matches!(clock, Clock::Stepped(_)),
            keep: Arc::default(),
        };
        Ok(Self { job, store, clock, news: Arc::default(), rollbacks: (0, 0) })
    }

    /// Wires the next attempt, from the last checkpoint.
    pub fn start_attempt(&mut self, mode: Mode) -> Result<(Vec<Executor>, Gauges), RunError> {
        let (attempt, restored) = self.store.start_attempt(&self.job.topology)?;
        let job = Arc::new(Job { attempt, ..self.job.clone() });
        let site = Site {
            placement: &Placement::single(&job.topology),
            worker: 0,
            clock: self.clock.clone(),
            news: Arc::clone(&self.news),
        };
        let wired = wiring::wire(&job, site, &restored)?;
        wired.gauges.control.order(|orders| (orders.mode, orders.epoch, orders.linked) = (mode, Some(0), true));
        Ok((wired.executors, wired.gauges))
    }

    /// Completes a checkpoint that is ready, and says whether the topology should now roll back.
    pub fn tend(&mut self, gauges: &Gauges) -> bool {
        if let Err(error) = self.save(gauges) {
            gauges.control.fail(error.to_string());
        }
        let Phase::NeedsRollback { cause } = gauges.phase() else { return false };
        let checkpoint = self.store.checkpoint();
        self.rollbacks = (checkpoint, if self.rollbacks.0 == checkpoint { self.rollbacks.1 + 1 } else { 1 });
        if self.rollbacks.1 > MOST_ROLLBACKS {
            gauges.control.fail(format!("{cause}; it failed again after each of {MOST_ROLLBACKS} rollbacks"));
            return false;
        }
        tracing::warn!("returning to the last checkpoint");
        true
    }

    fn save(&mut self, gauges: &Gauges) -> Result<(), RunError> {
        if let Some(gathered) = gauges.control.gather() {
            self.store.save(gathered, &self.job.topology)?;
            gauges.control.complete_checkpoint(self.store.checkpoint());
        }
        if gauges.committed() >= self.store.checkpoint() { self.store.note_committed() } else { Ok(()) }
    }
}
