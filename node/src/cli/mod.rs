//! The command line: parses it, runs the command, and turns the outcome into an exit code.

mod arguments;
mod backup;
mod bundle;
mod change;
mod client;
mod cluster;
mod components;
mod credentials;
mod dev;
mod error;
mod local;
mod manage;
mod node;
mod output;
mod plan;
mod progress;
mod query;
mod savepoint;
mod security;
mod source;
mod submit;
mod watch;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use gale_wire::tls::Authority;
use serde_json::json;

use self::arguments::{Address, Arguments, Command, Grant};
use self::client::Client;
use self::credentials::{Credentials, find_secret, issue};
use self::error::{Error, Result};
use self::output::{Output, tell};
use self::submit::Submission;

/// The exit code for a command line that cannot be parsed, as clap has it.
const USAGE: u8 = 2;

pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let Some(advice) = arguments::storm_equivalent(&error) else { error.exit() };
            tell(&format!("error: {advice}"));
            return ExitCode::from(USAGE);
        }
    };
    run(arguments).unwrap_or_else(|error| {
        tell(&format!("error: {error}"));
        ExitCode::FAILURE
    })
}

fn run(arguments: Arguments) -> Result<ExitCode> {
    let output = Output { json: arguments.json };
    let secret_file = arguments.secret_file.as_deref();
    let connect = |address: &Address| Client::new(address, Credentials::find(secret_file)?);
    match arguments.command {
        Command::Worker => return Ok(gale_dataplane::run_worker(Arc::new(gale_connectors::BUILT_INS))),
        Command::Local { file, state_dir, reading } => local::run(&file, state_dir, &reading, output),
        Command::Dev { file, submitting } => dev::run(file.as_deref(), &submitting, secret_file, output),
        Command::Node(arguments) => node::run(arguments, secret_file),
        Command::Cluster(command) => cluster::run(command, connect, output),
        Command::Validate { file, reading, arguments } => submit::validate(&file, &reading, &arguments, output),
        Command::Submit { file, wait, resume, fresh, submitting, address } => {
            let submission = Submission::prepare(&file, &submitting)?.with_kept_state(resume, fresh);
            submit::submit(&connect(&address)?, &submission, wait, output)
        }
        Command::Plan { file, reading, arguments, address } => {
            plan::of_file(&connect(&address)?, &file, &reading, &arguments, output)
        }
        Command::List(address) => manage::list(&connect(&address)?, output),
        Command::Status(target) => manage::status(&connect(&target.address)?, &target.name, output),
        Command::Query(arguments) => query::run(&connect(&arguments.target.address)?, &arguments, output),
        Command::Activate(target) => manage::switch(&connect(&target.address)?, &target.name, "activate", output),
        Command::Deactivate(target) => manage::switch(&connect(&target.address)?, &target.name, "deactivate", output),
        Command::Kill { wait, target } => manage::kill(&connect(&target.address)?, &target.name, wait, output),
        Command::Change(command) => change::run(command, connect, output),
        Command::Savepoint { target, file } => savepoint::run(&connect(&target.address)?, &target.name, file, output),
        Command::Components(arguments) => components::run(&arguments, output),
        Command::Token(arguments) => security::token(arguments, secret_file, output),
        Command::Secret(command) => security::secret(command, secret_file, output),
        Command::RotateSecret(command) => security::rotate(command, secret_file, output),
        Command::Ui { grant, address } => {
            let link = signin_link(&address, Credentials::find(secret_file)?, &grant)?;
            output.result(&json!({ "link": link }), &link)
        }
        Command::Ca => {
            let certificate = Authority::new(&find_secret(secret_file)?)?.pem();
            output.result(&json!({ "certificate": certificate }), &certificate)
        }
        Command::Version => {
            let version = env!("CARGO_PKG_VERSION");
            output.result(&json!({ "version": version }), &format!("gale {version}"))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Runtime::new().map_err(Error::system("start threads"))
}

/// A link to a node that has just answered.
fn signin_link(address: &Address, credentials: Credentials, grant: &Grant) -> Result<String> {
    let token = match &credentials {
        Credentials::Secret(secret) => issue(secret, grant, None)?,
        Credentials::Token(..) if grant.read_only => {
            return Err(Error::Usage("--read-only needs the secret; this link would carry GALE_TOKEN as it is".into()));
        }
        Credentials::Token(token, _) => token.clone(),
    };
    let client = Client::new(address, credentials)?;
    client.topologies()?;
    Ok(client.signin_link(&token, None))
}
