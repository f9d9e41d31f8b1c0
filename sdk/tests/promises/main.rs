//! What the library promises to authors, tested through its public API. A module for each topic.

mod acking;
mod async_bolts;
mod barriers;
mod building;
mod calls;
mod cycles;
mod faults;
mod guarantees;
mod retries;
mod spouts;
mod state;
mod threads;
mod windows;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SECOND: Duration = Duration::from_secs(1);
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What components write down for their test.
struct Journal<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Journal<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn note(&self, entry: T) {
        self.0.lock().push(entry);
    }

    fn read(&self) -> Vec<T> {
        self.0.lock().clone()
    }

    fn count(&self, wanted: T) -> usize
    where
        T: PartialEq,
    {
        self.0.lock().iter().filter(|entry| **entry == wanted).count()
    }
}

impl<T> Clone for Journal<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Makes each instance of a component from a clone of what it shares with its test.
fn from<T: Clone, C>(shared: &T, make: fn(T) -> C) -> impl Fn() -> C + use<T, C> {
    let shared = shared.clone();
    move || make(shared.clone())
}

#[track_caller]
fn wait_for<T: Debug>(condition: &str, mut look: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        match look() {
            seen if accept(&seen) => return seen,
            seen => assert!(start.elapsed() < PATIENCE, "waited in vain until {condition}; last seen: {seen:?}"),
        }
        std::thread::sleep(millis(2));
    }
}

#[track_caller]
fn assert_mentions(messages: &[String], parts: &[&str]) {
    let found = messages.iter().any(|message| parts.iter().all(|part| message.contains(part)));
    assert!(found, "none of {messages:#?} has all of {parts:?}");
}
