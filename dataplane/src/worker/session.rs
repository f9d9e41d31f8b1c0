//! A worker's conversation with the nodes: reports go out and directives come in.
//!
//! It always talks to its own node. While that is dead, stalled or cut off from the leader it talks to others too,
//! so that the leader knows that it lives, and it learns if it has been replaced.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gale_wire::frame::{self, FrameError};
use gale_wire::report::WorkerReport;
use gale_wire::tls::Stream;
use gale_wire::worker::{Directive, Hello, Opening};
use tokio::io::AsyncRead;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

pub use super::nodes::Nodes;
use super::nodes::{HOME, REDIAL_PAUSE};

/// How many other nodes are tried at a time. The first may be the very one that cannot be reached.
const DETOURS: usize = 2;

/// How long another node has to show that it is in touch with a leader, before the next is tried.
const DETOUR_SILENCE: Duration = Duration::from_secs(2);

pub struct Session {
    pub nodes: Arc<Nodes>,
    pub hello: Hello,
    pub reports: watch::Receiver<WorkerReport>,
    pub directives: mpsc::Sender<Directive>,
}

/// Why a conversation with one node ended.
#[derive(Debug, thiserror::Error)]
enum Parting {
    #[error(transparent)]
    Broken(#[from] FrameError),
    #[error("it has nothing to say")]
    Silent,
    #[error("another node is followed")]
    NotNeeded,
}

impl Session {
    pub async fn keep(self) {
        tokio::join!(self.stay_home(), self.make_detours(0), self.make_detours(1));
    }

    async fn stay_home(&self) {
        loop {
            if let Some(stream) = self.nodes.dial(HOME).await {
                let Err(parting) = self.converse(HOME, stream).await;
                tracing::info!("the connection to the node is down: {parting}");
            }
            self.nodes.lose(HOME);
            sleep(REDIAL_PAUSE).await;
        }
    }

    /// Workers start at different nodes, so that they do not all turn to the same one.
    async fn make_detours(&self, lane: usize) {
        for turn in (self.hello.pid as usize + lane..).step_by(DETOURS) {
            sleep(REDIAL_PAUSE).await;
            while self.nodes.guide().is_some() {
                sleep(REDIAL_PAUSE).await;
            }
            let others = self.nodes.count().saturating_sub(1);
            let Some(place) = (lane < others).then(|| HOME + 1 + turn % others) else { continue };
            if let Some(stream) = self.nodes.dial(place).await {
                let Err(parting) = self.converse(place, stream).await;
                tracing::debug!("stopped reporting through another node: {parting}");
                self.nodes.lose(place);
            }
        }
    }

    async fn converse(&self, place: usize, stream: Stream) -> Result<Infallible, Parting> {
        let (reader, mut writer) = tokio::io::split(stream);
        let mut reports = self.reports.clone();
        let speak = async {
            frame::write(&mut writer, &Opening::Session(self.hello.clone())).await?;
            loop {
                let report = reports.borrow_and_update().clone();
                frame::write(&mut writer, &report).await?;
                if reports.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        };
        tokio::select! { parting = self.listen(place, reader) => parting, parting = speak => parting }
    }

    async fn listen(&self, place: usize, mut reader: impl AsyncRead + Unpin) -> Result<Infallible, Parting> {
        loop {
            let next = frame::read(&mut reader);
            let directive = match place {
                HOME => next.await?,
                _ => timeout(DETOUR_SILENCE, next).await.map_err(|_| Parting::Silent)??,
            };
            match directive {
                Directive::Nodes(addresses) => self.nodes.update(addresses),
                Directive::Run(_) | Directive::StandBy if !self.nodes.hear(place) => return Err(Parting::NotNeeded),
                directive => drop(self.directives.send(directive).await),
            }
        }
    }
}
