//! Windows with an aggregate of your own. The built-in aggregates, joins and de-duplication need no code: add
//! `window`, `join` or `dedupe` with [`builtin_bolt`](crate::Topology::builtin_bolt).
//!
//! ```
//! use std::time::Duration;
//!
//! use gale::window::{Aggregate, Window};
//! use gale::{Result, Row, Topology, Tuple};
//!
//! #[derive(Clone)]
//! struct LongestPath;
//!
//! impl Aggregate for LongestPath {
//!     type Partial = usize;
//!
//!     fn fields(&self) -> Vec<String> {
//!         vec!["longest".into()]
//!     }
//!
//!     fn add(&self, longest: &mut usize, visit: &Tuple) -> Result {
//!         *longest = visit.text("path")?.len().max(*longest);
//!         Ok(())
//!     }
//!
//!     fn merge(&self, longest: &mut usize, other: &usize) {
//!         *longest = (*other).max(*longest);
//!     }
//!
//!     fn result(&self, longest: &usize) -> Result<impl Row> {
//!         Ok([*longest])
//!     }
//! }
//!
//! let mut topology = Topology::new("visits");
//! topology.spout_iter("visits", [("ann", "/", 100), ("ann", "/docs", 900)]).emits(["user", "path", "at"]);
//! let window = Window::tumbling(Duration::from_secs(1)).by(["user"]).time("at").distinct("paths", "path");
//! topology.window("longest", window, LongestPath).parallelism(2).fields_grouping("visits", ["user"]);
//! let results = topology.collect("longest");
//! topology.start()?.wait()?;
//! assert_eq!(results.take_json(), gale::json!([["ann", 0, 1000, 5, 2]]));
//! # Ok::<(), gale::Error>(())
//! ```

pub use gale_components::{Aggregate, LATE_STREAM, Window};
