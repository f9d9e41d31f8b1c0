//! New settings reach a task while it runs.

use std::sync::Arc;

use gale_wire::report::Uptake;

use super::guard::catch_panic;
use super::life::Life;
use super::monitor::shortened;
use crate::{Context, Result, wiring};

impl Life {
    /// Takes the latest settings into its context, which the next instance is then built with.
    pub(super) fn read_amendment(&mut self) {
        if let Some(job) = self.control.amended.lock().clone() {
            let seat = wiring::seat(&job, self.context.component());
            (self.context.tick, self.context.rate) = (seat.settings.tick, seat.settings.spout_rate);
            (self.context.job, self.context.seat) = (job, seat);
        }
        self.is_amended = true;
    }

    /// Notes that a new instance needs no telling, since it starts with the latest settings.
    pub(super) fn start_with_latest_settings(&mut self) {
        *self.context.monitor.told.lock() = Arc::clone(&self.context.seat);
    }

    /// Calls an instance's `update` if its settings have changed, and returns the context as the call left it.
    ///
    /// `own` is the tick period and the rate that it has now. What it chose for itself stays.
    pub(super) fn tell_amendment(
        &mut self,
        own: (Option<std::time::Duration>, Option<f64>),
        update: impl FnOnce(&mut Context) -> Result,
    ) -> Option<Context> {
        if !std::mem::take(&mut self.is_amended) {
            return None;
        }
        let (mut context, monitor) = (self.context.clone(), Arc::clone(&self.context.monitor));
        let before = std::mem::replace(&mut *monitor.told.lock(), Arc::clone(&context.seat));
        let has_news = before.config != context.seat.config;
        if own.0 != before.settings.tick {
            context.tick = own.0;
        }
        if own.1 != before.settings.spout_rate {
            context.rate = own.1;
        }
        // An error must not stop a topology that ran well until now. The cluster takes the settings back instead.
        let error = has_news.then(|| catch_panic(|| update(&mut context)).err()).flatten();
        let refusal = error.map(|error| shortened(&format!("`{}` failed in update: {error}", monitor.component)));
        refusal.iter().for_each(|refusal| monitor.record_error(refusal));
        *monitor.uptake.lock() = Uptake { number: context.job.amendment, refusal };
        self.control.news.ring();
        has_news.then_some(context)
    }
}
