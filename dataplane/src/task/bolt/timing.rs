//! A bolt's ticks, timers and watermarks.

use std::time::Duration;

use gale_topology::Recovery;

use super::{BoltTask, Stage};
use crate::flow::lane::Marker;
use crate::state::HasState;
use crate::time::Watermark;
use crate::time::lanes::LaneTimes;
use crate::{Alarm, Bolt, Result, TimeDomain};

/// The most timers fired between two looks at anything else.
const ALARMS_IN_A_STEP: usize = 256;
/// The wall clock can be set, so a sleep never trusts it for longer than this.
const LONGEST_WAIT_MILLIS: i64 = 1000;

impl BoltTask {
    pub(super) fn tick(&mut self) -> bool {
        let (now, is_running) = (self.out.now, self.bolt.is_some() && self.stage == Stage::Running);
        let Some((period, due)) = self.tick.filter(|(_, due)| is_running && *due <= now) else { return false };
        // Ticks keep their rhythm, but ones that were missed altogether are not made up.
        self.tick = Some((period, if due + period > now { due + period } else { now + period }));
        self.call("tick", |bolt, out| bolt.tick(out));
        true
    }

    /// Fires the timers that are due, and then passes the watermark on. Says whether some are still due.
    pub(super) fn keep_time(&mut self, worked: &mut bool) -> bool {
        if self.bolt.is_none() || self.stage != Stage::Running {
            self.times.iter_mut().for_each(LaneTimes::withdraw);
            return false;
        }
        let input = self.times.as_mut().and_then(|times| times.input());
        self.out.watermark = self.out.watermark.max(input.and_then(|input| input.time).unwrap_or(i64::MIN));
        let alarms_left = self.tend_state() && self.fire_alarms(worked);
        self.pass_watermark_on(input.filter(|_| !alarms_left));
        alarms_left
    }

    /// Tells the state the time, takes its measure, and says whether a timer is due.
    fn tend_state(&mut self) -> bool {
        let (wall, watermark) = (self.out.wall_clock, self.out.watermark);
        let (mut memory, mut changed, mut due, mut wait) = (0, false, false, None::<i64>);
        let tended = self.bolt.iter_mut().try_for_each(|bolt| {
            bolt.each_state(|_, state| {
                state.tend(wall);
                memory += state.memory();
                changed |= state.has_changed();
                match state.timers().and_then(|timers| Some((timers.domain(), timers.earliest()?))) {
                    Some((TimeDomain::Event, at)) => due |= at <= watermark,
                    Some((TimeDomain::Processing, at)) => {
                        due |= at <= wall;
                        wait = Some(wait.unwrap_or(LONGEST_WAIT_MILLIS).min(at.saturating_sub(wall)));
                    }
                    None => (),
                }
                Ok(())
            })
        });
        self.life.context.monitor.set_memory(memory);
        self.next_alarm = wait.map(|millis| self.out.now + Duration::from_millis(millis.max(0) as u64));
        if changed {
            self.life.control.note_changes();
        }
        due && tended.is_ok()
    }

    fn fire_alarms(&mut self, worked: &mut bool) -> bool {
        if !self.out.outbox.is_blocked() {
            *worked = true;
            self.life.control.note_changes();
            let mut latest = None;
            self.call("alarm", |bolt, out| {
                for _ in 0..ALARMS_IN_A_STEP {
                    let Some(alarm) = next_alarm(bolt, out.wall_clock, out.watermark)? else { break };
                    latest = latest.max(Some(alarm.at).filter(|_| alarm.domain == TimeDomain::Event));
                    bolt.alarm(&alarm, out)?;
                    if out.outbox.alert {
                        break;
                    }
                }
                Ok(())
            });
            // The end of input fires timers ahead of any watermark. If more input follows, what they closed stays so.
            self.times.iter_mut().for_each(|times| times.reached = times.reached.max(latest));
        }
        self.tend_state()
    }

    fn pass_watermark_on(&mut self, input: Option<Watermark>) {
        if self.times.is_none() {
            return;
        }
        let time = input.and_then(|input| self.ask(|bolt| input.time.map(|time| bolt.output_watermark(time))));
        let output = input.zip(time).map(|(input, time)| Watermark { time, ..input });
        // Where trees are tracked, a spout's watermark already waits for what is in flight.
        let is_busy = self.recovery() != Recovery::Replay && self.ask(Bolt::is_busy) == Some(true);
        if let Some(watermark) = self.times.as_mut().and_then(|times| times.next_output(output, is_busy, self.out.now))
        {
            self.out.outbox.mark(Marker::Time(watermark));
        }
    }
}

/// Takes the timer that has been due for longest.
fn next_alarm(bolt: &mut dyn Bolt, wall: i64, watermark: i64) -> Result<Option<Alarm>> {
    let (mut place, mut first) = (0, None::<(i64, usize)>);
    bolt.each_state(|_, state| {
        place += 1;
        let due = state.timers().and_then(|timers| {
            timers.earliest().filter(|at| *at <= if timers.domain() == TimeDomain::Event { watermark } else { wall })
        });
        first = first.into_iter().chain(due.map(|at| (at, place))).min();
        Ok(())
    })?;
    let (mut place, mut alarm) = (0, None);
    bolt.each_state(|_, state| {
        place += 1;
        if first.is_some_and(|(_, chosen)| chosen == place) {
            alarm = state.timers().and_then(crate::Timers::pop);
        }
        Ok(())
    })?;
    Ok(alarm)
}
