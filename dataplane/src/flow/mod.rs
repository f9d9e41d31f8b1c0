//! How tuples move between tasks: batches, lanes with credit, and the groupings that choose a lane.

pub(crate) mod batch;
pub(crate) mod bell;
pub(crate) mod credit;
pub(crate) mod inbox;
pub(crate) mod lane;
pub(crate) mod outbox;
pub(crate) mod pool;
pub(crate) mod route;
pub(crate) mod sender;
