//! `gale token`, `gale secret` and `gale rotate-secret`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use clap::{Args, Subcommand};
use gale_wire::api::{KeysInUse, NodeKeys, OperationReply, Revocation, SecretList, encode_id};
use gale_wire::worker::LONGEST_SECRET;
use reqwest::Method;
use serde_json::json;

use super::arguments::{Address, Grant, Target};
use super::client::Client;
use super::credentials::{self, Credentials, find_secret};
use super::error::{Error, Result};
use super::output::{Output, table};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct TokenArguments {
    #[command(flatten)]
    grant: Grant,
    /// Allow no more than querying this topology and posting events to it
    #[arg(long, value_name = "NAME")]
    topology: Option<String>,
    #[command(subcommand)]
    command: Option<TokenCommand>,
}

#[derive(Subcommand)]
enum TokenCommand {
    /// Have the cluster refuse a token from now on
    Revoke {
        /// The token
        token: String,
        #[command(flatten)]
        address: Address,
    },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Set or renew a secret, whose value is read from standard input
    Set {
        /// Read the value from this file
        #[arg(long, value_name = "FILE")]
        from_file: Option<PathBuf>,
        #[command(flatten)]
        secret: Named,
    },
    /// List the secrets' names. No command shows their values
    List {
        /// Only this topology's
        topology: Option<String>,
        #[command(flatten)]
        address: Address,
    },
    /// Remove a secret
    Remove(Named),
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    target: Target,
    /// The secret's name, as in ${secret:NAME}
    #[arg(help_heading = None::<&str>)]
    secret: String,
}

#[derive(Subcommand)]
pub enum RotateCommand {
    /// Add a new secret to this machine's secret file, which you then copy to every node
    Begin,
    /// Show which secrets each node holds
    Status(Address),
    /// Once every node has the new secret, drop the old one from the file, which you then copy again
    Finish(Address),
}

fn connect(address: &Address, secret_file: Option<&Path>) -> Result<Client> {
    Client::new(address, Credentials::find(secret_file)?)
}

pub fn token(arguments: TokenArguments, secret_file: Option<&Path>, output: Output) -> Result<()> {
    if let Some(TokenCommand::Revoke { token, address }) = arguments.command {
        let revoked: Revocation =
            connect(&address, secret_file)?.change(Method::POST, "token/revoke", token.as_bytes())?;
        return output.result(&revoked, "Revoked the token");
    }
    let token = credentials::issue(&find_secret(secret_file)?, &arguments.grant, arguments.topology)?;
    output.result(&json!({ "token": token }), &token)
}

pub fn secret(command: SecretCommand, secret_file: Option<&Path>, output: Output) -> Result<()> {
    let change = |Named { target, secret }: &Named, method, body: &[u8], done| {
        let path = format!("topology/{}/secret/{}", encode_id(&target.name), encode_id(secret));
        let reply: OperationReply = connect(&target.address, secret_file)?.change(method, &path, body)?;
        output.result(&reply, &format!("{done} the secret {secret} of {}", reply.topology_id))
    };
    match command {
        SecretCommand::Set { secret, from_file } => change(&secret, Method::PUT, &value(from_file.as_deref())?, "Set"),
        SecretCommand::Remove(secret) => change(&secret, Method::DELETE, &[], "Removed"),
        SecretCommand::List { topology, address } => {
            let mut list: SecretList = connect(&address, secret_file)?.get("secret/summary")?;
            list.secrets.retain(|secret| topology.as_ref().is_none_or(|name| *name == secret.topology));
            let rows = list.secrets.iter().map(|secret| {
                let set_at = UNIX_EPOCH.checked_add(Duration::from_secs(secret.set_at)).unwrap_or(UNIX_EPOCH);
                [secret.topology.clone(), secret.name.clone(), humantime::format_rfc3339_seconds(set_at).to_string()]
            });
            output.result(&list, &table(["TOPOLOGY", "SECRET", "SET"], rows))
        }
    }
}

/// Never an argument, which other users and the shell's history would see.
fn value(file: Option<&Path>) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match file {
        Some(file) => Box::new(File::open(file).map_err(Error::file("read", file))?),
        None if io::stdin().is_terminal() => {
            let how = "read -rs value; echo \"$value\" | gale secret set ...";
            return Err(Error::Usage(format!("give the value with --from-file, or on a pipe: {how}")));
        }
        None => Box::new(io::stdin()),
    };
    let mut value = Vec::new();
    source.take(LONGEST_SECRET as u64 + 1).read_to_end(&mut value).map_err(Error::system("read the value"))?;
    if value.len() > LONGEST_SECRET {
        return Err(Error::Usage(format!("a secret may have at most {} KiB", LONGEST_SECRET >> 10)));
    }
    Ok(value)
}

pub fn rotate(command: RotateCommand, secret_file: Option<&Path>, output: Output) -> Result<()> {
    let in_use = |address| connect(address, secret_file)?.get::<KeysInUse>("cluster/keys");
    let file = || {
        let by_hand = "the secret is in GALE_SECRET; give a file with --secret-file, and put its text in that variable";
        credentials::file_of_secret(secret_file)?.ok_or_else(|| Error::Usage(by_hand.into()))
    };
    let (file, next, then) = match &command {
        RotateCommand::Status(address) => {
            let keys = in_use(address)?;
            let rows = keys.nodes.iter().map(|NodeKeys { name, fingerprints }| {
                let shown = |place: usize, absent: &str| fingerprints.get(place).map_or(absent, String::as_str).into();
                [name.clone(), shown(0, "(no answer)"), shown(1, "")]
            });
            return output.result(&keys, &table(["NODE", "SECRET", "PREVIOUS"], rows));
        }
        RotateCommand::Begin => {
            let (file, next) = (file()?, find_secret(secret_file)?.with_successor());
            let next = next.map_err(|cause| Error::BadSecret { origin: file.display().to_string(), cause })?;
            (file, next, "run `gale rotate-secret finish`")
        }
        RotateCommand::Finish(address) => {
            let (file, present) = (file()?, find_secret(secret_file)?);
            let next = present.without_previous();
            if next == present {
                return Err(Error::Usage(format!(
                    "{} has no previous secret to drop; `gale rotate-secret begin` starts a rotation, and `gale \
                     rotate-secret status` shows what the nodes hold",
                    file.display()
                )));
            }
            if let Some(cause) = obstacle(&in_use(address)?, &next.fingerprint()) {
                return Err(Error::Usage(format!("the old secret is still needed: {cause}")));
            }
            (file, next, "the old secret and its tokens are worthless")
        }
    };
    credentials::replace(&file, &next)?;
    let (shown, fingerprints) = (file.display().to_string(), next.fingerprints());
    let text = format!("{shown} now holds {}. Copy it to every node, and then {then}.", fingerprints.join(" and "));
    output.result(&json!({ "file": shown, "fingerprints": fingerprints }), &text)
}

/// Why the cluster could not do with the secret that has this fingerprint alone.
fn obstacle(keys: &KeysInUse, fingerprint: &String) -> Option<String> {
    let behind = keys.nodes.iter().filter(|node| node.fingerprints.first() != Some(fingerprint));
    let behind: Vec<_> = behind.map(|node| node.name.as_str()).collect();
    if !behind.is_empty() {
        return Some(format!("the new one is not known to be on {}; copy the file there", behind.join(", ")));
    }
    let is_unsealed = keys.sealed_with.as_ref().is_some_and(|known| !known.contains(fingerprint));
    is_unsealed.then(|| {
        "a topology's secret is not yet stored under the new one; try again, and if this lasts, set it anew".to_owned()
    })
}
