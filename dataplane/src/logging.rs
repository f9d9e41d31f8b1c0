//! Sets up logging for a process.

use std::io::{self, IsTerminal, Write};

use tracing_subscriber::EnvFilter;

use crate::secrets::hiding::hidden_bytes;

/// Standard error, without secrets. Each event is one write.
struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // The subscriber would report a failure to standard error, and panic when that failed too.
        drop(io::stderr().write_all(&hidden_bytes(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Logs to standard error, at the levels in `GALE_LOG` (default `info`). It does nothing if the process
/// already has a subscriber.
pub fn init_logging() {
    let filter = EnvFilter::try_from_env("GALE_LOG").unwrap_or_else(|_| EnvFilter::new("info,openraft=off,sled=off"));
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    drop(subscriber.with_writer(|| Log).with_ansi(io::stderr().is_terminal()).try_init());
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
