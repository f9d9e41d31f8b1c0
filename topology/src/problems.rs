//! Mistakes in a topology, and how they are collected and worded.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Source, limits};

/// One mistake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The included file that it is in, or `None` for the topology's own.
    pub file: Option<String>,
    /// Its line, counted from 1, if it came from a file.
    pub line: Option<u32>,
    /// What is wrong, and what to do.
    pub cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}, line {line}: {}", self.cause),
            (Some(file), None) => write!(f, "{file}: {}", self.cause),
            (None, Some(line)) => write!(f, "line {line}: {}", self.cause),
            (None, None) => f.write_str(&self.cause),
        }
    }
}

/// Why a topology or a setting is refused. It is shown as one line for each mistake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// A single mistake that has no line.
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self::at(&Source::default(), cause)
    }

    pub(crate) fn at(source: &Source, cause: impl Into<String>) -> Self {
        Self(vec![source.problem(cause.into())])
    }
}

/// The mistakes and remarks found so far.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    problems: Vec<Problem>,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn refuse(&mut self, source: &Source, cause: impl Into<String>) {
        if self.count() < limits::PROBLEMS {
            self.problems.push(source.problem(cause.into()));
        }
    }

    /// Refuses `name` as `{start} {name}`, followed by the nearest of `known` or else a list of them.
    pub fn unknown<'a>(&mut self, source: &Source, start: &str, name: &str, known: impl IntoIterator<Item = &'a str>) {
        // Looking for the nearest name is the slow part of refusing a file that is all mistakes.
        if self.count() < limits::PROBLEMS {
            self.refuse(source, unknown(start, name, known));
        }
    }

    pub fn count(&self) -> usize {
        self.problems.len()
    }

    /// Fails with the mistakes so far, in the order of their lines.
    pub fn stop_if_refused(&mut self) -> Result<(), Problems> {
        let mut problems = std::mem::take(&mut self.problems);
        problems.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        problems.dedup();
        if problems.is_empty() { Ok(()) } else { Err(Problems(problems)) }
    }
}

/// Says `{start} {name}`, followed by the nearest of `known` or else a list of them.
pub fn unknown<'a>(start: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let advice = match nearest(name, &known) {
        Some(near) => format!("; did you mean {}?", quoted(near)),
        None if known.is_empty() => "; there are none".to_owned(),
        None => format!("; choose from {}", listed(known)),
    };
    format!("{start} {}{advice}", quoted(name))
}

/// The known name that `name` is most likely a misspelling of.
fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    if name.len() > limits::LABEL_BYTES {
        return None;
    }
    let name = name.to_lowercase();
    let allowed = name.chars().count().div_ceil(3);
    let similar = known.iter().filter(|other| other.len().abs_diff(name.len()) <= name.len());
    let distances = similar.map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), *other));
    distances.filter(|(distance, _)| *distance <= allowed).min().map(|(_, other)| other)
}

/// A user's text as part of a message: on one line, and cut short.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 120;
    let shown = one_line(text.chars().take(SHOWN));
    let cut = if text.chars().nth(SHOWN).is_some() { "..." } else { "" };
    format!("`{shown}{cut}`")
}

/// Escapes line breaks and other control characters.
pub(crate) fn one_line(text: impl Iterator<Item = char>) -> String {
    text.map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Names as part of a message.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 24;
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN).map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
