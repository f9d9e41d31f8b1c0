//! A kit for black-box tests: it starts real `gale` processes, harms them, and waits for named conditions.
//!
//! Whatever goes wrong is a panic, which prints the logs and leaves no process behind.
//!
//! ```no_run
//! use gale_tests::{Cluster, Sandbox, Topology, assert_counts, count_words, prose};
//!
//! let cluster = Cluster::start(Sandbox::new("target/debug/gale"), 3);
//! let text = prose(10_000);
//! let (input, output) = (cluster.write("book.txt", &text), cluster.path("counts"));
//! cluster.submit(Topology::word_count("words", input, &output).workers(3).option("lines", "rate", 2000));
//!
//! let running = cluster.wait_for_flow("words", "count");
//! cluster.kill_worker(&running.worker_of("count"));
//!
//! cluster.wait_for_state("words", "FINISHED");
//! assert_counts(&output, &count_words(&text, 1));
//! ```

mod cluster;
mod http;
mod janitor;
mod network;
mod port;
mod process;
mod sandbox;
pub mod servers;
mod status;
mod text;
mod topology;
mod wait;

pub use cluster::{Cluster, Node};
pub use http::{Http, Reply};
pub use network::Network;
pub use port::Port;
pub use process::{Invocation, Process, peak_mib};
pub use rustix::process::Signal;
pub use sandbox::{Sandbox, files_under};
pub use status::{Status, Worker, items};
pub use text::{Counts, assert_counts, assert_same_counts, count_words, prose, read_rows};
pub use topology::Topology;
pub use wait::{wait_for, wait_within};
