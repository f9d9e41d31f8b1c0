//! Windows by key: what they are, and which bolt keeps each kind.

mod aggregates;
mod counted;
mod grid;
mod keeper;
mod options;
mod panes;
mod session;
mod summary;
mod timed;

use std::time::Duration;

use gale_dataplane::Bolt;
use gale_topology::{Description, OptionError, Traits};

pub(crate) use self::grid::Grid;
use self::keeper::Keeper;
pub(crate) use self::options::Options;
pub use self::summary::Aggregate;
use crate::builtin::{bad_option, reads};
use crate::clock::{self, WINDOW_END, WINDOW_START};
use crate::span::Span;

/// The most windows that one tuple can be in.
const MOST_SLIDES: i64 = 100_000;

/// How a stream is cut into windows. They have no key and follow processing time, until told otherwise.
///
/// Each result has the key's fields, `window_start`, `window_end`, the [`Aggregate`]'s fields, and then the
/// [distinct](Self::distinct) counts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Window {
    shape: Shape,
    by: Vec<String>,
    time: Option<String>,
    lag: Span,
    /// The name of each count, and the field whose values it counts.
    distinct: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Regular { length: Span, slide: Span },
    Session { gap: Span },
}

impl Window {
    fn new(shape: Shape) -> Self {
        Self { shape, by: Vec::new(), time: None, lag: Span::ZERO, distinct: Vec::new() }
    }

    /// One after another, aligned to the epoch.
    pub fn tumbling(length: Duration) -> Self {
        Self::sliding(length, length)
    }

    /// One starts at each multiple of `slide` since the epoch.
    pub fn sliding(length: Duration, slide: Duration) -> Self {
        Self::new(Shape::Regular { length: Span::Time(length), slide: Span::Time(slide) })
    }

    /// One lasts until its key has had no tuple for `gap`.
    pub fn session(gap: Duration) -> Self {
        Self::new(Shape::Session { gap: Span::Time(gap) })
    }

    /// A key's last `length` tuples, after every `slide` of them.
    pub fn counting(length: u64, slide: u64) -> Self {
        Self::new(Shape::Regular { length: Span::Tuples(length), slide: Span::Tuples(slide) })
    }

    /// Keeps separate windows for each value of these fields.
    pub fn by(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { by: fields.into_iter().map(Into::into).collect(), ..self }
    }

    /// Follows the event time in this field: milliseconds since 1970, or RFC 3339.
    pub fn time(self, field: impl Into<String>) -> Self {
        Self { time: Some(field.into()), ..self }
    }

    /// Waits this much longer, in event time, for tuples that are out of order.
    pub fn lag(self, lag: Duration) -> Self {
        Self { lag: Span::Time(lag), ..self }
    }

    /// Also emits, as `name`, how many different values other than null a field has.
    pub fn distinct(mut self, name: impl Into<String>, field: impl Into<String>) -> Self {
        self.distinct.push((name.into(), field.into()));
        self
    }

    /// What its bolt reads and emits.
    #[doc(hidden)]
    pub fn describe(&self, aggregate: &impl Aggregate) -> Result<Description, OptionError> {
        self.shape.check()?;
        clock::check_lag(self.lag, self.time.as_ref())?;
        let (results, counts) = (aggregate.fields(), self.distinct.iter().map(|(name, _)| name));
        let key = self.by.iter().map(String::as_str).chain([WINDOW_START, WINDOW_END]);
        let times: &[&str] = match self.shape {
            Shape::Regular { length: Span::Time(_), .. } => &[WINDOW_START, WINDOW_END],
            // A key's session may have started, and its count window may have paused, any time ago.
            Shape::Session { .. } => &[WINDOW_END],
            Shape::Regular { length: Span::Tuples(_), .. } => &[],
        };
        Ok(Description {
            streams: clock::streams(key.chain(results.iter().chain(counts).map(String::as_str))),
            reads: [reads("by", &self.by), reads("aggregates", self.distinct.iter().map(|(_, field)| field))].concat(),
            key: Some(self.by.clone()),
            time: reads("time", &self.time).pop(),
            emits_times: Some(times.iter().map(|&time| time.to_owned()).collect()),
            traits: Traits { stateful: true, restorable: true, ..Traits::default() },
            ..Description::default()
        })
    }

    /// One task's bolt.
    #[doc(hidden)]
    pub fn bolt(&self, aggregate: impl Aggregate) -> Box<dyn Bolt> {
        match self.shape {
            Shape::Regular { length: length @ Span::Time(_), slide } => {
                Box::new(timed::Timed::new(Keeper::new(self, aggregate), Grid::new(length, slide)))
            }
            Shape::Regular { length, slide } => {
                Box::new(counted::Counted { keeper: Keeper::new(self, aggregate), grid: Grid::new(length, slide) })
            }
            Shape::Session { gap } => {
                Box::new(session::Sessions { keeper: Keeper::new(self, aggregate), gap: gap.units() })
            }
        }
    }

    /// It holds all that the state's meaning depends on, so that state saved under other options is refused.
    fn state_name(&self, aggregate: &impl Aggregate) -> String {
        let shape = match self.shape {
            Shape::Regular { length, slide } => format!("windows of {length} every {slide}"),
            Shape::Session { gap } => format!("sessions with a gap of {gap}"),
        };
        let distinct = self.distinct.iter().map(|(_, field)| format!("distinct({field})"));
        let aggregates: Vec<String> = aggregate.definitions().into_iter().chain(distinct).collect();
        format!("{shape} {}: {}", clock::title(self.lag, self.time.as_ref()), aggregates.join(", "))
    }
}

impl Shape {
    fn check(self) -> Result<(), OptionError> {
        let (length, slide) = match self {
            Self::Regular { length, slide } => (length, slide),
            Self::Session { gap } => return gap.check_time("gap", 1),
        };
        length.check("length", 1)?;
        slide.check("slide", 1)?;
        let cause = if matches!(length, Span::Time(_)) != matches!(slide, Span::Time(_)) {
            "`length` and `slide` must both be durations, or both be tuples"
        } else if slide.units() > length.units() {
            "the slide must not be longer than the length, or some tuples would be in no window"
        } else if (length.units() - 1) / slide.units() >= MOST_SLIDES {
            &format!("each tuple would be in more than {MOST_SLIDES} windows; make the slide longer")
        } else {
            return Ok(());
        };
        Err(bad_option("slide", cause))
    }
}
