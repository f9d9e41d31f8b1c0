//! Runs an async bolt as a plain one, by polling its calls on the executor's thread.
//!
//! No call crosses a thread, and one that blocks harms only its own executor. A runtime that all tasks share
//! watches the calls' sockets and timers, and wakes the task.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::LazyLock;
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{FuturesOrdered, FuturesUnordered};
use gale_dataplane::Severity;
use gale_topology::DEFAULT_STREAM;
use send_wrapper::SendWrapper;
use tokio::runtime::Runtime;

use super::call::{Outcome, call};
use super::{AsyncBolt, Calls, Emit};
use crate::{Alarm, Bolt, Context, Error, Held, Output, Result, States, Tuple};

const MOST_RUNTIME_THREADS: usize = 4;

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads((cores / 2).clamp(1, MOST_RUNTIME_THREADS)).thread_name("async").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| Error::fatal(format!("the runtime for async bolts cannot be started: {error}")))
}

type Call = Pin<Box<dyn Future<Output = Outcome>>>;

enum InFlight {
    Ordered(FuturesOrdered<Call>),
    Unordered(FuturesUnordered<Call>),
}

impl InFlight {
    fn new(calls: Calls) -> Self {
        if calls.ordered { Self::Ordered(FuturesOrdered::new()) } else { Self::Unordered(FuturesUnordered::new()) }
    }

    fn push(&mut self, call: Call) {
        match self {
            Self::Ordered(calls) => calls.push_back(call),
            Self::Unordered(calls) => calls.push(call),
        }
    }

    fn next_ended(&mut self, waker: &Waker) -> Option<Outcome> {
        let context = &mut std::task::Context::from_waker(waker);
        let polled = match self {
            Self::Ordered(calls) => calls.poll_next_unpin(context),
            Self::Unordered(calls) => calls.poll_next_unpin(context),
        };
        if let Poll::Ready(outcome) = polled { outcome } else { None }
    }
}

pub(crate) struct Driver<B> {
    // A bolt is made, called and dropped by its executor, so these never meet another thread.
    in_flight: SendWrapper<InFlight>,
    bolt: SendWrapper<Rc<B>>,
    calls: Calls,
    started: usize,
    context: Option<Context>,
    waker: Waker,
    /// Whether the task has been woken for calls that have not been polled yet.
    poll_due: bool,
    /// The error that rebuilds the task, once its other calls have ended. Cancelling them instead would starve
    /// them all whenever one in each wave fails.
    broken: Option<Error>,
}

impl<B> Driver<B> {
    pub fn new(bolt: B, calls: Calls) -> Self {
        Self {
            in_flight: SendWrapper::new(InFlight::new(calls)),
            bolt: SendWrapper::new(Rc::new(bolt)),
            calls,
            started: 0,
            context: None,
            waker: Waker::noop().clone(),
            poll_due: false,
            broken: None,
        }
    }

    fn fail(&mut self, input: Held, error: Error, out: &mut Output) -> Result {
        if let Some(context) = &self.context {
            let message = format!("`{}` failed in execute: {error}", context.component().id);
            context.report_error(&message);
            out.fail(input, message);
        }
        match error.severity() {
            Severity::Tuple => (),
            Severity::Task => self.broken = Some(error),
            Severity::Topology => return Err(error),
        }
        Ok(())
    }
}

fn send(input: Held, emits: Vec<Emit>, out: &mut Output) {
    for Emit { stream, task, row } in emits {
        let emission = out.on(stream.as_deref().unwrap_or(DEFAULT_STREAM)).anchored([&input]);
        match task {
            Some(task) => emission.direct(task).emit(row),
            None => emission.emit(row),
        };
    }
    out.ack(input);
}

impl<B: AsyncBolt> Bolt for Driver<B> {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.calls.timeout = self.calls.timeout.or(context.settings().message_timeout);
        (self.context, self.waker) = (Some(context.clone()), context.waker());
        let runtime = runtime()?;
        Rc::get_mut(&mut self.bolt).map_or(Ok(()), |bolt| runtime.block_on(bolt.prepare(context)))
    }

    fn update(&mut self, context: &mut Context) -> Result {
        self.bolt.update(context)
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let limit = self.calls.timeout.unwrap_or(Duration::MAX);
        self.in_flight.push(Box::pin(call(Rc::clone(&self.bolt), out.hold(input), limit)));
        self.started += 1;
        if !std::mem::replace(&mut self.poll_due, true) {
            self.waker.wake_by_ref();
        }
        Ok(())
    }

    fn woken(&mut self, out: &mut Output) -> Result {
        let _in_runtime = runtime()?.enter();
        self.poll_due = false;
        while let Some(Outcome { input, emits }) = self.in_flight.next_ended(&self.waker) {
            self.started -= 1;
            match emits {
                Ok(emits) => send(input, emits, out),
                Err(error) => self.fail(input, error, out)?,
            }
        }
        self.broken.take_if(|_| self.started == 0).map_or(Ok(()), Err)
    }

    fn state(&mut self, states: &mut States<'_>) {
        self.bolt.state(states);
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        self.bolt.alarm(alarm, out)
    }

    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        self.bolt.before_checkpoint(out)
    }

    fn output_watermark(&self, input: i64) -> i64 {
        self.bolt.output_watermark(input)
    }

    fn cleanup(&mut self) -> Result {
        runtime()?.block_on(async {
            // Calls that an interruption has left behind must not run on after this.
            *self.in_flight = InFlight::new(self.calls);
            self.bolt.cleanup().await
        })
    }

    fn is_ready(&self) -> bool {
        self.started < self.calls.most && self.broken.is_none()
    }

    fn occupancy(&self) -> f64 {
        self.started as f64 / self.calls.most as f64
    }

    fn is_busy(&self) -> bool {
        self.started > 0
    }
}
