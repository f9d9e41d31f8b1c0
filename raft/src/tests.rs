//! Clusters of replicas in one process, over TLS on loopback.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use gale_wire::frame;
use gale_wire::peer::Service;
use gale_wire::secret::Secret;
use gale_wire::tls::{Authority, Endpoint};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::state::{Command, LOG_FORMAT, Member, RosterCommand};
use crate::types::{LEASE, SNAPSHOT_EVERY};
use crate::*;

const PATIENCE: Duration = Duration::from_secs(30);

/// A command that adds `name` to the state's members.
pub(crate) fn command(name: &str) -> Command {
    let id = u64::from(crc32fast::hash(name.as_bytes()));
    Command::Register(Member { name: name.into(), id, host: String::new(), peer: id.to_string(), http_port: 0 })
}

/// A port and a folder, on which replicas start and stop. The port stays bound, so no other test can take it.
struct Node {
    socket: SocketAddr,
    folder: TempDir,
    secret: char,
    voter: bool,
    running: watch::Sender<Option<(Replica, Endpoint)>>,
}

impl Node {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = listener.local_addr().unwrap();
        let (running, current) = watch::channel(None);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(socket, current.borrow().clone()));
            }
        });
        Self { socket, folder: TempDir::new().unwrap(), secret: 'a', voter: true, running }
    }

    fn address(&self) -> String {
        self.socket.to_string()
    }

    async fn try_start(&self, entry: &Entry) -> Result<(), FatalError> {
        let authority = Authority::new(&Secret::new(&self.secret.to_string().repeat(32)).unwrap()).unwrap();
        let endpoint = Endpoint::new(&authority.node_credentials().unwrap()).unwrap();
        let (data_dir, address) = (self.folder.path().join("raft"), self.address());
        let options = Options {
            data_dir,
            address,
            entry: entry.clone(),
            voter: self.voter,
            endpoint: endpoint.clone(),
            before_vote: None,
        };
        self.running.send_replace(Some((Replica::start(options).await?, endpoint)));
        Ok(())
    }

    async fn start(&self, entry: &Entry) {
        self.try_start(entry).await.unwrap();
    }

    async fn stop(&self) {
        self.running.send_replace(None).unwrap().0.shutdown().await;
    }

    fn replica(&self) -> Replica {
        self.running.borrow().clone().unwrap().0
    }

    fn status(&self) -> Status {
        self.replica().status().borrow().clone()
    }

    async fn until(&self, what: &str, condition: impl FnMut(&Status) -> bool) {
        let met = timeout(PATIENCE, async { self.replica().status().wait_for(condition).await.is_ok() }).await;
        assert_eq!(met, Ok(true), "never happened: {what}; {:?}", self.status());
    }

    async fn until_members(&self, voters: usize, learners: usize) {
        let count = |status: &Status, voter| status.members.iter().filter(|peer| peer.voter == voter).count();
        let what = format!("a leader, {voters} voters and {learners} learners");
        self.until(&what, |it| it.leader.is_some() && (count(it, true), count(it, false)) == (voters, learners)).await;
    }

    async fn write(&self, name: &str) {
        self.replica().write(command(name)).await.unwrap();
        assert!(self.replica().state().borrow().members.contains_key(name));
    }

    async fn names(&self) -> Vec<String> {
        self.replica().sync().await.unwrap();
        self.replica().state().borrow().members.keys().cloned().collect()
    }

    async fn failure(&self) -> String {
        timeout(PATIENCE, self.replica().failed()).await.expect("the replica never failed").to_string()
    }
}

async fn answer(socket: TcpStream, running: Option<(Replica, Endpoint)>) -> Option<()> {
    let (replica, endpoint) = running?;
    let (mut stream, _) = endpoint.accept(socket).await.ok()?;
    assert_eq!(frame::read::<Service>(&mut stream).await.ok()?, Service::Raft);
    replica.serve(stream).await;
    Some(())
}

async fn founders(count: usize) -> (Vec<Node>, Entry) {
    let nodes = join_all((0..count).map(|_| Node::new())).await;
    let entry = Entry::Found(nodes.iter().map(Node::address).collect());
    (nodes, entry)
}

/// A running cluster, with its leader first.
async fn cluster(count: usize) -> (Vec<Node>, Entry) {
    let (mut nodes, entry) = founders(count).await;
    let start = Instant::now();
    join_all(nodes.iter().map(|node| node.start(&entry))).await;
    join_all(nodes.iter().map(|node| node.until_members(count, 0))).await;
    nodes[0].write("first").await;
    eprintln!("{count} founders took their first write after {:?}", start.elapsed());
    nodes.sort_by_key(|node| !node.replica().is_leader());
    assert!(nodes[0].replica().is_leader());
    (nodes, entry)
}

#[tokio::test]
async fn the_state_outlives_the_leader_a_purged_log_and_a_full_restart() {
    let (nodes, entry) = cluster(3).await;
    nodes[0].stop().await;
    let start = Instant::now();
    nodes[1].write("during the election").await;
    eprintln!("a write waited {:?} for a new leader", start.elapsed());

    let names: Vec<_> = (0..SNAPSHOT_EVERY + 100).map(|number| number.to_string()).collect();
    for batch in names.chunks(20) {
        join_all(batch.iter().zip(nodes[1..].iter().cycle()).map(|(name, node)| node.write(name))).await;
    }
    for node in &nodes[1..] {
        let wait = node.replica().raft().wait(Some(PATIENCE));
        wait.metrics(|it| it.purged.is_some_and(|last| last.index > 100), "the log is purged").await.unwrap();
    }
    let expected = nodes[1].names().await;
    assert_eq!(expected.len(), names.len() + 2);
    nodes[0].start(&entry).await;
    assert_eq!(nodes[0].names().await, expected);

    nodes[0].until_members(3, 0).await;
    let members = nodes[0].status().members;
    join_all(nodes.iter().map(Node::stop)).await;
    for node in &nodes {
        node.start(&entry).await;
    }
    for node in &nodes {
        assert_eq!(node.names().await, expected);
        node.until("the members are as before", |it| it.members == members).await;
    }
}

#[tokio::test]
async fn without_a_quorum_writes_are_refused_and_leave_nothing() {
    let (nodes, entry) = cluster(3).await;
    join_all(nodes[1..].iter().map(Node::stop)).await;
    let alone = nodes[0].replica();
    assert_eq!(alone.write(command("refused")).await, Err(RequestError::NoQuorum));
    nodes[0].until("it gives up the lead", |it| !it.leading && it.leader.is_none()).await;
    assert!(!alone.is_leader());
    assert_eq!(timeout(Duration::from_secs(3), alone.sync()).await, Ok(Err(RequestError::NoQuorum)));

    nodes[1].start(&entry).await;
    nodes[0].until_members(3, 0).await;
    assert_eq!(nodes[0].names().await, ["first"]);
}

#[tokio::test]
async fn most_founders_are_enough_and_the_last_joins_later() {
    let (nodes, _) = founders(3).await;
    let mut list: Vec<_> = nodes.iter().map(|node| format!("localhost:{}", node.socket.port())).collect();
    nodes[0].start(&Entry::Found(list.clone())).await;
    assert_eq!(nodes[0].replica().sync().await, Err(RequestError::NoQuorum));
    list.reverse();
    nodes[1].start(&Entry::Found(list.clone())).await;
    nodes[0].until_members(2, 0).await;
    nodes[0].write("early").await;

    nodes[2].start(&Entry::Found(list)).await;
    nodes[2].until_members(3, 0).await;
    assert_eq!(nodes[2].names().await, ["early"]);
}

#[tokio::test]
async fn a_wiped_founder_has_no_vote_until_a_majority_takes_it_in_as_new() {
    let (mut nodes, entry) = cluster(3).await;
    let old_id = nodes[0].replica().id();
    nodes[2].stop().await;
    nodes[0].write("known to two").await;
    join_all(nodes[..2].iter().map(Node::stop)).await;
    nodes[0].folder = TempDir::new().unwrap();

    // With its old vote, these two would elect a leader that lacks the write.
    nodes[0].start(&entry).await;
    nodes[2].start(&entry).await;
    assert_eq!(nodes[2].replica().sync().await, Err(RequestError::NoQuorum));

    nodes[1].start(&entry).await;
    nodes[0].until_members(3, 0).await;
    nodes[0].until("its old id is gone", |it| it.members.iter().all(|peer| peer.id != old_id)).await;
    assert_eq!(nodes[0].names().await, ["first", "known to two"]);
}

#[tokio::test]
async fn one_node_grows_by_joining_through_any_member() {
    let (mut nodes, _) = founders(4).await;
    nodes[0].start(&Entry::Found(Vec::new())).await;
    nodes[0].write("alone").await;
    nodes[1].voter = false;
    assert_eq!(nodes[1].try_start(&Entry::Found(Vec::new())).await, Err(FatalError::NoVoter));
    nodes[1].start(&Entry::Join(nodes[0].address())).await;

    let through_learner = Entry::Join(nodes[1].address());
    join_all(nodes[2..].iter().map(|node| node.start(&through_learner))).await;
    join_all(nodes.iter().map(|node| node.until_members(3, 1))).await;
    nodes[1].write("from the learner").await;
    assert_eq!(nodes[3].names().await, ["alone", "from the learner"]);
}

#[tokio::test]
async fn a_member_may_come_back_at_another_address() {
    for count in [1, 3] {
        let (mut nodes, entry) = cluster(count).await;
        let old = nodes.pop().unwrap();
        let id = old.replica().id();
        old.stop().await;
        let moved = Node { folder: old.folder, ..Node::new().await };
        moved.start(&entry).await;
        let expected = Peer { id, address: moved.address(), voter: true };
        moved.until("its new address is known", |it| it.members.contains(&expected)).await;
        assert_eq!(moved.names().await, ["first"]);
    }
}

#[tokio::test]
async fn joining_with_another_secret_or_another_clusters_data_fails() {
    let ((host, _), (other, _)) = tokio::join!(cluster(1), cluster(1));
    let join = Entry::Join(host[0].address());
    let stranger = Node { secret: 'b', ..Node::new().await };
    stranger.start(&join).await;
    assert!(stranger.failure().await.contains("the cluster secrets differ"));

    other[0].stop().await;
    other[0].start(&join).await;
    assert!(other[0].failure().await.contains("another cluster"));
    assert_eq!(host[0].status().members.len(), 1);
}

#[tokio::test]
async fn a_build_that_lacks_the_clusters_log_format_is_refused() {
    let (nodes, _) = cluster(1).await;
    let (replica, newer) = (nodes[0].replica(), LOG_FORMAT + 1);
    let (id, peer) = (replica.id(), nodes[0].address());
    replica
        .write(Command::Register(Member { name: "a".into(), id, host: String::new(), peer, http_port: 0 }))
        .await
        .unwrap();
    let members: Vec<u64> = replica.state().borrow().members.values().map(|member| member.id).collect();
    for id in members {
        replica.write(RosterCommand::Started { id, voter: true, log_format: newer }.into()).await.unwrap();
    }
    assert!(nodes[0].failure().await.contains(&format!("has log format {newer}")));
}

#[tokio::test]
async fn an_idle_leader_keeps_the_lead() {
    let ((one, _), (three, _)) = tokio::join!(cluster(1), cluster(3));
    let leaders = [&one[0], &three[0]];
    let terms = leaders.map(|node| node.status().term);
    let start = Instant::now();
    while start.elapsed() < 2 * LEASE {
        assert!(leaders.iter().all(|node| node.replica().is_leader()));
        sleep(LEASE / 20).await;
    }
    assert_eq!(leaders.map(|node| node.status().term), terms);
}

#[tokio::test]
async fn large_commands_are_replicated_up_to_the_limit() {
    let (nodes, _) = cluster(2).await;
    nodes[1].write(&"x".repeat(1 << 20)).await;
    let replica = nodes[1].replica();
    assert_eq!(replica.write(command(&"x".repeat(MAX_COMMAND_BYTES))).await, Err(RequestError::TooLarge));
    nodes[1].stop().await;
    assert_eq!(replica.sync().await, Err(RequestError::Stopped));
}
