//! The `file` spout when it follows files as they grow, rotate and are truncated.
//!
//! A name says little here, so a file is known by its inode and its text. One task follows all the files: rotation
//! moves text between names, and no division of the names would keep it in one task.

mod follower;
mod growing;
mod known;
mod recognition;
mod sighting;
#[cfg(test)]
mod tests;

use std::time::Instant;

use gale_dataplane::{Context, Error, Next, Result, Rewindable, Spout, SpoutOutput, States};

use self::follower::Follower;
use self::known::Trace;
use self::sighting::Watch;
use super::layout::Layout;
use super::options::SpoutOptions;
use super::outlet::Emitter;

pub(super) struct FollowingSpout {
    options: SpoutOptions,
    /// Only the first task has it.
    following: Option<(Follower, Layout, Emitter)>,
}

impl FollowingSpout {
    pub fn new(options: SpoutOptions) -> Self {
        Self { options, following: None }
    }
}

impl Spout for FollowingSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        if context.task_index() == 0 {
            let (layout, emitter) = self.options.open(context, 1.0)?;
            let watch = Watch::new(&context.path(""), &self.options.path, layout.encoding);
            let follower = Follower::start(watch, Instant::now()).map_err(Error::fatal)?;
            if follower.traces().is_empty() {
                tracing::warn!("{} has no text yet; waiting for some", self.options.path);
            }
            self.following = Some((follower, layout, emitter));
        }
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let Some((follower, layout, emitter)) = &mut self.following else { return Ok(Next::End) };
        let mut outlet = emitter.on(out);
        let pause = follower.step(layout, &mut outlet, Instant::now)?;
        Ok(pause.map_or(outlet.go_on(), Next::Sleep))
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Rewindable for FollowingSpout {
    type Position = Trace;

    fn positions(&self) -> Vec<Trace> {
        self.following.as_ref().map(|(follower, ..)| follower.traces()).unwrap_or_default()
    }

    fn rewind(&mut self, traces: Vec<Trace>) -> Result {
        if let Some((follower, ..)) = &mut self.following {
            follower.rewind(traces, Instant::now());
        }
        Ok(())
    }
}
