//! Connections to workers, kept open between requests.

use std::collections::VecDeque;
use std::time::Instant;

use futures_util::FutureExt;
use gale_wire::frame;
use gale_wire::request::{IDLE_LIMIT, Request};
use gale_wire::tls::{Endpoint, Identity, Stream, TlsError};
use gale_wire::worker::WorkerId;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;

const MOST_IDLE: usize = 128;

pub struct Connections {
    endpoint: Endpoint,
    /// The longest idle first.
    idle: Mutex<VecDeque<Idle>>,
}

struct Idle {
    worker: WorkerId,
    since: Instant,
    stream: Stream,
}

impl Connections {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, idle: Mutex::default() }
    }

    /// Sends a request and waits for its answer. If the call is dropped, so is its connection.
    pub async fn exchange<T: DeserializeOwned>(
        &self,
        worker: &WorkerId,
        address: &str,
        request: &Request,
    ) -> Result<T, TlsError> {
        let mut stream = match self.reuse(worker) {
            Some(stream) => stream,
            None => self.endpoint.connect(address, &Identity::Worker { topology: worker.topology.clone() }).await?,
        };
        frame::write(&mut stream, request).await?;
        let answer = frame::read(&mut stream).await?;
        let mut idle = self.idle.lock();
        if idle.len() == MOST_IDLE {
            idle.pop_front();
        }
        idle.push_back(Idle { worker: worker.clone(), since: Instant::now(), stream });
        Ok(answer)
    }

    /// A connection that the worker has not closed, and is not about to.
    fn reuse(&self, worker: &WorkerId) -> Option<Stream> {
        let mut idle = self.idle.lock();
        while idle.pop_front_if(|oldest| oldest.since.elapsed() > IDLE_LIMIT / 2).is_some() {}
        loop {
            let place = idle.iter().rposition(|idle| idle.worker == *worker)?;
            let mut stream = idle.remove(place)?.stream;
            if stream.read_u8().now_or_never().is_none() {
                return Some(stream);
            }
        }
    }
}
