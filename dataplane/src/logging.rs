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

/// Logs when a step of recovery begins and ends, which shows where a worker was when it died.
pub(crate) struct Logged(&'static str);

impl Logged {
    pub fn begin(step: &'static str) -> Self {
        tracing::debug!(target: "recovery", "process {}: a {step} begins", std::process::id());
        Self(step)
    }
}

impl Drop for Logged {
    fn drop(&mut self) {
        tracing::debug!(target: "recovery", "process {}: a {} ends", std::process::id(), self.0);
    }
}
