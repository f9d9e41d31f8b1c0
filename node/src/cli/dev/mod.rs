//! `gale dev`: a throwaway cluster of real node processes on this machine.

mod nodes;

use std::path::Path;
use std::time::Duration;

use gale_wire::api::{ClusterSummary, SubmitReply, encode_id};
use gale_wire::secret::Secret;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use self::nodes::{COUNT, Nodes, Ports};
use super::arguments::{Address, Grant, Submitting};
use super::client::Client;
use super::credentials::{Credentials, find_or_make_secret, issue};
use super::error::{Error, Result};
use super::output::{Output, table, tell};
use super::submit::{Submission, accepted};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(50);
const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub fn run(file: Option<&Path>, submitting: &Submitting, secret_file: Option<&Path>, output: Output) -> Result<()> {
    let submission = file.map(|file| Submission::prepare(file, submitting)).transpose()?;
    let secret = find_or_make_secret(secret_file)?;
    let runtime = super::runtime()?;
    let outcome = runtime.block_on(async {
        // Signals are caught before there is anything to clean up.
        let stop = stop_signal().map_err(Error::system("catch signals"))?;
        let mut nodes = Nodes::new(secret.clone())?;
        let outcome = tokio::select! {
            () = stop => Ok(()),
            outcome = serve(&mut nodes, &secret, submission, output) => outcome,
        };
        nodes.stop().await;
        outcome
    });
    // A request may still be under way.
    runtime.shutdown_background();
    outcome
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Runs for as long as any node does, so that the user can kill one and see what happens.
async fn serve(nodes: &mut Nodes, secret: &Secret, submission: Option<Submission>, output: Output) -> Result<()> {
    // Another program can take a port between our look at it and the node's start.
    if start(nodes, secret, Ports::Usual).await.is_err() {
        nodes.stop().await;
        start(nodes, secret, Ports::Free).await?;
    }
    let token = issue(secret, &Grant { read_only: false, ttl: LINK_LIFETIME }, None)?;
    let submit = move |client: &Client| {
        let reply = submission.as_ref().map(|submission| submission.send(client)).transpose()?;
        let page = reply.as_ref().map(|reply| format!("/topology/{}", encode_id(&reply.id)));
        Ok((client.signin_link(&token, page.as_deref()), reply))
    };
    let (link, reply) = with_client(nodes.urls(), secret.clone(), submit).await?;
    announce(nodes, &link, reply.as_ref(), output)?;
    while let Some(farewell) = nodes.next_exit().await {
        tell(&farewell);
    }
    Err(Error::DevCluster("every node has stopped".into()))
}

async fn start(nodes: &mut Nodes, secret: &Secret, ports: Ports) -> Result<()> {
    nodes.start(ports)?;
    let urls = nodes.urls();
    let formed = async {
        let live_nodes = |client: &Client| Ok(client.get::<ClusterSummary>("cluster/summary")?.supervisors);
        while !with_client(urls.clone(), secret.clone(), live_nodes).await.is_ok_and(|live| live as usize == COUNT) {
            sleep(START_POLL).await;
        }
    };
    let late = || format!("the nodes did not form a cluster within {} s", START_TIMEOUT.as_secs());
    tokio::select! {
        biased;
        Some(farewell) = nodes.next_exit() => Err(Error::DevCluster(farewell)),
        formed = timeout(START_TIMEOUT, formed) => formed.map_err(|_| Error::DevCluster(late())),
    }
}

/// The client blocks, so it gets a thread of its own.
async fn with_client<T: Send + 'static>(
    url: String,
    secret: Secret,
    call: impl FnOnce(&Client) -> Result<T> + Send + 'static,
) -> Result<T> {
    let connect_and_call = move || call(&Client::new(&Address { url, ca_file: None }, Credentials::Secret(secret))?);
    tokio::task::spawn_blocking(connect_and_call).await.map_err(|error| Error::DevCluster(error.to_string()))?
}

fn announce(nodes: &Nodes, link: &str, reply: Option<&SubmitReply>, output: Output) -> Result<()> {
    let rows = nodes
        .iter()
        .map(|node| [node.name.clone(), node.url.clone(), node.pid.to_string(), node.log.display().to_string()]);
    let urls = nodes.urls();
    let mut text = table(["NODE", "ADDRESS", "PID", "LOG"], rows);
    text += &format!("\nFor other commands: export GALE_URL={urls}\n\n");
    text.extend(reply.map(|reply| accepted(reply) + "\n\n"));
    text += &format!("Open {link}\n\nCtrl-C stops the cluster and removes its data.");
    output.result(
        &json!({ "link": link, "url": urls, "nodes": nodes.iter().collect::<Vec<_>>(), "topology": reply }),
        &text,
    )
}
