//! The error that a component's callbacks return.

use std::fmt;
use std::panic::Location;

/// The result of a callback.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// An error in a spout or bolt. It is recorded with its place in the source, and fails the tuple in hand.
///
/// | Made by | Then |
/// |---|---|
/// | `?`, [`Error::new`] or a panic | The task is rebuilt, with back-off |
/// | [`Error::reject`] | The task carries on as it is |
/// | [`Error::unavailable`] | As for `new`, but a task may fail to start this way any number of times |
/// | [`Error::fatal`] | The topology stops as FAILED |
///
/// Where single tuples are not tracked, as in an exactly-once topology, all but `fatal` return every task to the
/// last checkpoint instead, and ten failures in a row to start a task stop the topology.
pub struct Error(Box<Details>);

struct Details {
    severity: Severity,
    message: String,
    place: Option<String>,
    is_outage: bool,
}

/// How far an [`Error`] reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Only the tuple fails.
    Tuple,
    /// The task is also rebuilt.
    Task,
    /// The topology stops.
    Topology,
}

impl Error {
    /// The task may be broken, so it is built again.
    #[track_caller]
    pub fn new(message: impl fmt::Display) -> Self {
        Self::with(Severity::Task, message, Some(Location::caller().to_string()))
    }

    /// Only this tuple is at fault. The task keeps what it has in memory.
    #[track_caller]
    pub fn reject(message: impl fmt::Display) -> Self {
        Self::with(Severity::Tuple, message, Some(Location::caller().to_string()))
    }

    /// A service cannot be reached for now. From `prepare`, `open` or a restore, it is waited for as long as it takes.
    pub fn unavailable(message: impl fmt::Display) -> Self {
        let mut error = Self::with(Severity::Task, message, None);
        error.0.is_outage = true;
        error
    }

    pub(crate) fn is_outage(&self) -> bool {
        self.0.is_outage
    }

    /// No retry can help, and going on would lose data.
    pub fn fatal(message: impl fmt::Display) -> Self {
        Self::with(Severity::Topology, message, None)
    }

    /// Drops the place in the source, for an error whose cause is not there.
    #[must_use]
    pub fn without_place(mut self) -> Self {
        self.0.place = None;
        self
    }

    /// Says what the message is about.
    pub(crate) fn about(mut self, subject: &str) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    #[cold]
    pub(crate) fn with(severity: Severity, message: impl fmt::Display, place: Option<String>) -> Self {
        let message = crate::hide_secrets(message.to_string());
        Self(Box::new(Details { severity, message, place, is_outage: false }))
    }

    /// How far it reaches.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }
}

impl<E: std::error::Error> From<E> for Error {
    #[track_caller]
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        for cause in causes.map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.place.iter().try_for_each(|place| write!(f, " (at {place})"))
    }
}

/// The same as `Display`, because this is what a failed `main` or test prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
