//! Spouts and bolts that talk to other systems. Each system is a feature, since its client is slow to compile.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "kafka", feature = "postgres"))]
mod sink;

use gale_components::Builtins;
use gale_components::builtin::Entry;

const CONNECTORS: &[Entry] = &[
    #[cfg(feature = "kafka")]
    gale_components::builtin::entry::<kafka::SpoutOptions>(),
    #[cfg(feature = "kafka")]
    gale_components::builtin::entry::<kafka::BoltOptions>(),
    #[cfg(feature = "postgres")]
    gale_components::builtin::entry::<postgres::Options>(),
];

/// Every built-in component, with the connectors whose features are on.
pub const BUILT_INS: Builtins = Builtins::with(CONNECTORS);
