//! Keeps a connection to each other worker's current incarnation, and makes good what a broken one lost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use gale_wire::frame;
use gale_wire::report::BROKEN_LINK;
use gale_wire::tls::{Endpoint, Identity, Stream};
use gale_wire::worker::{Peer, WorkerId};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::LinkEnds;
use super::relay::relay;
use crate::ack::post::Notice;
use crate::control::Control;
use crate::engine::Job;
use crate::requests::NodeConnections;

const HANDSHAKE: Duration = Duration::from_secs(10);
const REDIAL_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));
const MOST_HANDSHAKES: usize = 256;

/// Opens a link, is sent back to accept it, and is sent again to show that the dialer has not given up.
/// Both workers must agree on every number in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Hello {
    attempt: u64,
    dialer: usize,
    dialer_incarnation: u64,
    listener_incarnation: u64,
}

/// A connection from another worker of this topology.
pub(crate) struct Incoming {
    hello: Hello,
    stream: Stream,
}

impl Incoming {
    pub fn attempt(&self) -> u64 {
        self.hello.attempt
    }
}

/// Accepts connections for as long as the worker lives.
pub(crate) async fn accept_links(
    listener: TcpListener,
    endpoint: Arc<Endpoint>,
    topology: String,
    accepted: mpsc::Sender<Incoming>,
    askers: NodeConnections,
) {
    let mut handshakes = JoinSet::new();
    loop {
        while handshakes.try_join_next().is_some() {}
        let Ok((socket, _)) = listener.accept().await else {
            sleep(REDIAL_PAUSES.1).await;
            continue;
        };
        if handshakes.len() < MOST_HANDSHAKES {
            let (endpoint, accepted, askers) = (Arc::clone(&endpoint), accepted.clone(), askers.clone());
            let expected = Identity::Worker { topology: topology.clone() };
            handshakes.spawn(timeout(HANDSHAKE, async move {
                let mut stream = match endpoint.accept(socket).await.ok()? {
                    (stream, Identity::Node) => return askers.take(stream),
                    (stream, identity) => (identity == expected).then_some(stream)?,
                };
                let hello = frame::read(&mut stream).await.ok()?;
                accepted.send(Incoming { hello, stream }).await.ok()
            }));
        }
    }
}

/// The links of one attempt. Dropping it closes them.
pub(crate) struct Links {
    peers: watch::Sender<Vec<Option<Peer>>>,
    arrivals: BTreeMap<usize, mpsc::Sender<Incoming>>,
    _tasks: JoinSet<()>,
}

impl Links {
    pub fn start(
        ends: BTreeMap<usize, LinkEnds>,
        me: &WorkerId,
        job: &Job,
        endpoint: &Arc<Endpoint>,
        control: &Arc<Control>,
    ) -> Self {
        let peers = watch::Sender::new(Vec::new());
        let never_linked = Arc::new(AtomicUsize::new(ends.len()));
        control.order(|orders| orders.linked = ends.is_empty());
        let (mut arrivals, mut tasks) = (BTreeMap::new(), JoinSet::new());
        for (other, ends) in ends {
            let (arrival, arrived) = mpsc::channel(2);
            arrivals.insert(other, arrival);
            let link = Link {
                me: me.clone(),
                other,
                attempt: job.attempt,
                rolls_back: job.topology.rolls_back(),
                endpoint: Arc::clone(endpoint),
                control: Arc::clone(control),
                never_linked: Arc::clone(&never_linked),
            };
            tasks.spawn(link.keep(ends, peers.subscribe(), arrived));
        }
        Self { peers, arrivals, _tasks: tasks }
    }

    pub fn set_peers(&self, peers: &[Option<Peer>]) {
        if *self.peers.borrow() != peers {
            self.peers.send_replace(peers.to_vec());
        }
    }

    /// A connection that cannot be taken is closed, and its dialer tries again.
    pub fn hand_over(&self, incoming: Incoming) {
        if let Some(arrivals) = self.arrivals.get(&incoming.hello.dialer) {
            drop(arrivals.try_send(incoming));
        }
    }
}

struct Link {
    me: WorkerId,
    other: usize,
    attempt: u64,
    rolls_back: bool,
    endpoint: Arc<Endpoint>,
    control: Arc<Control>,
    never_linked: Arc<AtomicUsize>,
}

impl Link {
    async fn keep(
        self,
        mut ends: LinkEnds,
        mut peers: watch::Receiver<Vec<Option<Peer>>>,
        mut arrived: mpsc::Receiver<Incoming>,
    ) {
        let mut linked_before = false;
        let current = |peers: &Vec<Option<Peer>>| peers.get(self.other).cloned().flatten();
        while let Ok(Some(peer)) = peers.wait_for(|peers| current(peers).is_some()).await.map(|peers| current(&peers)) {
            let replaced = async { drop(peers.wait_for(|peers| current(peers).as_ref() != Some(&peer)).await) };
            let mut up = false;
            // The time without a link to an earlier incarnation says nothing about this one.
            self.control.outages.end(self.other);
            self.note_outage(format!("it has not come up (the other end is at {})", peer.address));
            tokio::select! {
                () = replaced => (),
                () = self.serve(&peer, &mut ends, &mut arrived, &mut linked_before, &mut up) => return,
            }
            if up {
                self.went_down(&ends, &"the worker was replaced");
            }
        }
    }

    /// Connects to one incarnation, again and again. It returns only when the worker is shutting down.
    async fn serve(
        &self,
        peer: &Peer,
        ends: &mut LinkEnds,
        arrived: &mut mpsc::Receiver<Incoming>,
        linked_before: &mut bool,
        up: &mut bool,
    ) {
        let mut next = None;
        while let Some(stream) = match next.take() {
            Some(stream) => Some(stream),
            None if (self.me.index as usize) < self.other => Some(self.dial(peer).await),
            None => self.answer(peer, arrived).await,
        } {
            self.came_up(ends, std::mem::replace(linked_before, true));
            *up = true;
            let cause = tokio::select! {
                error = relay(ends, self.other, stream, &self.control) => error.to_string(),
                // The dialer has seen a break that this end has not.
                Some(stream) = self.answer(peer, arrived) => {
                    next = Some(stream);
                    "the other worker connected again".to_owned()
                }
            };
            *up = false;
            self.went_down(ends, &cause);
        }
    }

    async fn dial(&self, peer: &Peer) -> Stream {
        let hello = Hello {
            attempt: self.attempt,
            dialer: self.me.index as usize,
            dialer_incarnation: self.me.incarnation,
            listener_incarnation: peer.incarnation,
        };
        let identity = Identity::Worker { topology: self.me.topology.clone() };
        let mut pause = REDIAL_PAUSES.0;
        loop {
            let handshake = async {
                let mut stream =
                    self.endpoint.connect(&peer.address, &identity).await.map_err(|error| error.to_string())?;
                frame::write(&mut stream, &hello).await.map_err(|error| error.to_string())?;
                frame::read::<Hello>(&mut stream).await.map_err(|error| error.to_string())?;
                frame::write(&mut stream, &hello).await.map(|()| stream).map_err(|error| error.to_string())
            };
            match timeout(HANDSHAKE, handshake).await.unwrap_or_else(|_| Err("no answer".into())) {
                Ok(stream) => return stream,
                Err(cause) => self.note_outage(format!("dialling {} fails ({cause})", peer.address)),
            }
            sleep(pause).await;
            pause = (pause * 2).min(REDIAL_PAUSES.1);
        }
    }

    async fn answer(&self, peer: &Peer, arrived: &mut mpsc::Receiver<Incoming>) -> Option<Stream> {
        let expected = Hello {
            attempt: self.attempt,
            dialer: self.other,
            dialer_incarnation: peer.incarnation,
            listener_incarnation: self.me.incarnation,
        };
        loop {
            let Incoming { hello, mut stream } = arrived.recv().await?;
            let handshake = async {
                frame::write(&mut stream, &hello).await?;
                frame::read::<Hello>(&mut stream).await
            };
            if hello == expected && matches!(timeout(HANDSHAKE, handshake).await, Ok(Ok(_))) {
                return Some(stream);
            }
        }
    }

    fn came_up(&self, ends: &LinkEnds, linked_before: bool) {
        self.control.outages.end(self.other);
        if !linked_before {
            if self.never_linked.fetch_sub(1, SeqCst) == 1 {
                self.control.order(|orders| orders.linked = true);
            }
        } else if self.rolls_back {
            self.control.ask_for_rollback(BROKEN_LINK.to_owned());
        } else {
            // Spouts elsewhere may have sent trees this way after they heard of the break and before this end did.
            ends.directory.notify(&Notice::AllLost, true);
            self.control.order(|orders| orders.relinks += 1);
        }
    }

    fn note_outage(&self, cause: String) {
        self.control.outages.note(self.other, Instant::now(), cause);
    }

    fn went_down(&self, ends: &LinkEnds, cause: &dyn std::fmt::Display) {
        tracing::info!("the link to worker {} is down: {cause}", self.other);
        self.note_outage(cause.to_string());
        // Where a new attempt will mend the loss, a replay could only count something twice.
        if !self.rolls_back {
            ends.directory.notify(&Notice::AllLost, false);
        }
    }
}
