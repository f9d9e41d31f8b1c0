//! A worker process: boots from its supervisor, follows the plan, and reports.

mod session;

use std::process::ExitCode;
use std::sync::Arc;

use gale_topology::Topology;
use gale_wire::frame::{self, FrameError};
use gale_wire::report::{Phase, WorkerReport};
use gale_wire::tls::{Endpoint, TlsError};
use gale_wire::worker::{Boot, Directive, Hello, Plan, REPORT_INTERVAL};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use self::session::Session;
use crate::control::{Clock, Halt};
use crate::engine::{Engine, Gauges, Job, RunError};
use crate::flow::bell::Bell;
use crate::link::{Links, accept_links};
use crate::{Factory, wiring};

const MOST_LINK_THREADS: usize = 8;

#[derive(Debug, thiserror::Error)]
enum WorkerError {
    #[error("a worker is started by a node, which sends it instructions; they could not be read: {0}")]
    Boot(#[from] FrameError),
    #[error("the topology's description cannot be read: {0}")]
    Topology(#[from] serde_json::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("none of the ports in supervisor.slots.ports is free")]
    NoPort,
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("a component did not return in time for the next attempt")]
    Stuck,
}

/// Runs this process as a worker until it is told to stop. A supervisor must have started it.
pub fn run_worker(factory: Arc<dyn Factory>) -> ExitCode {
    crate::init_logging();
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MOST_LINK_THREADS));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("links").enable_all().build();
    let outcome = runtime.map_err(WorkerError::Io).and_then(|runtime| {
        let outcome = runtime.block_on(work(factory));
        runtime.shutdown_background();
        outcome
    });
    outcome.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

struct Worker {
    boot: Boot,
    topology: Topology,
    factory: Arc<dyn Factory>,
    endpoint: Arc<Endpoint>,
    news: Arc<Bell>,
    attempt: Option<Attempt>,
}

struct Attempt {
    number: u64,
    engine: Engine,
    links: Links,
}

async fn listen(boot: &Boot) -> Result<TcpListener, WorkerError> {
    for port in boot.listen_ports.iter().cloned().flatten() {
        if let Ok(listener) = TcpListener::bind((boot.listen_ip, port)).await {
            return Ok(listener);
        }
    }
    Err(WorkerError::NoPort)
}

async fn work(factory: Arc<dyn Factory>) -> Result<(), WorkerError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let boot: Boot = frame::read(&mut tokio::io::stdin()).await?;
    let endpoint = Arc::new(Endpoint::new(&boot.credentials)?);
    let listener = listen(&boot).await?;
    let hello = Hello { id: boot.id.clone(), pid: std::process::id(), port: listener.local_addr()?.port() };

    let (accepted, mut connections) = mpsc::channel(16);
    tokio::spawn(accept_links(listener, Arc::clone(&endpoint), boot.id.topology.clone(), accepted));
    let (report, reports) = watch::channel(WorkerReport::default());
    let (directive, mut directives) = mpsc::channel(4);
    let nodes = boot.nodes.clone();
    tokio::spawn(Session { endpoint: Arc::clone(&endpoint), nodes, hello, reports, directives: directive }.keep());

    let topology = serde_json::from_str(&boot.topology)?;
    let news = Arc::new(Bell::for_task());
    let mut worker = Worker { boot, topology, factory, endpoint, news: Arc::clone(&news), attempt: None };
    let mut clock = tokio::time::interval(REPORT_INTERVAL);
    clock.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let halt = loop {
        tokio::select! {
            directive = directives.recv() => match directive {
                Some(Directive::Run(plan)) => worker.follow(plan)?,
                Some(Directive::Stop) => break Halt::CleanUp,
                Some(Directive::Fenced) | None => break Halt::Abandon,
            },
            // The topology lives on without this process, so nothing is made final.
            _ = terminate.recv() => break Halt::Abandon,
            Some(connection) = connections.recv() => if let Some(attempt) = &worker.attempt {
                attempt.links.hand_over(connection);
            },
            () = news.rung() => if worker.phase() != report.borrow().phase {
                report.send_replace(worker.report());
            },
            _ = clock.tick() => drop(report.send_replace(worker.report())),
        }
    };
    if worker.attempt.is_some_and(|attempt| !attempt.engine.halt(halt)) {
        tracing::warn!("exiting although a component has not returned");
    }
    Ok(())
}

impl Worker {
    fn follow(&mut self, plan: Plan) -> Result<(), WorkerError> {
        // A node that lags behind the last one may still send an older plan.
        if self.attempt.as_ref().is_some_and(|attempt| attempt.number > plan.attempt) {
            return Ok(());
        }
        if let Some(Attempt { engine, links, .. }) = self.attempt.take_if(|attempt| attempt.number < plan.attempt) {
            tracing::info!("starting again from the beginning, as attempt {}", plan.attempt);
            drop(links);
            if !engine.halt(Halt::Abandon) {
                return Err(WorkerError::Stuck);
            }
        }
        let attempt = match self.attempt.take() {
            Some(attempt) => attempt,
            None => self.start(&plan)?,
        };
        attempt.engine.gauges.control.order(|orders| (orders.mode, orders.epoch) = (plan.mode, plan.epoch()));
        attempt.links.set_peers(plan.peers);
        self.attempt = Some(attempt);
        Ok(())
    }

    fn start(&self, plan: &Plan) -> Result<Attempt, RunError> {
        let job = Arc::new(Job {
            id: self.boot.id.topology.clone(),
            topology: self.topology.clone(),
            attempt: plan.attempt,
            factory: Arc::clone(&self.factory),
            files: self.boot.files.clone(),
            cache: self.boot.cache.clone(),
        });
        let wired =
            wiring::wire(&job, &plan.placement, self.boot.id.index as usize, Clock::System, Arc::clone(&self.news))?;
        let links = Links::start(wired.links, &self.boot.id, &job, &self.endpoint, &wired.control);
        let engine = Engine::start(wired.executors, Gauges { control: wired.control, monitors: wired.monitors })?;
        Ok(Attempt { number: plan.attempt, engine, links })
    }

    fn phase(&self) -> Phase {
        self.attempt.as_ref().map(|attempt| attempt.engine.gauges.phase()).unwrap_or_default()
    }

    fn report(&self) -> WorkerReport {
        let Some(attempt) = &self.attempt else { return WorkerReport::default() };
        let phase = attempt.engine.gauges.phase();
        WorkerReport { attempt: attempt.number, phase, tasks: attempt.engine.gauges.tasks(), ..WorkerReport::default() }
    }
}
