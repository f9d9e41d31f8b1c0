//! What this machine offers to workers, and the address at which others reach it.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use gale_topology::scheduling::{DISK, DISK_SLOTS, NETWORK};
use gale_topology::{NodeSettings, Offer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::cgroup::Own;
use super::supervisor::limits::Cgroups;
use super::{NodeError, folders};

const FEWEST_DEFAULT_SLOTS: u32 = 4;
const FIRST_DEFAULT_PORT: u16 = 6700;
const MOST_OPEN_FILES: u64 = 65_536;
const MEBIBYTE: f64 = (1 << 20) as f64;

/// Virtual interfaces do not say how fast they are.
const ASSUMED_MEGABITS: f64 = 1000.0;

/// What a node can give to workers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub slots: u32,
    /// 100 is a core.
    pub cpu: f64,
    /// In MiB.
    pub memory: f64,
    pub offer: Arc<Offer>,
}

/// What workers get from this machine.
pub struct Machine {
    pub capacity: Capacity,
    pub cgroups: Cgroups,
    pub listen_ip: IpAddr,
    pub ports: Vec<RangeInclusive<u16>>,
    /// The `gale` binary. It is looked up once, because the system's answer changes when the file is replaced.
    pub program: PathBuf,
}

impl Machine {
    /// Measures whatever the settings leave open.
    pub fn detect(settings: &NodeSettings, listen_ip: IpAddr, data_dir: &Path) -> Result<Self, NodeError> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let slots = settings.ports.as_ref().map_or(cores.max(FEWEST_DEFAULT_SLOTS), |ports| ports.len() as u32);
        let ports = match &settings.ports {
            _ if listen_ip.is_loopback() => vec![0..=0],
            Some(ports) => ports.iter().map(|&port| port..=port).collect(),
            // The spare ports serve while stopping workers still hold theirs, and nodes that share a host.
            None => vec![FIRST_DEFAULT_PORT..=FIRST_DEFAULT_PORT + (slots * 2).clamp(100, 10_000) as u16 - 1],
        };
        let mut offer = settings.offer.clone();
        offer.ports = ports.iter().filter(|_| !listen_ip.is_loopback()).cloned().collect();
        for (resource, amount) in [(DISK, free_disk_mib(data_dir)), (DISK_SLOTS, 1.0), (NETWORK, network_megabits())] {
            offer.resources.entry(resource.to_owned()).or_insert(amount);
        }
        let capacity = Capacity {
            slots,
            cpu: settings.cpu.unwrap_or_else(|| cpu_percent(cores)),
            memory: settings.memory.map_or_else(memory_mib, Ok)?,
            offer: Arc::new(offer),
        };
        let cgroups = if settings.without_cgroups { Cgroups::default() } else { Cgroups::open() };
        Ok(Self { capacity, cgroups, listen_ip, ports, program: std::env::current_exe().map_err(NodeError::Process)? })
    }
}

/// Raises this process's limit on open files, often only 1024, as far as is useful and allowed, and returns it.
pub fn open_files() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let had = limit.current.unwrap_or(MOST_OPEN_FILES);
    let wanted = limit.maximum.map_or(MOST_OPEN_FILES, |maximum| maximum.min(MOST_OPEN_FILES));
    if wanted > had && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok() {
        return wanted;
    }
    had.min(MOST_OPEN_FILES)
}

fn memory_mib() -> Result<f64, NodeError> {
    let mut system = sysinfo::System::new().map_err(|error| NodeError::Process(io::Error::other(error)))?;
    system.refresh_memory();
    let limit = Own::find("memory").and_then(|own| own.memory_limit()).unwrap_or(f64::MAX);
    Ok((limit.min(system.total_memory() as f64) / MEBIBYTE).floor())
}

/// `cores` already heeds a quota, but is rounded down to a whole number that is at least 1.
fn cpu_percent(cores: u32) -> f64 {
    let quota = Own::find("cpu").and_then(|own| own.cpu_limit()).filter(|quota| *quota < f64::from(cores + 1));
    (quota.unwrap_or(cores.into()) * 100.0).round()
}

/// The folder itself may not exist yet.
fn free_disk_mib(data_dir: &Path) -> f64 {
    let folder = std::path::absolute(data_dir).unwrap_or_default();
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
    disk.map_or(0.0, |disk| (disk.f_bavail as f64 * disk.f_frsize as f64 / MEBIBYTE).floor())
}

/// The speed of the fastest interface.
fn network_megabits() -> f64 {
    let speed = |interface: PathBuf| fs::read_to_string(interface.join("speed")).ok()?.trim().parse().ok();
    let speeds = folders::entries(Path::new("/sys/class/net")).filter_map(speed);
    speeds.filter(|speed| *speed > 0.0).reduce(f64::max).unwrap_or(ASSUMED_MEGABITS)
}

/// The host and port at which others reach a listener that was asked to bind `peer`.
pub fn advertised(advertise: Option<&str>, peer: &str, bound: SocketAddr) -> Result<(String, u16), NodeError> {
    let address = advertise.unwrap_or(peer);
    let (host, port) = match address.rsplit_once(':') {
        _ if address.parse::<Ipv6Addr>().is_ok() => (format!("[{address}]"), Some(0)),
        Some((host, port)) if !address.ends_with(']') => (host.to_owned(), port.parse().ok()),
        _ => (address.to_owned(), Some(0)),
    };
    let is_nowhere = host.is_empty() || unbracketed(&host).parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified());
    match port {
        Some(0) if !is_nowhere => Ok((host, bound.port())),
        Some(port) if !is_nowhere => Ok((host, port)),
        _ => Err(NodeError::NoAddress(address.to_owned())),
    }
}

/// A host without the brackets that an IPv6 address has before a port.
pub fn unbracketed(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advertised_address_falls_back_on_the_bound_port() {
        let address = |advertise, peer| {
            advertised(advertise, peer, ([0, 0, 0, 0], 7001).into()).ok().map(|(host, port)| format!("{host}:{port}"))
        };
        assert_eq!(address(None, "alpha:7001").unwrap(), "alpha:7001");
        assert_eq!(address(None, "127.0.0.1:0").unwrap(), "127.0.0.1:7001");
        assert_eq!(address(Some("alpha"), "0.0.0.0:7001").unwrap(), "alpha:7001");
        assert_eq!(address(Some("alpha:9"), "0.0.0.0:7001").unwrap(), "alpha:9");
        assert_eq!(address(Some("fd00::1"), "[::]:7001").unwrap(), "[fd00::1]:7001");
        assert_eq!(address(Some("[fd00::1]"), "[::]:7001").unwrap(), "[fd00::1]:7001");
        for nowhere in ["0.0.0.0:7001", "[::]:7001", "alpha:http"] {
            assert_eq!(address(None, nowhere), None);
        }
    }
}
