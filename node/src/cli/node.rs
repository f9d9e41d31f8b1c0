//! `gale node`: turns flags and Storm's keys into a node's options, and runs it.

use std::net::ToSocketAddrs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, io, thread};

use gale_node::server::{self, CertificateFiles, NodeError, NodeOptions, NodeRole};
use gale_raft::FatalError;
use gale_topology::Config;
use rustix::process::{Signal, getpid, kill_process};

use super::arguments::{NodeArguments, Role};
use super::credentials::{file_of_secret, find_or_make_secret, find_secret};
use super::error::{Error, Result};
use super::source::read_settings;

pub fn run(arguments: NodeArguments, secret_file: Option<&Path>) -> Result<()> {
    if arguments.stop_with_stdin {
        thread::spawn(|| {
            // However the input ends, whoever started this node is gone.
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            kill_process(getpid(), Signal::TERM)
        });
    }
    let options = options(arguments, secret_file)?;
    gale_dataplane::init_logging();
    gale_topology::config_notes(&options.config).iter().for_each(|note| tracing::info!("{note}"));
    let runtime = super::runtime()?;
    let outcome = runtime.block_on(server::run(options));
    runtime.shutdown_background();
    if let Err(NodeError::Raft(FatalError::Recalled { through })) = &outcome {
        tracing::warn!("the cluster of the node at {through} has a member at this address; rejoining it");
        return Err(Error::system("start again")(start_again(through)));
    }
    Ok(outcome?)
}

/// Replaces this process, so that no connection to the node that it was stays open. It returns only if it fails.
fn start_again(through: &str) -> io::Error {
    match env::current_exe() {
        Ok(program) => Command::new(program).args(env::args_os().skip(1)).args(["--join", through]).exec(),
        Err(error) => error,
    }
}

fn options(arguments: NodeArguments, secret_file: Option<&Path>) -> Result<NodeOptions> {
    let (mut config, overrides) = read_settings(&arguments.settings)?;
    config.extend(overrides);
    let folder = take(&mut config, "storm.local.dir").unwrap_or_else(|| "gale-data".into());
    let http_host = take(&mut config, "ui.host").unwrap_or_else(|| "127.0.0.1".into());
    let http_port = take(&mut config, "ui.port").unwrap_or_else(|| "8080".into());
    let advertise = arguments.advertise.or(take(&mut config, "storm.local.hostname"));
    let others = arguments.peers.iter().chain(&arguments.join).chain(&advertise);
    let alone_on_this_machine = is_loopback(&arguments.peer) && others.map(String::as_str).all(is_loopback);
    let certificate_and_key = arguments.http_cert.zip(arguments.http_key);
    Ok(NodeOptions {
        secret: if alone_on_this_machine { find_or_make_secret(secret_file) } else { find_secret(secret_file) }?,
        secret_file: file_of_secret(secret_file)?,
        data_dir: arguments.data_dir.unwrap_or_else(|| folder.into()),
        http: arguments.http.unwrap_or_else(|| format!("{http_host}:{http_port}")),
        peer: arguments.peer,
        peers: arguments.peers,
        join: arguments.join,
        role: match arguments.role {
            Role::Voter => NodeRole::Voter,
            Role::Supervisor => NodeRole::Supervisor,
        },
        name: arguments.name,
        advertise,
        keep_workers: arguments.keep_workers,
        max_log_format: arguments.max_log_format,
        insecure_http: arguments.insecure_http,
        http_certificate: certificate_and_key.map(|(certificate, key)| CertificateFiles { certificate, key }),
        config,
    })
}

/// Removes a key that stands in for a flag, so that it is not reported as having no effect.
fn take(config: &mut Config, key: &str) -> Option<String> {
    let value = config.remove(key).filter(|value| !value.is_null())?;
    Some(value.as_str().map_or_else(|| value.to_string(), String::from))
}

/// Whether a host, with or without a port, is known to mean this machine alone.
fn is_loopback(address: &str) -> bool {
    let resolved = address.to_socket_addrs().or_else(|_| (address, 0).to_socket_addrs());
    resolved.is_ok_and(|mut sockets| sockets.all(|socket| socket.ip().is_loopback()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_interface_is_not_loopback() {
        assert!(["127.0.0.2:1", "[::1]:1", "localhost:1", "127.0.0.1"].into_iter().all(is_loopback));
        assert!(!["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "192.0.2.1"].into_iter().any(is_loopback));
    }
}
