//! Loopback ports that no other test can be given.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that the system hands out by itself, so none is taken while its node is down.
const CANDIDATES: Range<u16> = 20_000..32_000;

/// A free TCP port, reserved until this is dropped. It displays as `127.0.0.1:PORT`.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it holds across test processes, and leaves nothing behind.
    _claim: UdpSocket,
}

impl Port {
    /// Reserves one.
    pub fn reserve() -> Self {
        let attempt = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        };
        CANDIDATES.map(|_| fastrand::u16(CANDIDATES)).find_map(attempt).expect("a free loopback port")
    }

    /// Its number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}
