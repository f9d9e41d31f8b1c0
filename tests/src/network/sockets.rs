//! What Linux says about this machine's TCP sockets.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

const LISTENING: &str = "0A";
const INODE_COLUMN: usize = 9;

/// The system works out only as much of its table as is read, and all of it takes milliseconds.
const LINE_BYTES: usize = 150;
const TABLE_BYTES: usize = 64 << 10;

/// The addresses on which something listens. They come first in the table.
pub fn listening() -> BTreeSet<SocketAddrV4> {
    let listener = |line: String| {
        let mut columns = line.split_whitespace();
        let (local, state) = (columns.nth(1)?, columns.nth(1)?);
        address(local).filter(|_| state == LISTENING)
    };
    table(LINE_BYTES).map_while(listener).collect()
}

/// The inode of the socket at one end of a connection; 0 if its process has closed it.
pub fn inode(local: SocketAddrV4, remote: SocketAddrV4) -> Option<u64> {
    let start = format!("{} {}", text(local), text(remote));
    table(TABLE_BYTES).find(|line| line.contains(&start))?.split_whitespace().nth(INODE_COLUMN)?.parse().ok()
}

/// Whether a process has the socket with this inode open.
pub fn is_held(inode: u64, pid: u32) -> bool {
    let name = PathBuf::from(format!("socket:[{inode}]"));
    let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == name))
}

fn table(read_ahead: usize) -> impl Iterator<Item = String> {
    let file = File::open("/proc/net/tcp").expect("Linux's table of sockets");
    BufReader::with_capacity(read_ahead, file).lines().map_while(Result::ok).skip(1)
}

fn text(address: SocketAddrV4) -> String {
    format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
}

/// Reads `0100007F:1F90`.
fn address(text: &str) -> Option<SocketAddrV4> {
    let (ip, port) = text.split_once(':')?;
    let ip = Ipv4Addr::from(u32::from_str_radix(ip, 16).ok()?.to_ne_bytes());
    Some(SocketAddrV4::new(ip, u16::from_str_radix(port, 16).ok()?))
}
