//! Write Gale topologies in Rust.
//!
//! A [`Topology`] is a graph of [`Spout`]s, which start tuples, and [`Bolt`]s, which take them. Its binary is the
//! whole job: `cargo run` runs it in one process, and `gale submit target/release/NAME` runs it on a cluster.
//!
//! ```
//! use gale::{Topology, json};
//!
//! fn main() -> std::process::ExitCode {
//!     let mut topology = Topology::new("wordcount");
//!     topology.spout_iter("lines", [["to be or not to be"], ["to see or not"]]).emits(["line"]);
//!     topology
//!         .bolt_fn("split", |input, out| {
//!             input.text("line")?.split_whitespace().for_each(|word| out.emit([word]));
//!             Ok(())
//!         })
//!         .emits(["word"])
//!         .parallelism(2)
//!         .shuffle_grouping("lines");
//!     topology
//!         .builtin_bolt("count", "count", json!({ "by": "word", "emit": "final" }))
//!         .parallelism(2)
//!         .fields_grouping("split", ["word"]);
//!     topology.builtin_bolt("print", "print", json!({})).global_grouping("count");
//!     topology.run()
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Declare streams, parallelism and groupings | [`Builder`] |
//! | Read and emit fields | [`Tuple`], [`Row`], [`Packed`] |
//! | Keep state that survives a crash | [`Keyed`], [`Expiring`], [`PerTask`], [`Timers`] |
//! | Read and write exactly once | [`Rewindable`], [`TwoPhaseSink`] |
//! | Ack by hand | [`ManualBolt`] |
//! | Wait for I/O | [`AsyncBolt`] |
//! | Choose what an error does | [`Error`] |
//! | Get ids, settings and metrics | [`Context`] |
//! | Test | [`testing`], [`LocalCluster`] |

mod asynchronous;
mod builder;
mod figures;
mod local;
mod manual;
mod rows;
mod run;
mod simple;
pub mod testing;
pub mod window;

pub use asynchronous::{AsyncBolt, AsyncOutput, Calls};
pub use builder::{BoltBuilder, Builder, SpoutBuilder, StreamId, Topology};
pub use figures::Figures;
pub use gale_dataplane::{
    AckListener, Alarm, AsKey, AsValue, Bolt, Context, Counter, Emission, Error, Expiring, Field, FieldRef, Gauge,
    Held, Input, KeyFields, Keyed, List, MAX_DEPTH, MAX_TUPLE_BYTES, Map, Next, Output, OwnedKey, OwnedTuple,
    PackError, Packed, PerTask, Result, Rewindable, Row, RunError, Severity, SplitState, Spout, SpoutEmission,
    SpoutOutput, State, States, Stored, TimeDomain, Timer, Timers, Tuple, TwoPhaseSink, Value, Values, event_time,
};
pub use gale_topology::{DEFAULT_STREAM, ERRORS_STREAM, Problem, Problems, TaskId};
pub use gale_wire::report::{Counts, Metric, TaskReport};
pub use gale_wire::request::Refusal;
pub use local::{LocalCluster, StartError};
pub use manual::ManualBolt;
pub use serde_json::json;
/// The runtime whose sockets and timers an [`AsyncBolt`] can use.
pub use tokio;
pub use tracing::{debug, error, info, trace, warn};

/// A topology as it runs, after validation: what a [`Context`] tells about it.
pub mod model {
    pub use gale_topology::{Component, Config, Edge, Grouping, Guarantee, Role, Settings, Stream, Topology};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust-topologies.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/state.md")]
struct StateManual;
