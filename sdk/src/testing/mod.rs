//! Tests for one bolt, one spout or a whole topology.
//!
//! They run the real tasks, queues and acking on the test's own thread, with a clock that the test moves. Every
//! action returns once nothing is left to do, so there is no waiting and no race.

mod bolt;
mod collected;
mod feed;
mod spout;
mod stepped;

pub use bolt::BoltTest;
pub use collected::Collected;
pub use feed::Feed;
pub use spout::SpoutTest;
pub use stepped::TopologyTest;
