//! Spouts and bolts that talk to other systems. Each system is a feature, since its client is slow to compile.

use gale_components::Builtins;
use gale_components::builtin::Entry;

const CONNECTORS: &[Entry] = &[];

/// Every built-in component, with the connectors whose features are on.
pub const BUILT_INS: Builtins = Builtins::with(CONNECTORS);
