//! Makes sure that each path in a topology means one thing wherever its component may run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use gale_components::matching_files;
use gale_raft::state::Site;
use gale_topology::{Component, PathAccess, PathUse, Topology, bundled_path};
use tempfile::TempDir;

use super::SubmitError::{self, Invalid};
use super::probe::{Fingerprint, Step};
use crate::server::peer::{self, PeerError, Reply, Request};
use crate::server::{Node, blocking};

const ROLL_CALL_LIMIT: Duration = Duration::from_secs(1);
const LOOK_LIMIT: Duration = Duration::from_secs(30);

/// Separate copies larger than this are not compared, and count as different.
const MAX_COMPARED_BYTES: u64 = 1 << 30;

/// A node that has answered.
struct Witness {
    name: String,
    address: String,
}

/// The nodes that can use a path, the submitting one first, and whether they are all nodes and see the same.
struct Finding {
    nodes: Vec<String>,
    is_shared: bool,
}

fn paths(component: &Component) -> impl Iterator<Item = (&PathUse, &str)> {
    component.paths.iter().filter_map(|path| Some((path, component.options.get(&path.option)?.as_str()?)))
}

/// Checks that each relative input is among the files sent, and rewrites its option to where it is there.
pub async fn bundle(topology: &mut Topology, sent: TempDir, url: &str) -> Result<(), SubmitError> {
    let mut inputs = Vec::new();
    for component in &mut topology.components {
        let relative = paths(component).filter(|(_, path)| Path::new(path).is_relative());
        for (usage, path) in relative.map(|(usage, path)| (usage.clone(), path.to_owned())).collect::<Vec<_>>() {
            if usage.access != PathAccess::Read {
                return Err(Invalid(format!("{} {}", component.id, cannot_travel(usage.access, &path))));
            }
            component.options.insert(usage.option, bundled_path(&path).into());
            inputs.push((component.id.clone(), path));
        }
    }
    let is_missing = move |(_, path): &(String, String)| matching_files(sent.path(), &bundled_path(path)).is_err();
    match blocking(move || Ok(inputs.into_iter().find(is_missing))).await? {
        None => Ok(()),
        Some((component, path)) => Err(Invalid(format!(
            "{component} reads {path}, which was not sent. Use `gale submit FILE`, or put the file in resources.tar.gz as \
             {} and run: curl -H \"Authorization: Bearer $(gale token)\" -F topology=@FILE -F resources=@resources.tar.gz {url}",
            bundled_path(&path)
        ))),
    }
}

fn cannot_travel(access: PathAccess, path: &str) -> String {
    match access {
        PathAccess::StandardInput => "reads standard input, which only `gale local` has".to_owned(),
        PathAccess::Follow => {
            format!("follows the relative path {path}, whose copy on the nodes would never grow; use an absolute path")
        }
        _ => format!("writes to the relative path {path}, which would vanish with the topology; use an absolute path"),
    }
}

/// Where each component with an absolute path may run.
pub async fn sites(
    node: &Arc<Node>,
    topology: &Topology,
    request: &str,
) -> Result<BTreeMap<String, Site>, SubmitError> {
    let absolute = |component| paths(component).filter(|(_, path)| Path::new(path).is_absolute());
    let mut sites = BTreeMap::new();
    if topology.components.iter().flat_map(absolute).next().is_none() {
        return Ok(sites);
    }
    let witnesses = roll_call(node).await;
    for component in topology.components.iter().filter(|component| absolute(component).next().is_some()) {
        let mut nodes: Vec<&String> = witnesses.iter().map(|witness| &witness.name).collect();
        let mut reason = None;
        for (usage, path) in absolute(component) {
            let (verb, finding) = match usage.access {
                PathAccess::WriteFolder => ("write to", compare_folder(node, &witnesses, path, request).await),
                access => ("read", compare_input(node, &witnesses, path, access == PathAccess::Read).await),
            };
            let refuse = |cause| Invalid(format!("{}: no node can {verb} {path} ({cause})", component.id));
            let finding = finding.map_err(refuse)?;
            nodes.retain(|name| finding.nodes.contains(name));
            if nodes.is_empty() {
                return Err(refuse("those that can lack the component's other paths".to_owned()));
            }
            if !finding.is_shared {
                reason = Some(format!("{path} is not the same on every node"));
            }
        }
        let nodes: BTreeSet<String> =
            nodes.into_iter().take(if reason.is_some() { 1 } else { usize::MAX }).cloned().collect();
        sites.insert(component.id.clone(), Site { nodes, reason });
    }
    Ok(sites)
}

async fn roll_call(node: &Arc<Node>) -> Vec<Witness> {
    let call = async |address: String| match peer::ask(node, &address, Request::Name, ROLL_CALL_LIMIT).await {
        Ok(Reply::Name(name)) => Some(Witness { name, address }),
        _ => None,
    };
    join_all(node.addresses().into_iter().map(call)).await.into_iter().flatten().collect()
}

async fn ask_all(node: &Arc<Node>, witnesses: &[Witness], request: Request) -> Vec<Result<Reply, PeerError>> {
    join_all(witnesses.iter().map(|witness| peer::ask(node, &witness.address, request.clone(), LOOK_LIMIT))).await
}

async fn compare_input(
    node: &Arc<Node>,
    witnesses: &[Witness],
    pattern: &str,
    copies_will_do: bool,
) -> Result<Finding, String> {
    let look = async |deep| -> Vec<Result<Fingerprint, String>> {
        let replies = ask_all(node, witnesses, Request::Inspect { pattern: pattern.to_owned(), deep }).await;
        let fingerprint = |reply| match reply {
            Ok(Reply::Files(fingerprint)) => Ok(fingerprint),
            Ok(other) => Err(format!("it answered {other:?}")),
            Err(error) => Err(PeerError::to_string(&error)),
        };
        replies.into_iter().map(fingerprint).collect()
    };
    let agree =
        |prints: &[Result<Fingerprint, String>]| prints.iter().all(|print| print.is_ok() && *print == prints[0]);

    let prints = look(false).await;
    let Some(first) = prints.iter().flatten().next() else {
        return Err(causes(witnesses.iter().zip(prints.into_iter().filter_map(Result::err))));
    };
    let may_be_copies = copies_will_do
        && first.bytes <= MAX_COMPARED_BYTES
        && prints.iter().all(|print| print.as_ref().is_ok_and(|print| print.listing == first.listing));
    let is_shared = agree(&prints) || may_be_copies && agree(&look(true).await);
    let nodes =
        witnesses.iter().zip(&prints).filter(|(_, print)| print.is_ok()).map(|(witness, _)| witness.name.clone());
    Ok(Finding { nodes: nodes.collect(), is_shared })
}

async fn compare_folder(
    node: &Arc<Node>,
    witnesses: &[Witness],
    folder: &str,
    request: &str,
) -> Result<Finding, String> {
    let step = |step| Request::Probe { folder: folder.into(), request: request.to_owned(), step };
    let mut failures = Vec::new();
    for writer in witnesses {
        if let Err(error) = peer::ask(node, &writer.address, step(Step::Write), LOOK_LIMIT).await {
            failures.push((writer, error.to_string()));
            continue;
        }
        let is_shared = ask_all(node, witnesses, step(Step::Look)).await.iter().all(Result::is_ok);
        if let Err(error) = peer::ask(node, &writer.address, step(Step::Remove), LOOK_LIMIT).await {
            tracing::warn!("node {} cannot remove its probe of {folder}: {error}", writer.name);
        }
        let usable = witnesses.iter().filter(|witness| is_shared || witness.name == writer.name);
        return Ok(Finding { nodes: usable.map(|witness| witness.name.clone()).collect(), is_shared });
    }
    Err(causes(failures))
}

fn causes<'a>(failures: impl IntoIterator<Item = (&'a Witness, String)>) -> String {
    let causes: Vec<String> =
        failures.into_iter().map(|(witness, cause)| format!("{}: {cause}", witness.name)).collect();
    causes.join("; ")
}
