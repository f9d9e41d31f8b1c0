//! A spout's second thread. It keeps tuples leaving and acks arriving while the spout blocks, and calls its
//! listener.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::earliest;
use super::guard::{catch_panic, drop_guarded};
use super::source::{Outcome, Source};
use crate::flow::bell::Bell;
use crate::{AckListener, Result};

pub(super) struct Companion {
    stop: Arc<AtomicBool>,
    bell: Arc<Bell>,
    thread: Option<JoinHandle<()>>,
}

impl Companion {
    pub fn start(source: Arc<Mutex<Source>>, bell: Arc<Bell>, listener: Option<Box<dyn AckListener>>) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, shared_bell, span) = (Arc::clone(&stop), Arc::clone(&bell), tracing::Span::current());
        let work = move || span.in_scope(|| accompany(&source, &shared_bell, &stopped, listener));
        Ok(Self { stop, bell, thread: Some(std::thread::Builder::new().name("acks".into()).spawn(work)?) })
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        self.bell.ring();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn accompany(shared: &Mutex<Source>, bell: &Bell, stop: &AtomicBool, mut listener: Option<Box<dyn AckListener>>) {
    let mut emitted = 0;
    loop {
        let rings = bell.rings();
        if stop.load(SeqCst) {
            return drop_guarded(listener);
        }
        let mut source = shared.lock();
        let (_, had_mail) = source.tend();
        // It looks again soon for as long as things happen, and flushes once they stop.
        source.watched = had_mail || std::mem::replace(&mut emitted, source.outbox.emitted()) != emitted;
        if !source.watched {
            source.flush();
        }
        let until = earliest([source.next_duty(), source.watched.then(|| source.flush_due())]);
        if let Some(listener) = listener.as_mut().filter(|_| !source.outcomes.is_empty()) {
            let outcomes = std::mem::take(&mut source.outcomes);
            source.listening.in_progress = true;
            drop(source);
            let told = catch_panic(|| tell(listener.as_mut(), &outcomes));
            source = shared.lock();
            source.listening.in_progress = false;
            source.listening.told_of_failure |= outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed(_)));
            if let Err(error) = told {
                source.error.get_or_insert(("its ack listener", error));
            }
            bell.ring();
        }
        drop(source);
        bell.sleep(rings, until);
    }
}

fn tell(listener: &mut dyn AckListener, outcomes: &[Outcome]) -> Result {
    outcomes.iter().try_for_each(|outcome| match *outcome {
        Outcome::Acked(id) => listener.ack(id),
        Outcome::Failed(id) => listener.fail(id),
    })
}
