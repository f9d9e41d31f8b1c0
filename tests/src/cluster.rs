//! Real node processes on loopback, each playing a machine, and the faults that can befall them.

use std::ffi::OsString;
use std::fmt::Display;
use std::ops::Deref;

use rustix::process::Signal;

use crate::{Http, Invocation, Network, Port, Process, Sandbox, Status, Worker, items, wait_for};

/// Nodes named `n1`, `n2`, ... in a [`Sandbox`], whose methods it also has.
pub struct Cluster {
    nodes: Vec<Node>,
    token: String,
    network: Option<Network>,
    sandbox: Sandbox,
}

/// One node's addresses, and its process while it has one.
pub struct Node {
    /// Its `--name`.
    pub name: String,
    /// Its `--http` address.
    pub http: Port,
    /// Its `--peer` address.
    pub peer: Port,
    /// Where other nodes reach it.
    advertised: String,
    /// Where it listens for them.
    bound: String,
    flags: String,
    environment: Vec<(String, OsString)>,
    api: Http,
    process: Option<Process>,
    frozen: bool,
}

impl Node {
    /// Its HTTP address as a URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.http)
    }

    /// A client of this node, with a token that may do anything.
    pub fn api(&self) -> &Http {
        &self.api
    }

    /// Its running process.
    #[track_caller]
    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("the node is running")
    }

    /// Whether its process has been started, and neither killed nor frozen.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && !self.frozen
    }
}

impl Cluster {
    /// Starts `size` founders, and waits until they have a leader that hears from them all.
    #[track_caller]
    pub fn start(sandbox: Sandbox, size: usize) -> Self {
        Self::start_with(sandbox, size, "")
    }

    /// [`Self::start`], with more whitespace-separated flags for each node.
    #[track_caller]
    pub fn start_with(sandbox: Sandbox, size: usize, flags: &str) -> Self {
        Self::found(sandbox, None, size, flags)
    }

    /// [`Self::start_with`], with all traffic between machines on a [`Network`] that can be cut.
    #[track_caller]
    pub fn start_on_network(sandbox: Sandbox, size: usize, flags: &str) -> Self {
        Self::found(sandbox, Some(Network::new()), size, flags)
    }

    /// The network of a cluster from [`Self::start_on_network`].
    #[track_caller]
    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("a cluster that was started on a network")
    }

    #[track_caller]
    fn found(sandbox: Sandbox, network: Option<Network>, size: usize, flags: &str) -> Self {
        let mut cluster = Self { nodes: Vec::new(), token: sandbox.gale("token").succeeds(), network, sandbox };
        let names: Vec<_> = (0..size).map(|_| cluster.define_node(flags)).collect();
        let peers = cluster.nodes.iter().map(|node| node.advertised.clone()).collect::<Vec<_>>().join(",");
        for name in &names {
            if size > 1 {
                cluster.node_mut(name).flags += &format!(" --peers {peers}");
            }
            cluster.restart(name);
        }
        cluster.wait_until_settled();
        cluster
    }

    /// Starts one more node with `--join` through a member, waits until it is in, and returns its name.
    #[track_caller]
    pub fn join(&mut self, through: &str, flags: &str) -> String {
        let name = self.define_node(&format!("--join {} {flags}", self.node(through).advertised));
        self.restart(&name);
        self.wait_until_settled();
        name
    }

    /// The nodes' names, up or down.
    pub fn names(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.name.clone()).collect()
    }

    /// The node with this name.
    #[track_caller]
    pub fn node(&self, name: &str) -> &Node {
        &self.nodes[self.index_of(name)]
    }

    /// A client of the first node that is up.
    #[track_caller]
    pub fn api(&self) -> &Http {
        self.nodes_up().next().expect("a node that is up").api()
    }

    /// Has every node's client send this token from now on.
    pub fn use_token(&mut self, token: &str) {
        self.token = token.to_owned();
        self.nodes.iter_mut().for_each(|node| node.api = Http::new(node.url()).with_token(token));
    }

    /// [`Sandbox::gale`], with all of the nodes in `GALE_URL`.
    pub fn gale(&self, arguments: &str) -> Invocation {
        let urls: Vec<_> = self.nodes.iter().map(Node::url).collect();
        self.sandbox.gale(arguments).env("GALE_URL", urls.join(","))
    }

    /// Waits until a node that is up leads, and returns its name.
    #[track_caller]
    pub fn leader(&self) -> String {
        let look = || {
            let summary = self.api().get("/api/v1/nimbus/summary").json();
            let leads = |node: &&Node| {
                items(&summary["nimbuses"])
                    .iter()
                    .any(|row| row["status"] == "Leader" && row["port"] == node.http.number())
            };
            self.nodes_up().find(leads).map(|node| node.name.clone()).ok_or_else(|| summary.to_string())
        };
        wait_for("a node that is up leads", look, Result::is_ok).unwrap_or_default()
    }

    /// The name of a node that is up and does not lead.
    #[track_caller]
    pub fn follower(&self) -> String {
        let leader = self.leader();
        self.nodes_up().find(|node| node.name != leader).expect("a follower that is up").name.clone()
    }

    /// Waits until there is a leader, and every node that is up lists all the others that are.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        for node in self.nodes_up() {
            let look = || {
                assert!(node.process().is_running(), "{} has exited", node.name);
                node.api.get("/api/v1/supervisor/summary")
            };
            wait_for(&format!("{} lists every node that is up", node.name), look, |reply| {
                let summary = reply.json();
                self.nodes_up().all(|other| items(&summary["supervisors"]).iter().any(|row| row["id"] == *other.name))
            });
        }
        self.leader();
    }

    /// Submits a topology file over HTTP, and expects 201.
    #[track_caller]
    pub fn submit(&self, topology: impl Display) {
        self.api().submit(topology).has_status(201);
    }

    /// A topology, by its name or id, as it is now.
    pub fn status(&self, topology: &str) -> Status {
        Status(self.api().get(&format!("/api/v1/topology/{topology}")).json())
    }

    /// Waits until a topology's status is accepted, and returns it. Gives up at once on an unwanted FAILED.
    #[track_caller]
    pub fn wait_until(&self, topology: &str, condition: &str, mut accept: impl FnMut(&Status) -> bool) -> Status {
        let condition = format!("{topology} {condition}");
        let status = wait_for(&condition, || self.status(topology), |now| accept(now) || now.state() == "FAILED");
        assert!(status.state() != "FAILED" || accept(&status), "waited until {condition}, but it FAILED: {status:?}");
        status
    }

    /// Waits until a topology is `FINISHED`, `PENDING` or the like.
    #[track_caller]
    pub fn wait_for_state(&self, topology: &str, state: &str) -> Status {
        self.wait_until(topology, &format!("is {state}"), |status| status.state() == state)
    }

    /// Waits until all of a topology's workers run, and a component has acked more than it has now.
    #[track_caller]
    pub fn wait_for_flow(&self, topology: &str, component: &str) -> Status {
        let mut least = u64::MAX;
        self.wait_until(topology, &format!("has tuples flowing through {component}"), |status| {
            if !status.has_all_workers() {
                return false;
            }
            // A count falls when the topology starts again from the beginning.
            let acked = status.count(component, "acked");
            least = least.min(acked);
            acked > least
        })
    }

    /// Kills a worker's process, with no warning.
    #[track_caller]
    pub fn kill_worker(&self, worker: &Worker) {
        self.signal(worker.pid, Signal::KILL);
    }

    /// Kills a node's process, with no warning. Its workers live on.
    #[track_caller]
    pub fn kill_node(&mut self, name: &str) {
        self.node_mut(name).process = None;
    }

    /// The process of a node that is about to exit. The node counts as down from here on.
    #[track_caller]
    pub fn ending(&mut self, name: &str) -> Process {
        self.node_mut(name).process.take().expect("the node was started")
    }

    /// Changes part of a node's command line, from its next start on.
    #[track_caller]
    pub fn replace_flags(&mut self, name: &str, old: &str, new: &str) {
        let node = self.node_mut(name);
        node.flags = node.flags.replacen(old, new, 1);
    }

    /// Kills a node's process and all that it started, as a power cut would.
    #[track_caller]
    pub fn kill_machine(&mut self, name: &str) {
        self.sandbox.power_off(name);
        self.kill_node(name);
    }

    /// Suspends a node's process and all that it started.
    #[track_caller]
    pub fn freeze_machine(&mut self, name: &str) {
        self.sandbox.signal_machine(name, Signal::STOP);
        self.node_mut(name).frozen = true;
    }

    /// Suspends a node's process. Its workers run on.
    #[track_caller]
    pub fn freeze_node(&mut self, name: &str) {
        self.signal(self.node(name).process().pid(), Signal::STOP);
        self.node_mut(name).frozen = true;
    }

    /// Lets a frozen node or machine run again.
    #[track_caller]
    pub fn thaw_machine(&mut self, name: &str) {
        self.sandbox.signal_machine(name, Signal::CONT);
        self.node_mut(name).frozen = false;
    }

    /// Sets an environment variable for a node and its workers, from its next start on.
    #[track_caller]
    pub fn set_environment(&mut self, name: &str, variable: &str, value: impl Into<OsString>) {
        self.node_mut(name).environment.push((variable.to_owned(), value.into()));
    }

    /// Starts a node's process with its usual command line, killing the old one if need be. It does not wait.
    #[track_caller]
    pub fn restart(&mut self, name: &str) {
        self.kill_node(name);
        let Node { http, bound, flags, environment, .. } = self.node(name);
        let line = format!("node --name {name} --http {http} --peer {bound} {flags} --data-dir");
        let gale = environment.iter().fold(self.gale_on(name), |gale, (name, value)| gale.env(name, value));
        let process = gale.args(line.split_whitespace()).arg(self.home(name).join("data")).spawn();
        let node = self.node_mut(name);
        (node.process, node.frozen) = (Some(process), false);
    }

    fn define_node(&mut self, flags: &str) -> String {
        let name = format!("n{}", self.nodes.len() + 1);
        let (http, peer) = (Port::reserve(), Port::reserve());
        let api = Http::new(format!("http://{http}")).with_token(&self.token);
        let (mut flags, mut bound, mut advertised) = (flags.to_owned(), peer.to_string(), peer.to_string());
        if let Some(network) = &self.network {
            let (real, front) = network.add(&name, self.home(&name), peer.number());
            [bound, advertised] = [real, front].map(|ip| format!("{ip}:{}", peer.number()));
            flags += &format!(" --advertise {advertised}");
        }
        let (environment, process, frozen) = Default::default();
        self.nodes.push(Node {
            name: name.clone(),
            http,
            peer,
            advertised,
            bound,
            flags,
            environment,
            api,
            process,
            frozen,
        });
        name
    }

    fn nodes_up(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_up())
    }

    #[track_caller]
    fn node_mut(&mut self, name: &str) -> &mut Node {
        let index = self.index_of(name);
        &mut self.nodes[index]
    }

    #[track_caller]
    fn index_of(&self, name: &str) -> usize {
        self.nodes.iter().position(|node| node.name == name).unwrap_or_else(|| panic!("no node is named {name}"))
    }
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
