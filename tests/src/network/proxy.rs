//! Takes the connections to machines' advertised addresses, and passes on the bytes that no cut holds.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::iter::repeat;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Cut, Traffic, sockets};
use crate::sandbox::processes_under;

/// How often it looks for ports that machines have opened or closed. Workers choose their own.
const SURVEY_INTERVAL: Duration = Duration::from_millis(50);

/// The system's table of sockets can miss one while others come and go.
const TRIES_TO_FIND_CALLER: usize = 3;

#[derive(Clone)]
pub(super) struct Host {
    pub name: String,
    pub home: PathBuf,
    pub real: Ipv4Addr,
    pub front: Ipv4Addr,
    pub peer_port: u16,
}

#[derive(Default)]
pub(super) struct Wiring {
    pub hosts: Vec<Host>,
    pub cuts: Vec<Cut>,
    pub is_closed: bool,
    links: Vec<Weak<Connection>>,
}

#[derive(Default)]
pub(super) struct Proxy {
    wiring: Mutex<Wiring>,
    changed: Condvar,
    /// The machines' processes when they were last listed, which is too slow to do for each connection.
    processes: Mutex<Vec<(u32, String)>>,
}

struct Connection {
    inbound: TcpStream,
    callee: Host,
    port: u16,
    /// Finding it is slow, so that waits until a cut makes it matter. `None` if the caller has gone.
    caller: OnceLock<Option<String>>,
}

#[derive(Clone, Copy)]
enum Direction {
    ToCallee,
    ToCaller,
}

impl Proxy {
    pub fn start() -> Arc<Self> {
        let proxy = Arc::new(Self::default());
        let serving = proxy.clone();
        thread::spawn(move || serving.serve());
        proxy
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Wiring) -> T) -> T {
        let result = change(&mut self.wiring());
        self.changed.notify_all();
        result
    }

    pub fn break_links(&self) {
        for link in self.wiring().links.drain(..).filter_map(|link| link.upgrade()) {
            let _ = link.inbound.shutdown(Shutdown::Both);
        }
    }

    fn wiring(&self) -> MutexGuard<'_, Wiring> {
        self.wiring.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(self: Arc<Self>) {
        let mut fronts = BTreeMap::new();
        let mut next_survey = Instant::now();
        let patience = Timespec::try_from(SURVEY_INTERVAL).expect("a short time");
        while !self.wiring().is_closed {
            if Instant::now() >= next_survey {
                self.survey(&mut fronts);
                next_survey = Instant::now() + SURVEY_INTERVAL;
            }
            let mut waiting: Vec<_> = fronts.values().map(|(front, _)| PollFd::new(front, PollFlags::IN)).collect();
            // An interrupted wait only brings the next round forward.
            let _ = poll(&mut waiting, Some(&patience));
            for (real, (front, host)) in &fronts {
                while let Ok((inbound, _)) = front.accept() {
                    let (callee, port, caller) = (host.clone(), real.port(), OnceLock::new());
                    let (proxy, connection) = (self.clone(), Arc::new(Connection { inbound, callee, port, caller }));
                    thread::spawn(move || proxy.carry(&connection));
                }
            }
        }
    }

    /// Keeps one front for each port on which a machine listens.
    fn survey(&self, fronts: &mut BTreeMap<SocketAddrV4, (TcpListener, Host)>) {
        let (listening, hosts) = (sockets::listening(), self.wiring().hosts.clone());
        fronts.retain(|real, _| listening.contains(real));
        for real in listening {
            if let Some(host) = hosts.iter().find(|host| host.real == *real.ip() && !fronts.contains_key(&real))
                && let Ok(front) = TcpListener::bind((host.front, real.port()))
            {
                front.set_nonblocking(true).expect("a listener that does not block");
                fronts.insert(real, (front, host.clone()));
            }
        }
    }

    fn carry(&self, connection: &Arc<Connection>) {
        if connection.is_link() {
            let links = &mut self.wiring().links;
            links.retain(|link| link.strong_count() > 0);
            links.push(Arc::downgrade(connection));
        }
        if !self.wait_for_passage(connection, Direction::ToCallee) {
            return;
        }
        let Ok(outbound) = TcpStream::connect((connection.callee.real, connection.port)) else { return };
        thread::scope(|scope| {
            scope.spawn(|| self.pump(connection, Direction::ToCaller, &outbound, &connection.inbound));
            self.pump(connection, Direction::ToCallee, &connection.inbound, &outbound);
        });
    }

    /// A cut holds the end of the stream too.
    fn pump(&self, connection: &Connection, direction: Direction, mut from: &TcpStream, mut to: &TcpStream) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 32 << 10];
        let closing = loop {
            let read = from.read(&mut buffer);
            match (self.wait_for_passage(connection, direction), read) {
                (true, Ok(0)) => break Shutdown::Write,
                (true, Ok(length)) if to.write_all(&buffer[..length]).is_ok() => {}
                _ => break Shutdown::Both,
            }
        };
        let _ = to.shutdown(closing);
    }

    /// Waits while a cut holds this direction. False if the connection is of no more use.
    fn wait_for_passage(&self, connection: &Connection, direction: Direction) -> bool {
        let callee = &connection.callee.name;
        let hosts = {
            let wiring = self.wiring();
            if wiring.cuts.iter().all(|cut| cut.from != *callee && cut.to != *callee) {
                return true;
            }
            wiring.hosts.clone()
        };
        let Some(caller) = connection.caller.get_or_init(|| self.find_caller(connection, &hosts)) else { return false };
        let flow = match direction {
            Direction::ToCallee => (caller, callee),
            Direction::ToCaller => (callee, caller),
        };
        let holds = |cut: &Cut| match cut.traffic {
            Traffic::Bytes => (&cut.from, &cut.to) == flow,
            Traffic::Calls => (&cut.from, &cut.to) == (caller, callee),
            Traffic::Links => (&cut.from, &cut.to) == flow && connection.is_link(),
        };
        let passage = self.changed.wait_while(self.wiring(), |now| !now.is_closed && now.cuts.iter().any(holds));
        passage.is_ok_and(|wiring| !wiring.is_closed)
    }

    fn find_caller(&self, connection: &Connection, hosts: &[Host]) -> Option<String> {
        let SocketAddr::V4(from) = connection.inbound.peer_addr().ok()? else { return None };
        let to = SocketAddrV4::new(connection.callee.front, connection.port);
        let inode = (0..TRIES_TO_FIND_CALLER).find_map(|_| sockets::inode(from, to)).filter(|inode| *inode != 0)?;
        let owner = |processes: &[(u32, String)]| {
            processes.iter().find(|(pid, _)| sockets::is_held(inode, *pid)).map(|(_, machine)| machine.clone())
        };
        let mut processes = self.processes.lock().unwrap_or_else(PoisonError::into_inner);
        owner(&processes).or_else(|| {
            // The caller may have given up while this waited for its turn.
            sockets::inode(from, to).filter(|now| *now == inode)?;
            let list = |host: &Host| processes_under(&host.home).into_iter().zip(repeat(host.name.clone()));
            *processes = hosts.iter().flat_map(list).collect();
            owner(&processes)
        })
    }
}

impl Connection {
    fn is_link(&self) -> bool {
        self.port != self.callee.peer_port
    }
}
