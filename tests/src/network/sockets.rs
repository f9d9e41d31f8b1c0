//! What Linux says about this machine's TCP sockets.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

const LISTENING: &str = "0A";

/// The system works out only as much of its table as is read, and all of it takes milliseconds.
const READ_AHEAD: usize = 256;

struct Socket {
    local: SocketAddrV4,
    remote: SocketAddrV4,
    is_listening: bool,
    inode: u64,
}

/// The addresses on which something listens.
pub fn listening() -> BTreeSet<SocketAddrV4> {
    // Listeners come first.
    table().take_while(|socket| socket.is_listening).map(|socket| socket.local).collect()
}

/// The inode of the socket at one end of a connection, unless its process has closed it.
pub fn inode(local: SocketAddrV4, remote: SocketAddrV4) -> Option<u64> {
    let socket = table().find(|socket| (socket.local, socket.remote) == (local, remote))?;
    Some(socket.inode).filter(|inode| *inode != 0)
}

/// Whether a process has the socket with this inode open.
pub fn is_held(inode: u64, pid: u32) -> bool {
    let name = PathBuf::from(format!("socket:[{inode}]"));
    let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == name))
}

fn table() -> impl Iterator<Item = Socket> {
    let file = File::open("/proc/net/tcp").expect("Linux's table of sockets");
    BufReader::with_capacity(READ_AHEAD, file).lines().map_while(Result::ok).filter_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, state, _, _, _, _, _, inode, ..] = columns[..] else { return None };
        let is_listening = state == LISTENING;
        Some(Socket { local: address(local)?, remote: address(remote)?, is_listening, inode: inode.parse().ok()? })
    })
}

/// Reads `0100007F:1F90`.
fn address(text: &str) -> Option<SocketAddrV4> {
    let (ip, port) = text.split_once(':')?;
    let ip = Ipv4Addr::from(u32::from_str_radix(ip, 16).ok()?.to_ne_bytes());
    Some(SocketAddrV4::new(ip, u16::from_str_radix(port, 16).ok()?))
}
