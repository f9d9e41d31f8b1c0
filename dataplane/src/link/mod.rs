//! Links: one TLS connection to each other worker, carrying the same lanes, credit and acks.

mod connect;
mod frames;
mod outages;
mod relay;

use std::sync::Arc;

pub(crate) use connect::{Incoming, Links, accept_links};
pub(crate) use outages::Outages;

use crate::ack::post::{Directory, Mailbox};
use crate::flow::bell::{Bell, Port, ReadySet};
use crate::flow::lane::{DEPTH, Rx, Tx, lane};

/// A link's ends of the lanes between this worker and one other. They outlive any one connection.
pub(crate) struct LinkEnds {
    /// Acks and notices for the spouts over there.
    pub mailbox: Arc<Mailbox>,
    /// Where acks from over there go.
    pub directory: Arc<Directory>,
    bell: Arc<Bell>,
    outgoing: Vec<Rx>,
    has_messages: Arc<ReadySet>,
    incoming: Vec<Tx>,
    has_credit: Arc<ReadySet>,
}

impl LinkEnds {
    pub fn new(most_lanes: usize) -> Self {
        let bell = Arc::new(Bell::for_task());
        Self {
            mailbox: Mailbox::new(Arc::clone(&bell), false),
            directory: Arc::default(),
            bell,
            outgoing: Vec::new(),
            has_messages: ReadySet::new(most_lanes),
            incoming: Vec::new(),
            has_credit: ReadySet::new(most_lanes),
        }
    }

    fn port(&self, set: &Arc<ReadySet>, lane: usize) -> Port {
        Port { bell: Arc::clone(&self.bell), entry: Some((Arc::clone(set), lane)) }
    }

    pub fn add_outgoing(&mut self, sender: Port) -> Tx {
        let (tx, rx) = lane(DEPTH, sender, self.port(&self.has_messages, self.outgoing.len()));
        self.outgoing.push(rx);
        tx
    }

    pub fn add_incoming(&mut self, receiver: Port) -> Rx {
        // A new connection starts with full credit while the old one's messages may still be queued.
        let (tx, rx) = lane(2 * DEPTH, self.port(&self.has_credit, self.incoming.len()), receiver);
        self.incoming.push(tx);
        rx
    }
}
