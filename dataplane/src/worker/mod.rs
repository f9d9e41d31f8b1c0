//! A worker process: boots from its supervisor, follows the plan, and reports.

mod attempts;
mod log;
mod nodes;
#[doc(hidden)]
pub mod session;
mod stalls;
mod transfer;

use std::process::ExitCode;
use std::sync::Arc;

use gale_topology::Topology;
use gale_wire::frame::{self, FrameError};
use gale_wire::report::WorkerReport;
use gale_wire::tls::{Endpoint, TlsError};
use gale_wire::worker::{Boot, Directive, Hello, Keys, REPORT_INTERVAL};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use self::attempts::Attempts;
use self::nodes::Nodes;
use self::session::Session;
use crate::Factory;
use crate::control::Halt;
use crate::engine::{Job, RunError};
use crate::flow::bell::Bell;
use crate::link::accept_links;
use crate::requests::NodeConnections;
use crate::secrets::Secrets;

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
    let code =
        outcome.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    log::finish();
    code
}

async fn listen(boot: &Boot) -> Result<TcpListener, WorkerError> {
    for port in boot.listen_ports.iter().cloned().flatten() {
        if let Ok(listener) = TcpListener::bind((boot.listen_ip, port)).await {
            return Ok(listener);
        }
    }
    Err(WorkerError::NoPort)
}

fn take_keys(keys: Keys, endpoint: &Endpoint, secrets: &Secrets) -> Result<(), WorkerError> {
    if !keys.secrets.is_empty() {
        log::filter()?;
    }
    secrets.renew(keys.revision, keys.secrets);
    Ok(endpoint.renew(&keys.credentials)?)
}

async fn work(factory: Arc<dyn Factory>) -> Result<(), WorkerError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let boot: Boot = frame::read(&mut tokio::io::stdin()).await?;
    let endpoint = Arc::new(Endpoint::new(&boot.credentials)?);
    let listener = listen(&boot).await?;
    let hello = Hello { id: boot.id.clone(), pid: std::process::id(), port: listener.local_addr()?.port() };

    let (accepted, mut connections) = mpsc::channel(16);
    let current = watch::Sender::new(None);
    let askers = NodeConnections::new(current.subscribe());
    tokio::spawn(accept_links(listener, Arc::clone(&endpoint), boot.id.topology.clone(), accepted, askers));
    let (report, reports) = watch::channel(WorkerReport::default());
    let (directive, mut directives) = mpsc::channel(4);
    let nodes = Arc::new(Nodes::new(Arc::clone(&endpoint), boot.nodes.clone()));
    tokio::spawn(Session { nodes: Arc::clone(&nodes), hello, reports, directives: directive }.keep());

    let topology: Topology = serde_json::from_str(&boot.topology)?;
    log::rotate(boot.log, topology.settings().log_limit)?;
    let secrets = Arc::new(Secrets::default());
    let job = Job {
        id: boot.id.topology.clone(),
        memory_limit: Some(topology.settings().worker_memory.unwrap_or(boot.memory_limit)),
        topology,
        attempt: 0,
        amendment: 0,
        factory,
        secrets: Arc::clone(&secrets),
        files: boot.files,
        cache: boot.cache,
        is_stepped: false,
        keep: Arc::default(),
    };
    let news = Arc::new(Bell::for_task());
    let mut attempts = Attempts::new(boot.id, job, nodes, Arc::clone(&news), current);
    let mut clock = tokio::time::interval(REPORT_INTERVAL);
    clock.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let halt = loop {
        tokio::select! {
            directive = directives.recv() => match directive {
                Some(Directive::Run(plan)) => attempts.follow(plan)?,
                Some(Directive::Keys(keys)) => {
                    take_keys(keys, &endpoint, &secrets)?;
                    attempts.take_news();
                }
                Some(Directive::StandBy | Directive::Nodes(_)) => (),
                Some(Directive::Stop) => break Halt::CleanUp,
                Some(Directive::Fenced) | None => break Halt::Abandon,
            },
            // The topology lives on without this process, so nothing is made final.
            _ = terminate.recv() => break Halt::Abandon,
            Some(connection) = connections.recv() => attempts.hand_over(connection),
            Some(errand) = attempts.next_errand() => attempts.finish_errand(errand),
            () = news.rung() => attempts.take_news(),
            _ = clock.tick() => {
                attempts.look_for_stalls();
                report.send_replace(attempts.report());
            }
        }
        if attempts.has_news_since(&report.borrow()) {
            report.send_replace(attempts.report());
        }
    };
    if !attempts.halt(halt) {
        tracing::warn!("exiting although a component has not returned");
    }
    Ok(())
}
