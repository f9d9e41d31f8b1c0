//! Session windows.

use std::collections::VecDeque;

use gale_dataplane::{Alarm, Bolt, Context, Output, Result, States, Stored, Tuple};
use serde::{Deserialize, Serialize};

use super::summary::Summary;
use super::{Aggregate, Keeper};
use crate::clock::emit_late;

pub(super) struct Sessions<A: Aggregate> {
    pub keeper: Keeper<A, Open<A::Partial>>,
    pub gap: i64,
}

/// One key's sessions, in order and apart.
#[derive(Default, Serialize, Deserialize)]
#[serde(bound = "P: Stored")]
pub(super) struct Open<P> {
    /// The end that its timer is set for. A session that grows leaves the timer alone until it goes off.
    awaited: Option<i64>,
    sessions: VecDeque<Session<P>>,
}

#[derive(Serialize, Deserialize)]
struct Session<P> {
    start: i64,
    /// A gap after its last tuple.
    end: i64,
    summary: Summary<P>,
}

impl<P> Open<P> {
    /// The place of the first session that ends after a time.
    fn after(&self, time: i64) -> usize {
        self.sessions.partition_point(|session| session.end <= time)
    }
}

impl<A: Aggregate> Bolt for Sessions<A> {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.keeper.prepare(context)
    }

    fn state(&mut self, states: &mut States<'_>) {
        self.keeper.list(states);
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let Keeper { keys, clock, summarizer, .. } = &mut self.keeper;
        let start = clock.read(input, out)?;
        let end = start + self.gap;
        if let Some(open) = keys.get_mut(input)?
            && let index = open.after(start)
            && open.sessions.get(index).is_some_and(|session| session.start < end)
        {
            summarizer.add(&mut open.sessions[index].summary, input)?;
            let bridges = open.sessions.get(index + 1).is_some_and(|next| next.start < end);
            let next = if bridges { open.sessions.remove(index + 1) } else { None };
            let session = &mut open.sessions[index];
            (session.start, session.end) = (session.start.min(start), session.end.max(end));
            if let Some(next) = next {
                summarizer.merge(&mut session.summary, &next.summary);
                session.end = next.end;
            }
            return Ok(());
        }
        if end <= clock.horizon(out) {
            return emit_late(input, out);
        }
        let summary = summarizer.single(input)?;
        let open = keys.entry(input)?;
        clock.await_end(input, open.awaited, end)?;
        open.awaited = Some(open.awaited.map_or(end, |awaited| awaited.min(end)));
        open.sessions.insert(open.after(start), Session { start, end, summary });
        Ok(())
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        let Keeper { keys, clock, .. } = &mut self.keeper;
        let (key, reached) = (&alarm.key, clock.reached(alarm));
        let Some(open) = keys.get_mut(key)? else { return Ok(()) };
        let ended = open.sessions.pop_front_if(|session| session.end <= reached);
        open.awaited = open.sessions.front().map(|session| session.end);
        match open.awaited {
            Some(end) => clock.await_end(key, None, end)?,
            None => drop(keys.remove(key)?),
        }
        ended.map_or(Ok(()), |Session { start, end, summary }| self.keeper.emit(key, start..end, summary.into(), out))
    }

    fn output_watermark(&self, input: i64) -> i64 {
        self.keeper.clock.onward(input, |horizon| horizon + 1)
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        while let Some(alarm) = self.keeper.clock.pop() {
            self.alarm(&alarm, out)?;
        }
        Ok(())
    }
}
