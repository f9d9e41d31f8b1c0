//! The versions that a topology has had.

use std::sync::Arc;
use std::time::Duration;

use gale_wire::api::ChangeKind;
use serde::{Deserialize, Serialize};

use super::{Submission, TopologyRecord};

/// The most versions that a topology remembers, with their files.
const VERSIONS_KEPT: usize = 16;

/// Older ones that nobody asked for make room first, so that autoscaling does not push the code's versions out.
const LATEST_SPARED: usize = 6;

/// One entry of a topology's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Counts from 1.
    pub number: u32,
    /// What led to it.
    pub kind: ChangeKind,
    /// How it differs from the one before.
    pub summary: String,
    /// What it runs.
    pub submission: Arc<Submission>,
    /// When it was asked for, in milliseconds since 1970.
    pub at_millis: u64,
    /// Why it was given up, if it was.
    pub failure: Option<String>,
}

/// A topology's latest versions, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<Arc<Version>>);

impl History {
    pub(super) fn starting_with(submission: &Arc<Submission>) -> Self {
        let mut history = Self::default();
        history.add(ChangeKind::Submit, String::new(), submission.clone(), submission.at_millis);
        history
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.0.iter().map(Arc::as_ref)
    }

    /// Those that were not given up, oldest first. Only they keep their files.
    pub fn sound(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.iter().filter(|version| version.failure.is_none())
    }

    /// The number of the latest, whatever has become of it.
    pub fn last_number(&self) -> u32 {
        self.0.last().map_or(0, |version| version.number)
    }

    /// The one that a request made.
    pub fn made_by(&self, request: &str) -> Option<&Version> {
        self.iter().find(|version| version.submission.request == request)
    }

    /// What ran before the last change that someone made to the code, the settings or the size.
    pub fn previous(&self) -> Option<&Version> {
        self.sound().rev().skip_while(|version| version.kind.is_routine()).nth(1)
    }

    pub(super) fn add(&mut self, kind: ChangeKind, summary: String, submission: Arc<Submission>, at_millis: u64) {
        let number = self.last_number().saturating_add(1);
        if self.0.len() >= VERSIONS_KEPT {
            let running = self.sound().next_back().map(|version| version.number);
            let is_idle = |version: &Arc<Version>| Some(version.number) != running;
            let is_minor = |version: &Arc<Version>| version.kind.is_routine() || version.failure.is_some();
            let older = &self.0[..self.0.len() - LATEST_SPARED];
            let minor = older.iter().position(|version| is_idle(version) && is_minor(version));
            self.0.remove(minor.or(older.iter().position(is_idle)).unwrap_or(0));
        }
        self.0.push(Arc::new(Version { number, kind, summary, submission, at_millis, failure: None }));
    }

    pub(super) fn fail_last(&mut self, cause: String) {
        if let Some(version) = self.0.last_mut() {
            Arc::make_mut(version).failure = Some(cause);
        }
    }
}

impl TopologyRecord {
    /// The number of the version that its workers run.
    pub fn version(&self) -> u32 {
        let is_ahead = self.is_changing() && self.trial().is_none();
        self.changes.history.sound().nth_back(is_ahead.into()).map_or(1, |version| version.number)
    }

    /// Whether its latest change was given up, and was asked for less than `span` before `at_millis`.
    pub fn change_failed_within(&self, span: Duration, at_millis: u64) -> bool {
        let last = self.changes.history.iter().next_back().filter(|version| version.failure.is_some());
        last.is_some_and(|version| Duration::from_millis(at_millis.abs_diff(version.at_millis)) < span)
    }
}
