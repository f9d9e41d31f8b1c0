//! Keeps each side's tuples for as long as a partner may come, and emits a pair as soon as it has both.

use std::collections::VecDeque;

use gale_dataplane::{Alarm, Bolt, Context, Field, KeyFields, Keyed, Output, OwnedKey, Result, States, Tuple, Value};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Kind, LEFT, Options, RIGHT, Reach, Side};
use crate::clock::{Clock, emit_late};
use crate::kept::Kept;

pub(super) struct Join {
    options: Options,
    state_name: String,
    keys: Keyed<Waiting>,
    clock: Clock,
    /// For each input, its side and the fields that are selected from it.
    inputs: Vec<(Side, Vec<Field>)>,
    layout: Layout,
}

/// One key's tuples on each side, in the order of their times.
#[derive(Default, Serialize, Deserialize)]
struct Waiting([VecDeque<Half>; 2]);

#[derive(Serialize, Deserialize)]
struct Half {
    time: i64,
    selected: Kept,
    paired: bool,
}

/// How results are put together.
struct Layout {
    reach: Reach,
    kind: Kind,
    /// The side of each selected field.
    sides: Vec<Side>,
}

impl Waiting {
    /// When the next of them can go.
    fn awaited(&self, reach: Reach) -> Option<i64> {
        [LEFT, RIGHT].into_iter().filter_map(|side| Some(reach.partners(side, self.0[side].front()?.time).end)).min()
    }
}

impl Layout {
    fn emit(&self, key: &OwnedKey, left: &Half, right: Option<&Half>, out: &mut Output) {
        let mut row: SmallVec<[Value<'_>; 8]> = key.values().collect();
        row.extend(
            self.reach.window(left.time).into_iter().flat_map(|window| [window.start, window.end].map(Value::Int)),
        );
        let mut halves = [Some(left), right].map(|half| half.map(|half| half.selected.items()));
        row.extend(
            self.sides.iter().map(|side| halves[*side].as_mut().and_then(Iterator::next).unwrap_or(Value::Null)),
        );
        // By the time of a replay, the partner may have gone.
        out.emit_from_state(row.as_slice());
    }

    /// No more partners can come for this tuple.
    fn release(&self, key: &OwnedKey, side: Side, half: &Half, out: &mut Output) {
        if self.kind == Kind::Left && side == LEFT && !half.paired {
            self.emit(key, half, None, out);
        }
    }
}

impl Join {
    pub fn new(options: Options) -> Self {
        let key = KeyFields::from(&options.by).or_from(&options.right, options.key(RIGHT));
        let sides = options.selected().map(|(_, (side, _))| side).collect();
        Self {
            state_name: options.state_name(),
            keys: Keyed::by(key.clone()),
            clock: Clock::new(key, options.lag(), options.time.as_ref()),
            inputs: Vec::new(),
            layout: Layout { reach: options.reach(), kind: options.kind, sides },
            options,
        }
    }
}

impl Bolt for Join {
    fn prepare(&mut self, context: &mut Context) -> Result {
        let options = &self.options;
        self.clock.prepare(context, |from| options.time(options.side_of(from)));
        let fields = |side| options.fields_of(side).iter().map(|field| context.field(field)).collect();
        let sides = context.inputs().map(|input| options.side_of(&input.component));
        self.inputs = sides.map(|side| (side, fields(side))).collect();
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.add(&self.state_name, &mut self.keys);
        self.clock.list(states);
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let Self { keys, clock, layout, inputs, .. } = self;
        let (time, reach) = (clock.read(input, out)?, layout.reach);
        if reach.is_late(time, clock.horizon(out)) {
            return emit_late(input, out);
        }
        let (key, (side, fields)) = (keys.key(input)?, &inputs[input.input().index]);
        let selected = fields.iter().map(|field| input.get(field)).collect::<Result<SmallVec<[_; 8]>>>()?;
        let mut half = Half { time, selected: Kept::new(selected.as_slice())?, paired: false };
        if key.values().any(|value| value == Value::Null) {
            layout.release(&key, *side, &half, out);
            return Ok(());
        }
        let (waiting, times) = (keys.entry(&key)?, reach.partners(*side, time));
        clock.await_end(&key, waiting.awaited(reach), times.end)?;
        let others = &mut waiting.0[1 - side];
        let first = others.partition_point(|other| other.time < times.start);
        for other in others.range_mut(first..).take_while(|other| other.time < times.end) {
            (half.paired, other.paired) = (true, true);
            let (left, right) = if *side == LEFT { (&half, &*other) } else { (&*other, &half) };
            layout.emit(&key, left, Some(right), out);
        }
        let own = &mut waiting.0[*side];
        own.insert(own.partition_point(|other| other.time <= time), half);
        Ok(())
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        let (key, reached, reach) = (&alarm.key, self.clock.reached(alarm), self.layout.reach);
        let Some(waiting) = self.keys.get_mut(key)? else { return Ok(()) };
        for side in [LEFT, RIGHT] {
            while let Some(half) = waiting.0[side].pop_front_if(|half| reach.partners(side, half.time).end <= reached) {
                self.layout.release(key, side, &half, out);
            }
        }
        match waiting.awaited(reach) {
            Some(end) => self.clock.await_end(key, None, end),
            None => self.keys.remove(key).map(drop),
        }
    }

    fn output_watermark(&self, input: i64) -> i64 {
        self.clock.onward(input, |horizon| match self.layout.reach {
            Reach::Window(grid) => self.clock.earliest_read(grid.first_end(horizon), grid.length),
            Reach::Interval { before, after } => horizon - before.max(after),
        })
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        while let Some(alarm) = self.clock.pop() {
            self.alarm(&alarm, out)?;
        }
        Ok(())
    }
}
