//! The `shell` bolt: streams inputs to its child, and acts on what comes back, without waiting for either.

use std::time::{Duration, Instant};

use gale_dataplane::{Bolt, Context, Error, Output, Result, Tuple};

use super::child::Child;
use super::frames::READ_BYTES;
use super::launch::Program;
use super::requests::Origin;
use super::watcher::Watcher;
use super::window::Window;
use super::work::Work;

/// No more input is taken while this much waits for room in the pipe.
const MOST_UNWRITTEN: usize = 1 << 20;
/// A child with this many inputs in front of it is left alone for a pause. To wake this side for each frame
/// would cost the child more than writing it does.
const BUSY_CHILD: u64 = 32;
const PAUSE: Duration = Duration::from_millis(2);
/// A child that has been sent task ids usually answers at once, so it is waited for, for this long in one call.
const CONVERSATION: Duration = Duration::from_millis(1);
/// At the end of input, how long a child that has no ticks and has never acked may stay silent with its inputs.
const BRIEF_PATIENCE: Duration = Duration::from_secs(5);
const USUAL_TIMEOUT: Duration = Duration::from_secs(30);
const RENEWAL_PERIOD: Duration = Duration::from_millis(500);

pub(super) struct ShellBolt {
    program: Program,
    running: Option<Running>,
}

struct Running {
    child: Child,
    readable: Watcher,
    writable: Watcher,
    origins: Vec<Origin>,
    work: Work,
    is_draining: bool,
    /// When time-outs were last renewed, and how far the child had come then.
    renewed: (Instant, u64),
    /// The time of the last look at the child.
    now: Instant,
}

impl ShellBolt {
    pub fn new(program: Program) -> Self {
        Self { program, running: None }
    }
}

impl Bolt for ShellBolt {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.running = Some(Running::start(&self.program, context)?);
        Ok(())
    }

    /// The protocol has no message for new settings, but ticks and time-outs are kept on this side.
    fn update(&mut self, context: &mut Context) -> Result {
        self.running.iter_mut().for_each(|running| running.child.context = context.clone());
        Ok(())
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        self.running.as_mut().map_or(Ok(()), |running| running.give(input, out))
    }

    fn tick(&mut self, _: &mut Output) -> Result {
        if let Some(Running { child, work, .. }) = &mut self.running
            && let Some((period, number)) = child.context.settings().tick.zip(work.window.add_tick())
        {
            child.requests.tick(number, period);
        }
        self.flush()
    }

    fn woken(&mut self, out: &mut Output) -> Result {
        let Some(running) = &mut self.running else { return Ok(()) };
        running.listen(out).inspect_err(|error| running.work.blame(error, out))
    }

    fn flush(&mut self) -> Result {
        self.running.iter_mut().for_each(Running::send);
        Ok(())
    }

    fn drain(&mut self, _: &mut Output) -> Result {
        self.running.iter_mut().for_each(|running| running.is_draining = true);
        self.flush()
    }

    fn cleanup(&mut self) -> Result {
        // The watchers go first, since one of them holds the child's input open.
        if let Some(Running { child, readable, writable, .. }) = self.running.take() {
            drop((readable, writable));
            child.stop();
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.running.as_ref().is_some_and(Running::is_ready)
    }

    fn occupancy(&self) -> f64 {
        self.running.as_ref().is_some_and(|running| running.work.window.waiting() > 0).into()
    }

    fn is_busy(&self) -> bool {
        self.running.as_ref().is_some_and(Running::is_busy)
    }
}

impl Running {
    fn start(program: &Program, context: &Context) -> Result<Self> {
        let child = Child::start(program, context)?;
        let ((readable, writable), now) = (child.watchers()?, Instant::now());
        let work = Work::new(Window::new(context.settings().shell_max_pending), now);
        let origins = context.inputs().map(Origin::of).collect();
        let mut running = Self { child, readable, writable, origins, work, is_draining: false, renewed: (now, 0), now };
        running.send();
        running.readable.watch(Duration::ZERO);
        Ok(running)
    }

    fn is_ready(&self) -> bool {
        self.work.window.has_room()
            && self.work.unsettled.has_room()
            && self.child.requests.unwritten() < MOST_UNWRITTEN
    }

    /// A child may answer a heartbeat and still be working: on a batch, a thread or a promise. So what it has not
    /// acked is waited for too, though not for ever, since it need not ack what is not tracked.
    fn is_busy(&self) -> bool {
        let settings = self.child.context.settings();
        let patience = match self.work.has_acked || settings.tick.is_some() {
            true => settings.message_timeout.unwrap_or(USUAL_TIMEOUT),
            false => BRIEF_PATIENCE,
        };
        let may_go_on = self.now.saturating_duration_since(self.work.active_at) < patience;
        !self.work.window.is_caught_up() || !self.work.unsettled.is_empty() && may_go_on
    }

    fn give(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let Work { window, unsettled, active_at, .. } = &mut self.work;
        let (id, origin) = (window.next_input(), &self.origins[input.input().index]);
        let bytes = (self.child.requests.input(id, origin, input))
            .map_err(|error| Error::reject(format!("the tuple cannot be sent as JSON: {error}")).without_place())?;
        window.add_input();
        unsettled.add(id, out.hold(input), bytes, out.now());
        *active_at = out.now();
        if !self.is_ready() {
            self.send();
        }
        Ok(())
    }

    fn send(&mut self) {
        if self.work.window.take_heartbeat(Instant::now(), self.is_draining) {
            self.child.requests.heartbeat();
            self.child.expect_reply();
        }
        let was_ready = self.is_ready();
        self.child.send();
        match self.child.requests.unwritten() {
            0 => {}
            // Large tuples fill the pipe while the child still has little to do.
            unwritten => {
                self.writable.watch(if unwritten < MOST_UNWRITTEN / 2 { self.pause() } else { Duration::ZERO })
            }
        }
        if !was_ready && self.is_ready() {
            self.child.context.waker().wake();
        }
    }

    fn pause(&self) -> Duration {
        if self.work.window.waiting() >= BUSY_CHILD && !self.work.was_told_task_ids { PAUSE } else { Duration::ZERO }
    }

    fn listen(&mut self, out: &mut Output) -> Result {
        let began = Instant::now();
        let mut has_conversed = false;
        let bytes = loop {
            self.work.was_told_task_ids = false;
            let heard = self.child.receive(|message, requests| {
                self.work.handle(message, requests, out);
                Ok(())
            })?;
            self.child.check(&heard, self.work.window.awaits_sync().then_some(("a heartbeat", 1)))?;
            has_conversed |= self.work.was_told_task_ids;
            if !has_conversed || heard.bytes == 0 || began.elapsed() > CONVERSATION || self.work.window.waiting() == 0 {
                break heard.bytes;
            }
            self.child.send();
            self.child.wait(CONVERSATION);
        };
        self.work.was_told_task_ids = has_conversed;
        self.work.complaint.take().into_iter().for_each(|complaint| self.child.context.report_error(complaint));
        self.now = out.now();
        self.tend_timeouts(out);
        self.send();
        self.readable.watch(if bytes < READ_BYTES / 2 { self.pause() } else { Duration::ZERO });
        Ok(())
    }

    /// Inputs that wait for a child that is getting on do not time out. Those that it sits on are forgotten.
    fn tend_timeouts(&mut self, out: &mut Output) {
        let Work { window, unsettled, .. } = &mut self.work;
        let timeout = self.child.context.settings().message_timeout;
        let Some(timeout) = timeout.filter(|_| self.now >= self.renewed.0 + RENEWAL_PERIOD) else { return };
        let (_, passed_then) = std::mem::replace(&mut self.renewed, (self.now, window.passed()));
        let advance = window.passed() - passed_then;
        if advance > 0 && advance < window.waiting() {
            unsettled.after(window.passed()).for_each(|(_, held)| out.reset_timeout(held));
            unsettled.renew_after(window.passed(), self.now);
        }
        if unsettled.expire(window.passed(), timeout.saturating_mul(2), self.now) {
            self.child.context.report_error(
                "its child left a tracked input unacked for twice the message time-out; ack or fail every input, \
                 or set topology.acker.executors to 0",
            );
        }
    }
}
