//! Answers the nodes that connect to a worker's link port.

use std::sync::Arc;

use gale_wire::frame;
use gale_wire::request::{IDLE_LIMIT, Refusal, Request};
use gale_wire::tls::Stream;
use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::engine::Gauges;

const MOST_CONNECTIONS: usize = 768;

/// The tasks of the attempt that is running, if one is.
pub(crate) type Current = Option<Arc<Gauges>>;

#[derive(Clone)]
pub(crate) struct NodeConnections {
    current: watch::Receiver<Current>,
    room: Arc<Semaphore>,
}

impl NodeConnections {
    pub fn new(current: watch::Receiver<Current>) -> Self {
        Self { current, room: Arc::new(Semaphore::new(MOST_CONNECTIONS)) }
    }

    /// Starts answering a node's requests. With no room, it closes the connection and returns `None`.
    pub fn take(mut self, mut stream: Stream) -> Option<()> {
        let place = Arc::clone(&self.room).try_acquire_owned().ok()?;
        tokio::spawn(async move {
            while self.answer_next(&mut stream).await.is_some() {}
            drop(place);
        });
        Some(())
    }

    async fn answer_next(&mut self, stream: &mut Stream) -> Option<()> {
        match timeout(IDLE_LIMIT, frame::read(stream)).await.ok()?.ok()? {
            Request::State(query) => self.answer(stream, |tasks| async move { tasks.query(query).await }).await,
            Request::Call { function, args } => {
                self.answer(stream, |tasks| async move { tasks.call(&function, args).await }).await
            }
        }
    }

    async fn answer<T: Serialize, F: Future<Output = Result<T, Refusal>>>(
        &mut self,
        stream: &mut Stream,
        ask: impl FnOnce(Arc<Gauges>) -> F,
    ) -> Option<()> {
        let current = self.current.borrow_and_update().clone();
        let answer = match current {
            None => Err(Refusal::restarting()),
            Some(tasks) => tokio::select! {
                answer = ask(tasks) => answer,
                _ = self.current.changed() => Err(Refusal::restarting()),
                // The node says nothing while it waits, so it has given up.
                _ = stream.read_u8() => return None,
            },
        };
        frame::write(stream, &answer).await.ok()
    }
}
