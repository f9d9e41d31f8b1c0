//! turmoil's TCP in place of TLS. Whoever dials says who it is, and is believed.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use gale_wire::frame;
use gale_wire::tls::{Identity, Stream, TlsError};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};

use super::load::timed;
use super::world::{self, name};
use crate::server::{Node, peer};

const PEER_PORT: u16 = 6627;

thread_local! {
    /// Present while a host crashes.
    static ORPHANS: RefCell<Option<Vec<TcpStream>>> = const { RefCell::new(None) };
}

pub fn peer_address(machine: usize) -> String {
    format!("{}:{PEER_PORT}", name(machine))
}

pub async fn dial(own: Identity, address: String) -> Result<Stream, TlsError> {
    let mut stream = Metered::stream(TcpStream::connect(address).await?)?;
    frame::write(&mut stream, &own).await?;
    Ok(stream)
}

/// Hands each connection to the node, as its peer listener does.
pub async fn listen(node: Arc<Node>) {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PEER_PORT)).await.unwrap();
    loop {
        let (node, (socket, _)) = (node.clone(), listener.accept().await.unwrap());
        let host = socket.local_addr().unwrap().ip();
        let serve = async move {
            let mut stream = Metered::stream(socket).ok()?;
            let identity = frame::read(&mut stream).await.ok()?;
            peer::serve_known(&node, stream, identity).await.ok()
        };
        tokio::spawn(timed(host, |meter| &mut meter.answering, serve));
    }
}

/// Returns the sockets that `crash` would have closed, in order.
///
/// tokio drops tasks in the order of ids that all threads share, so closing them there and then would not replay.
pub fn orphans_of(crash: impl FnOnce()) -> Vec<TcpStream> {
    ORPHANS.set(Some(Vec::new()));
    crash();
    let mut orphans = ORPHANS.take().unwrap();
    orphans.sort_by_key(|socket| (socket.local_addr().ok(), socket.peer_addr().ok()));
    orphans
}

/// Counts each write as one message, at both ends.
struct Metered {
    socket: Option<TcpStream>,
    from: IpAddr,
    to: IpAddr,
}

impl Metered {
    fn stream(socket: TcpStream) -> io::Result<Stream> {
        Ok(Box::new(Self { from: socket.local_addr()?.ip(), to: socket.peer_addr()?.ip(), socket: Some(socket) }))
    }

    fn socket(&mut self) -> Pin<&mut TcpStream> {
        Pin::new(self.socket.as_mut().unwrap())
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        ORPHANS.with_borrow_mut(|orphans| orphans.iter_mut().for_each(|orphans| orphans.extend(self.socket.take())));
    }
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_read(task, buffer)
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(self.socket().poll_write(task, bytes))?;
        world::with(|world| {
            world.absorb((self.from, self.to));
            world.meters.entry(self.from).or_default().sent.add(written);
            world.meters.entry(self.to).or_default().received.add(written);
        });
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_shutdown(task)
    }
}
