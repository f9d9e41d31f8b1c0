//! Sets up logging for a process.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

/// Logs to standard error, at the levels in `GALE_LOG` (default `info`). It does nothing if the process
/// already has a subscriber.
pub fn init_logging() {
    let filter = EnvFilter::try_from_env("GALE_LOG").unwrap_or_else(|_| EnvFilter::new("info,openraft=off,sled=off"));
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    drop(subscriber.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).try_init());
}
