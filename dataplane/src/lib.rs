//! The tuple path: the spout and bolt traits, and the queues, executors, acking and links that run them.

mod ack;
mod api;
mod checkpoint;
mod control;
mod engine;
mod flow;
mod link;
mod local;
mod logging;
mod memory;
mod requests;
mod secrets;
mod solo;
mod state;
mod stepper;
mod task;
mod time;
mod tuple;
mod wiring;
mod worker;

pub use api::bolt::Bolt;
pub use api::context::Context;
pub use api::error::{Error, Result, Severity};
pub use api::factory::Factory;
pub use api::held::Held;
pub use api::metrics::{Counter, Gauge, Timer};
pub use api::output::{Emission, Output};
pub use api::spout::{AckListener, Next, Spout};
pub use api::spout_output::{SpoutEmission, SpoutOutput};
pub use api::waiting::Obstacle;
pub use checkpoint::blob::BlobError;
pub use engine::RunError;
pub use flow::batch::MAX_TUPLE_BYTES;
pub use flow::route::CustomGrouping;
pub use local::{Local, run_local};
pub use logging::init_logging;
pub use requests::{DrpcBolt, DrpcSpout};
pub use secrets::hiding::{hide_secrets, lines_without_secrets};
pub use state::{
    Alarm, AsKey, Expiring, KeyFields, Keyed, PerTask, Rewindable, State, States, Stored, Survey, TimeDomain, Timers,
    TwoPhaseSink,
};
pub use stepper::Stepper;
pub use task::guard::catch_panic;
pub use time::{SplitState, event_time};
pub use tuple::{
    AsValue, Field, FieldRef, Input, KEY_GROUPS, List, MAX_DEPTH, Map, OwnedKey, OwnedTuple, PackError, Packed, Row,
    Tuple, Value, Values,
};
pub use worker::run_worker;
#[doc(hidden)]
pub use worker::session;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
