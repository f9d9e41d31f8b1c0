//! A network between the machines of a cluster that can be cut and healed. It needs Linux, but not root.
//!
//! Each machine listens on a loopback IP address of its own, and advertises another, where a proxy takes its
//! connections. Clients reach the HTTP ports directly, whatever is cut.

mod proxy;
mod sockets;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use self::proxy::{Host, Proxy};
use crate::Port;

/// Advertised addresses are this far above the real ones.
const MOST_MACHINES: u8 = 100;

/// The network of a cluster from [`Cluster::start_on_network`](crate::Cluster::start_on_network).
///
/// A cut is silent, as a pulled cable is: bytes wait, and those that nobody has given up on arrive after healing.
pub struct Network {
    proxy: Arc<Proxy>,
    /// Its number makes this network's IP addresses differ from every other test's.
    subnet: Port,
}

/// What does not get from one machine to another.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Cut {
    from: String,
    to: String,
    traffic: Traffic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Traffic {
    /// All bytes in this direction.
    Bytes,
    /// Connections that were opened in this direction.
    Calls,
    /// Bytes in this direction on a connection to a worker.
    Links,
}

impl Network {
    pub(crate) fn new() -> Self {
        Self { proxy: Proxy::start(), subnet: Port::reserve() }
    }

    /// Adds a machine, and returns the address that it should listen on and the one that it should advertise.
    pub(crate) fn add(&self, name: &str, home: PathBuf, peer_port: u16) -> (Ipv4Addr, Ipv4Addr) {
        let [high, low] = self.subnet.number().to_be_bytes();
        self.proxy.change(|wiring| {
            let number = u8::try_from(wiring.hosts.len() + 1).ok().filter(|number| *number <= MOST_MACHINES);
            let number = number.expect("room for another machine");
            let [real, front] = [number, number + MOST_MACHINES].map(|last| Ipv4Addr::new(127, high, low, last));
            wiring.hosts.push(Host { name: name.to_owned(), home, real, front, peer_port });
            (real, front)
        })
    }

    /// Lets nothing pass between two machines.
    pub fn cut(&self, one: &str, other: &str) {
        self.cut_one_way(one, other);
        self.cut_one_way(other, one);
    }

    /// Lets nothing pass between a machine and any other.
    pub fn isolate(&self, machine: &str) {
        let names: Vec<_> = self.proxy.change(|wiring| wiring.hosts.iter().map(|host| host.name.clone()).collect());
        names.iter().filter(|other| *other != machine).for_each(|other| self.cut(machine, other));
    }

    /// Holds all that one machine sends to another, answers included. The other direction still works.
    pub fn cut_one_way(&self, from: &str, to: &str) {
        self.add_cut(from, to, Traffic::Bytes);
    }

    /// Silences the connections that one machine opens to another, as a firewall would. It can still be called.
    pub fn cut_calls(&self, from: &str, to: &str) {
        self.add_cut(from, to, Traffic::Calls);
    }

    /// Cuts the links between the workers of two machines, now and to come. The nodes still reach each other.
    pub fn cut_links(&self, one: &str, other: &str) {
        self.add_cut(one, other, Traffic::Links);
        self.add_cut(other, one, Traffic::Links);
    }

    /// Closes every connection to a worker, losing what was on its way. New ones can be made at once.
    pub fn break_links(&self) {
        self.proxy.break_links();
    }

    /// Undoes every cut.
    pub fn heal(&self) {
        self.proxy.change(|wiring| wiring.cuts.clear());
    }

    fn add_cut(&self, from: &str, to: &str, traffic: Traffic) {
        let are_known = self.proxy.change(|wiring| {
            wiring.cuts.push(Cut { from: from.to_owned(), to: to.to_owned(), traffic });
            [from, to].iter().all(|name| wiring.hosts.iter().any(|host| host.name == *name))
        });
        assert!(are_known, "{from} or {to} is not on this network");
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.proxy.change(|wiring| wiring.is_closed = true);
    }
}
