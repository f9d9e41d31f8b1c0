//! How a node recognises an author's topology binary and has it describe itself.
//!
//! The node finds [`MARKER_PREFIX`] in the file before it runs anything. It then runs the binary with the
//! submitted arguments and the two variables below, and reads the file that the binary writes: a JSON
//! `Result<Checked, String>`, where `Checked` is what validation returns.

/// Marks a topology binary. The protocol version follows it, as four digits.
pub const MARKER_PREFIX: &str = "GALE-TOPOLOGY-PROTOCOL:";

/// The environment variable that names the file to write the description to.
pub const DESCRIBE_VARIABLE: &str = "GALE_DESCRIBE";

/// The environment variable that holds settings to apply over the binary's own, as a JSON object.
pub const SETTINGS_VARIABLE: &str = "GALE_SETTINGS";
