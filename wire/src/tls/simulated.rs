//! Lets a simulation put its own network in the place of TCP and TLS, on its own thread only.

use std::cell::Cell;
use std::pin::Pin;

use super::{Identity, Stream, TlsError};

/// A connection that is being made.
pub type Dialling = Pin<Box<dyn Future<Output = Result<Stream, TlsError>> + Send>>;

/// Takes the dialler's identity and a `host:port`.
pub type Dialler = fn(Identity, String) -> Dialling;

thread_local! {
    static DIALLER: Cell<Option<Dialler>> = const { Cell::new(None) };
}

/// From now on, every endpoint that dials on this thread does so through `dialler`.
pub fn dial_with(dialler: Dialler) {
    DIALLER.set(Some(dialler));
}

pub(super) fn dial(own: &Identity, address: &str) -> Option<Dialling> {
    DIALLER.get().map(|dialler| dialler(own.clone(), address.to_owned()))
}
