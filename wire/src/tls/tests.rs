//! Handshakes over loopback sockets.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::*;
use crate::frame;
use crate::secret::Secret;

fn authority(letter: &str) -> Authority {
    Authority::new(&Secret::new(&letter.repeat(32)).unwrap()).unwrap()
}

fn node() -> Credentials {
    authority("a").node_credentials().unwrap()
}

fn worker(topology: &str) -> Credentials {
    authority("a").worker_credentials(topology).unwrap()
}

/// Runs `client` with the address of a listener whose one connection goes to `server`.
async fn pair<C, S>(client: impl AsyncFnOnce(String) -> C, server: impl AsyncFnOnce(TcpStream) -> S) -> (C, S) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("localhost:{}", listener.local_addr().unwrap().port());
    tokio::join!(client(address), async { server(listener.accept().await.unwrap().0).await })
}

async fn meet(
    client: &Credentials,
    expect: &Identity,
    server: &Credentials,
) -> (Result<Stream, TlsError>, Result<(Stream, Identity), TlsError>) {
    let (client, server) = (Endpoint::new(client).unwrap(), Endpoint::new(server).unwrap());
    pair(async |address| client.connect(&address, expect).await, async |socket| server.accept(socket).await).await
}

fn https_server() -> TlsAcceptor {
    Arc::new(authority("a").https_config(&["gale.example".into(), "127.0.0.1".into()]).unwrap()).into()
}

async fn https_client_accepts(pem: &str, host: &'static str) -> bool {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let connector = TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
    let dial = async |address| connector.connect(host.try_into().unwrap(), TcpStream::connect(address).await?).await;
    pair(dial, async |socket| https_server().accept(socket).await).await.0.is_ok()
}

#[tokio::test]
async fn a_worker_proves_its_topology_to_a_node_and_they_talk() {
    let topology = "Wörd count/".repeat(40);
    let shipped = frame::decode(&frame::encode(&worker(&topology)).unwrap()).unwrap();
    let (client, server) = meet(&shipped, &Identity::Node, &node()).await;
    let (mut client, (mut server, identity)) = (client.unwrap(), server.unwrap());
    assert_eq!(identity, Identity::Worker { topology });

    let carrier: &dyn std::any::Any = &*client;
    let (socket, session) = carrier.downcast_ref::<tokio_rustls::TlsStream<TcpStream>>().unwrap().get_ref();
    assert!(socket.nodelay().unwrap());
    assert_eq!(session.negotiated_cipher_suite().unwrap().suite(), rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);

    frame::write(&mut client, "hello").await.unwrap();
    drop(client);
    assert_eq!(frame::read::<String>(&mut server).await.unwrap(), "hello");
    assert!(matches!(frame::read::<String>(&mut server).await, Err(FrameError::Closed)));
}

#[tokio::test]
async fn a_worker_passes_only_as_itself() {
    let own = worker("a");
    assert!(meet(&worker("a"), &own.identity, &own).await.0.is_ok());
    for other in [Identity::Node, worker("b").identity, worker("A").identity] {
        let posing = Credentials { identity: other.clone(), ..own.clone() };
        assert!(matches!(meet(&node(), &other, &posing).await.0, Err(TlsError::WrongIdentity(_))));
        assert!(matches!(meet(&posing, &Identity::Node, &node()).await.1, Err(TlsError::WrongIdentity(_))));
    }
}

#[tokio::test]
async fn both_sides_name_a_secret_mismatch() {
    let stranger = authority("b").node_credentials().unwrap();
    let (client, server) = meet(&stranger, &Identity::Node, &node()).await;
    assert!(matches!(client, Err(TlsError::SecretMismatch)));
    assert!(matches!(server, Err(TlsError::SecretMismatch)));

    let trusting = Credentials { authorities: node().authorities, ..stranger };
    assert!(matches!(meet(&trusting, &Identity::Node, &node()).await.1, Err(TlsError::SecretMismatch)));
}

#[tokio::test]
async fn during_a_rotation_a_node_meets_those_before_and_after_it_who_never_meet_each_other() {
    let old = Secret::generate().unwrap();
    let both = old.with_successor().unwrap();
    let stages = [&old, &both, &both.without_previous()];
    let stages = stages.map(|secret| Authority::new(secret).unwrap().node_credentials().unwrap());
    for (client, server) in (0..3usize).flat_map(|client| (0..3).map(move |server| (client, server))) {
        let (dialled, accepted) = meet(&stages[client], &Identity::Node, &stages[server]).await;
        assert_eq!([dialled.is_ok(), accepted.is_ok()], [client.abs_diff(server) < 2; 2], "{client} to {server}");
    }
}

#[tokio::test]
async fn the_pem_verifies_https_certificates_issued_elsewhere() {
    let pem = authority("a").pem();
    assert_eq!(pem, authority("a").pem());
    assert!(https_client_accepts(&pem, "gale.example").await);
    assert!(https_client_accepts(&pem, "127.0.0.1").await);
    assert!(!https_client_accepts(&pem, "other.example").await);
    assert!(!https_client_accepts(&authority("b").pem(), "gale.example").await);
}

#[tokio::test]
async fn an_https_certificate_is_no_peer_identity() {
    let client = Endpoint::new(&node()).unwrap();
    let dial = async |address: String| client.connect(&address, &Identity::Node).await;
    let (result, _) = pair(dial, async |socket| https_server().accept(socket).await).await;
    assert!(matches!(result, Err(TlsError::NotAPeer(_))));

    let mut disguised = authority("a").https_config(&[Identity::Node.certified_name()]).unwrap();
    disguised.alpn_protocols.clear();
    let (result, _) = pair(dial, async |socket| TlsAcceptor::from(Arc::new(disguised)).accept(socket).await).await;
    assert!(matches!(result, Err(TlsError::SecretMismatch)));
}

#[tokio::test]
async fn plain_http_is_told_apart() {
    let request = async |address| TcpStream::connect(address).await?.write_all(b"GET / HTTP/1.1\r\n\r\n").await;
    let (_, result) = pair(request, async |socket| Endpoint::new(&node())?.accept(socket).await).await;
    assert!(matches!(result, Err(TlsError::NotAPeer(_))));
}

#[tokio::test]
async fn a_silent_dialler_times_out() {
    let (_open, result) = pair(TcpStream::connect, async |socket| Endpoint::new(&node())?.accept(socket).await).await;
    assert!(matches!(result, Err(TlsError::TimedOut)));
}
