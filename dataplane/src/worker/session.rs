//! A worker's conversation with the nodes: reports go out and directives come in, through any node that answers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gale_wire::frame::{self, FrameError};
use gale_wire::report::WorkerReport;
use gale_wire::tls::{Endpoint, Identity, Stream};
use gale_wire::worker::{Directive, Hello, Opening};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

const REDIAL_PAUSE: Duration = Duration::from_millis(200);
const DIAL_LIMIT: Duration = Duration::from_secs(2);

pub struct Nodes {
    pub endpoint: Arc<Endpoint>,
    /// The worker's own node first.
    pub addresses: Vec<String>,
}

impl Nodes {
    async fn dial(&self, address: &str) -> Option<Stream> {
        timeout(DIAL_LIMIT, self.endpoint.connect(address, &Identity::Node)).await.ok()?.ok()
    }

    /// The first that answers, and its place in the list.
    pub async fn dial_any(&self) -> Option<(usize, Stream)> {
        for (place, address) in self.addresses.iter().enumerate() {
            if let Some(stream) = self.dial(address).await {
                return Some((place, stream));
            }
        }
        None
    }
}

pub struct Session {
    pub nodes: Arc<Nodes>,
    pub hello: Hello,
    pub reports: watch::Receiver<WorkerReport>,
    pub directives: mpsc::Sender<Directive>,
}

impl Session {
    pub async fn keep(mut self) {
        loop {
            if let Some((place, stream)) = self.nodes.dial_any().await {
                self.converse(place, stream).await;
            }
            sleep(REDIAL_PAUSE).await;
        }
    }

    /// Talks to a node until the connection breaks. It returns to its own node as soon as that answers, so
    /// that a restarted node finds its workers.
    async fn converse(&mut self, place: usize, stream: Stream) {
        let mut reports = self.reports.clone();
        let own_node = async {
            loop {
                sleep(REDIAL_PAUSE).await;
                if let Some(stream) = self.nodes.dial(&self.nodes.addresses[0]).await {
                    return stream;
                }
            }
        };
        let Err(error) = tokio::select! {
            broken = self.exchange(stream, &mut reports) => broken,
            stream = own_node, if place > 0 => self.exchange(stream, &mut reports).await,
        };
        tracing::info!("the connection to the node is down: {error}");
    }

    async fn exchange(
        &self,
        stream: Stream,
        reports: &mut watch::Receiver<WorkerReport>,
    ) -> Result<Infallible, FrameError> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        frame::write(&mut writer, &Opening::Session(self.hello.clone())).await?;
        let listen = async {
            loop {
                drop(self.directives.send(frame::read(&mut reader).await?).await);
            }
        };
        let speak = async {
            loop {
                let report = reports.borrow_and_update().clone();
                frame::write(&mut writer, &report).await?;
                if reports.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        };
        tokio::select! { broken = listen => broken, broken = speak => broken }
    }
}
