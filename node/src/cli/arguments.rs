//! What the user may type.

use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use serde_json::Value;

/// The options of [`Submitting`], which mean nothing to `gale dev` without a file.
const ABOUT_A_FILE: [&str; 7] = ["overrides", "config", "filter", "env_filter", "inactive", "from", "arguments"];

/// A distributed stream processor with Storm's model, in one binary.
#[derive(Parser)]
#[command(name = "gale", version, after_help = "Start with: gale dev examples/wordcount.yaml")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON value
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,
    /// The file that holds the cluster secret [default: $GALE_SECRET, else ~/.config/gale/secret]
    #[arg(long, global = true, value_name = "FILE", help_heading = "General")]
    pub secret_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a topology file in this process, with no cluster
    Local {
        /// A topology file
        file: PathBuf,
        /// Keep checkpoints in this folder, and resume from the last one there
        #[arg(long, value_name = "DIR")]
        state_dir: Option<PathBuf>,
        #[command(flatten)]
        reading: Reading,
    },
    /// Start a throwaway cluster of three nodes on this machine
    #[command(group(ArgGroup::new("about_file").args(ABOUT_A_FILE).multiple(true).requires("file")))]
    Dev {
        /// A topology file or a Rust topology binary to submit
        file: Option<PathBuf>,
        #[command(flatten)]
        submitting: Submitting,
    },
    /// Run one node of a cluster
    Node(NodeArguments),
    /// Look at the cluster's nodes, drain or remove one, or back it all up
    #[command(subcommand)]
    Cluster(super::cluster::ClusterCommand),
    /// Send a topology to the cluster, with the files that it names
    Submit {
        /// A topology file or a Rust topology binary
        file: PathBuf,
        /// Return when it is FINISHED (exit 0) or FAILED
        #[arg(long)]
        wait: bool,
        /// Carry on from the state that was kept when this name was killed
        #[arg(long, conflicts_with_all = ["fresh", "from"])]
        resume: bool,
        /// Drop the state that was kept when this name was killed
        #[arg(long, conflicts_with = "from")]
        fresh: bool,
        #[command(flatten)]
        submitting: Submitting,
        #[command(flatten)]
        address: Address,
    },
    /// Check a topology without running it
    Validate {
        /// A topology file or a Rust topology binary
        file: PathBuf,
        #[command(flatten)]
        reading: Reading,
        /// Arguments for a Rust topology binary
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Show where a topology would be placed, or why it cannot be, without submitting it
    Plan {
        /// A topology file or a Rust topology binary
        file: PathBuf,
        #[command(flatten)]
        reading: Reading,
        /// Arguments for a Rust topology binary
        #[arg(last = true)]
        arguments: Vec<String>,
        #[command(flatten)]
        address: Address,
    },
    /// List the cluster's topologies
    List(Address),
    /// Show a topology's state, figures, workers and errors
    Status(Target),
    /// Read a key, or the highest values, of a running bolt's state
    Query(super::query::QueryArguments),
    /// Let a topology's spouts emit, or resume a FAILED one from its last checkpoint
    Activate(Target),
    /// Pause a topology's spouts
    Deactivate(Target),
    #[command(flatten)]
    Change(super::change::ChangeCommand),
    /// Drain a topology and remove it
    Kill {
        /// The longest time to let it drain [default: its message time-out]
        #[arg(short, long, alias = "wait-time", value_name = "SECS")]
        wait: Option<u64>,
        #[command(flatten)]
        target: Target,
    },
    /// Write a topology's state to a file that `submit --from` starts from
    Savepoint {
        #[command(flatten)]
        target: Target,
        /// Where to write it [default: NAME-TIME.savepoint]
        file: Option<PathBuf>,
    },
    /// List the built-in spouts and bolts, with their options
    Components(super::components::ComponentsArguments),
    /// Print an API token, or revoke one
    Token(super::security::TokenArguments),
    /// Keep passwords and keys for a topology, which refers to them as ${secret:NAME}
    #[command(subcommand)]
    Secret(super::security::SecretCommand),
    /// Replace the cluster secret while topologies run
    #[command(subcommand)]
    RotateSecret(super::security::RotateCommand),
    /// Print a link that opens the web UI signed in
    Ui {
        #[command(flatten)]
        grant: Grant,
        #[command(flatten)]
        address: Address,
    },
    /// Print the certificate that HTTPS clients of the cluster should trust
    Ca,
    /// Print the version
    Version,
    /// Run as a worker. Nodes start these
    #[command(hide = true)]
    Worker,
}

#[derive(Args)]
pub struct NodeArguments {
    /// The folder for its state [default: storm.local.dir, else gale-data]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Where it serves the API and the UI [default: ui.host and ui.port, else 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = host_and_port)]
    pub http: Option<String>,
    /// Where it listens for other nodes
    #[arg(long, value_name = "ADDR", value_parser = host_and_port, default_value = "127.0.0.1:6627")]
    pub peer: String,
    /// The founders' --peer addresses, the same on each [default: a cluster of one]
    #[arg(long, value_name = "A,B,C", value_parser = host_and_port, value_delimiter = ',')]
    pub peers: Vec<String>,
    /// Join a cluster through any member's --peer address
    #[arg(long, value_name = "ADDR", value_parser = host_and_port, conflicts_with = "peers")]
    pub join: Option<String>,
    /// Whether it votes
    #[arg(long, value_enum, default_value = "voter")]
    pub role: Role,
    /// Its name in the cluster
    #[arg(long)]
    pub name: Option<String>,
    /// The host, or host and peer port, at which others reach it [default: storm.local.hostname, else --peer]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub advertise: Option<String>,
    /// Leave its workers running when it is stopped, for its next start to adopt
    #[arg(long)]
    pub keep_workers: bool,
    /// Keep the cluster from moving past this log format, so that an upgrade can be undone
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_log_format: Option<u16>,
    /// Serve plain HTTP off loopback, where others on the network can read tokens
    #[arg(long, conflicts_with = "http_cert")]
    pub insecure_http: bool,
    /// Serve HTTPS with this PEM certificate chain instead of the cluster's own
    #[arg(long, value_name = "FILE", requires = "http_key")]
    pub http_cert: Option<PathBuf>,
    /// The PEM private key of --http-cert
    #[arg(long, value_name = "FILE", requires = "http_cert")]
    pub http_key: Option<PathBuf>,
    /// Stop when standard input closes, so that `gale dev` leaves no node behind however it ends
    #[arg(long, hide = true)]
    pub stop_with_stdin: bool,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Runs workers, keeps the cluster's state, and may lead
    Voter,
    /// Runs workers and never votes
    Supervisor,
}

/// Storm's keys.
#[derive(Args, Default)]
pub struct Settings {
    /// Set one of Storm's keys, over any file
    #[arg(short = 'c', value_name = "KEY=VALUE", value_parser = gale_topology::parse_setting)]
    pub overrides: Vec<(String, Value)>,
    /// Read Storm's keys from a storm.yaml; a topology's own config wins over it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// How to read a topology.
#[derive(Args, Default)]
pub struct Reading {
    #[command(flatten)]
    pub settings: Settings,
    /// Replace ${key} in the topology file from this properties file
    #[arg(long, value_name = "FILE")]
    pub filter: Option<PathBuf>,
    /// Replace ${ENV-NAME} in the topology file from the environment
    #[arg(long)]
    pub env_filter: bool,
}

/// How to read a topology, and how to start it.
#[derive(Args)]
pub struct Submitting {
    #[command(flatten)]
    pub reading: Reading,
    /// Start it with its spouts paused, until `gale activate`
    #[arg(long)]
    pub inactive: bool,
    /// Start it from a file that `gale savepoint` wrote
    #[arg(long, value_name = "SAVEPOINT")]
    pub from: Option<PathBuf>,
    /// Arguments for a Rust topology binary
    #[arg(last = true)]
    pub arguments: Vec<String>,
}

/// Where the cluster is.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Address {
    /// One or more nodes' HTTP addresses, comma-separated
    #[arg(long, env = "GALE_URL", default_value = "http://127.0.0.1:8080")]
    pub url: String,
    /// PEM certificates to trust for HTTPS, besides the authority of the cluster secret
    #[arg(long, env = "GALE_CA", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

/// A topology in a cluster.
#[derive(Args)]
pub struct Target {
    /// The topology's name or id
    pub name: String,
    #[command(flatten)]
    pub address: Address,
}

/// What a new token allows.
#[derive(Args)]
pub struct Grant {
    /// Allow looking, and no changes
    #[arg(long)]
    pub read_only: bool,
    /// How long it works, such as 15m or 30d
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = humantime::parse_duration)]
    pub ttl: Duration,
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err("write a host and a port, such as 127.0.0.1:6627 or [::1]:6627"),
    }
}

/// If the user typed one of Storm's or JStorm's commands that Gale lacks, says what to do instead.
pub fn storm_equivalent(error: &clap::Error) -> Option<String> {
    let typed = error.get(ContextKind::InvalidSubcommand).filter(|_| error.kind() == ErrorKind::InvalidSubcommand)?;
    let advice = match typed.to_string().as_str() {
        "jar" | "shell" => "`gale submit FILE` takes a topology file, a Flux file or a Rust topology binary",
        "nimbus" => "`gale node` is Nimbus, a supervisor and the UI in one process",
        "supervisor" => "`gale node --role supervisor --join ADDR` runs workers and never votes",
        "logviewer" => "`gale status NAME` shows errors, and workers' logs are in each node's --data-dir",
        "get-errors" | "monitor" => "`gale status NAME` shows errors and rates, and `gale ui` shows them live",
        "update_topology" | "gray_upgrade" | "complete_upgrade" => {
            "`gale update NAME FILE` runs new code, and `gale update NAME --conf CONF.yaml` changes settings"
        }
        "drpc" | "drpc-client" => "every node serves GET /drpc/FUNCTION/ARGS and POST /drpc/FUNCTION over HTTP",
        "dev-zookeeper" => "Gale needs no ZooKeeper, and `gale dev` starts a whole cluster",
        "blobstore" => "`gale submit FILE` sends the files that it names, and a resources/ folder beside it",
        _ => return None,
    };
    Some(format!("`{typed}` is Storm's command. Here, {advice}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn parse(line: &str) -> Result<Arguments, clap::Error> {
        Arguments::try_parse_from(line.split(' '))
    }

    #[test]
    fn the_definitions_are_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn a_binary_keeps_the_arguments_after_two_dashes() {
        let parsed = parse("gale submit job -c topology.workers=2 --json -- --wait -c x").unwrap();
        let Command::Submit { wait, submitting, .. } = parsed.command else { panic!("not a submit") };
        assert!(parsed.json && !wait);
        assert_eq!(submitting.arguments, ["--wait", "-c", "x"]);
        assert_eq!(submitting.reading.settings.overrides, [("topology.workers".to_owned(), 2.into())]);
    }

    #[test]
    fn storms_commands_name_their_equivalent_and_misspellings_do_not() {
        let advice = |line| storm_equivalent(&parse(line).err().unwrap());
        assert!(advice("gale jar job.jar org.example.Main").unwrap().contains("gale submit"));
        assert!(advice("gale nimbus").unwrap().contains("gale node"));
        assert_eq!(advice("gale sumbit"), None);
    }

    #[test]
    fn dev_takes_a_topologys_options_only_with_a_topology() {
        let accepted = ["gale dev", "gale dev job.yaml -c a=1", "gale dev -c a=1"].map(|line| parse(line).is_ok());
        assert_eq!(accepted, [true, true, false]);
    }

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        assert!(parse("gale node --peers a:1,[::1]:2").is_ok());
        for bad in ["8080", ":8080", "a:99999", "http://a:1"] {
            assert!(parse(&format!("gale node --http {bad}")).is_err(), "{bad}");
        }
    }
}
