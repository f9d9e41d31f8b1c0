//! `filter`, `map`, `route` and `parse`, each beside the same logic as a Rust bolt.
//!
//! A rate is the bolt's own: tuples over the time that it spent executing them, emitting included. The spout and
//! the sink share the cores, and would hide the difference.

use gale::{Next, Output, Spout, SpoutOutput, Topology, Tuple, json};
use regex::Regex;
use serde_json::Value as Json;

use crate::Result;
use crate::files::{FIELDS, Request, request};
use crate::pairs::{Options, Run, compare, print_heading, sum_over};

const DISTINCT_REQUESTS: u32 = 3000;
const PATTERN: &str = r#""url":"(?<url>[^"]+)".*"status":(?<status>\d+)"#;

/// Emits requests as fields, or as lines of JSON.
struct Source {
    requests: Vec<(Request<String>, String)>,
    as_lines: bool,
    left: u32,
}

impl Spout for Source {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> gale::Result<Next> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(Next::End) };
        self.left = left;
        match &self.requests[(left % DISTINCT_REQUESTS) as usize] {
            (_, line) if self.as_lines => out.emit([line]),
            (it, _) => out.emit((&it.url, &it.user, it.time, it.status, it.seconds)),
        }
        Ok(Next::Poll)
    }

    fn may_block(&self) -> bool {
        false
    }
}

/// A built-in, and what its peer declares. The sink reads the first stream, whose first field is text.
struct Case<'a> {
    name: &'a str,
    type_name: &'a str,
    options: Json,
    streams: &'a [&'a str],
    fields: &'a [&'a str],
}

/// Prints a Markdown table.
pub fn run(options: &Options) -> Result<()> {
    let case = |name, type_name, options, fields| Case { name, type_name, options, streams: &["default"], fields };
    print_heading("Bolt", "Rust bolt");

    let test = json!({ "where": "status >= 500 && url.startsWith('/api')" });
    case("filter", "filter", test, &FIELDS).beside(options, |input, out| {
        if input.int(3)? >= 500 && input.text(0)?.starts_with("/api") {
            out.emit(input);
        }
        Ok(())
    })?;

    let fields =
        json!({ "fields": { "key": "user + ':' + url", "millis": "seconds * 1000", "minute": "time / 60000" } });
    let mut key = String::new();
    case("map", "map", fields, &["key", "millis", "minute"]).beside(options, move |input, out| {
        key.clear();
        key.extend([input.text(1)?, ":", input.text(0)?]);
        out.emit((&key, input.float(4)? * 1000.0, input.int(2)? / 60_000));
        Ok(())
    })?;

    let tests = json!({ "streams": { "failed": "status >= 500", "slow": "seconds > 9" } });
    let route = Case { streams: &["failed", "slow", "default"], ..case("route", "route", tests, &FIELDS) };
    route.beside(options, |input, out| {
        let (failed, slow) = (input.int(3)? >= 500, input.float(4)? > 9.0);
        let streams = [("failed", failed), ("slow", slow), ("default", !failed && !slow)];
        streams.into_iter().filter(|(_, chosen)| *chosen).for_each(|(stream, _)| out.emit_on(stream, input));
        Ok(())
    })?;

    case("parse, JSON", "parse", json!({ "fields": FIELDS }), &FIELDS).beside(options, |input, out| {
        let it: Request<&str> = serde_json::from_str(input.text(0)?)?;
        out.emit((it.url, it.user, it.time, it.status, it.seconds));
        Ok(())
    })?;

    let pattern = Regex::new(PATTERN)?;
    let (mut found, parse) =
        (pattern.capture_locations(), json!({ "pattern": PATTERN, "types": { "status": "integer" } }));
    case("parse, regular expression", "parse", parse, &["url", "status"]).beside(options, move |input, out| {
        let line = input.text(0)?;
        pattern.captures_read(&mut found, line);
        let [url, status] = [1, 2].map(|group| found.get(group).map_or("", |(start, end)| &line[start..end]));
        out.emit((url, status.parse::<i64>()?));
        Ok(())
    })
}

impl Case<'_> {
    fn beside<F>(&self, options: &Options, execute: F) -> Result<()>
    where
        F: FnMut(&Tuple<'_>, &mut Output) -> gale::Result + Clone + Send + Sync + 'static,
    {
        let built_in = |topology: &mut Topology| {
            topology.builtin_bolt("tested", self.type_name, self.options.clone()).shuffle_grouping("source");
        };
        let rust = |topology: &mut Topology| {
            let bolt = topology.bolt_fn("tested", execute.clone()).shuffle_grouping("source");
            self.streams.iter().fold(bolt, |bolt, stream| bolt.emits_on(stream, self.fields.iter().copied()));
        };
        compare(self.name, options, || self.measure(options, built_in), || self.measure(options, rust))
    }

    fn measure(&self, options: &Options, add_bolt: impl Fn(&mut Topology)) -> Result<Run> {
        let (mut topology, as_lines, left) = (Topology::new("expressions"), self.type_name == "parse", options.records);
        topology.set("topology.guarantee", "at-most-once");
        let source =
            move || Source { requests: (0..DISTINCT_REQUESTS).map(request).map(with_line).collect(), as_lines, left };
        topology.spout("source", source).emits(if as_lines { &["line"][..] } else { &FIELDS }.iter().copied());
        add_bolt(&mut topology);
        let (run, figures) = sum_over(topology, self.streams[0], |result| Ok(result.text(0)?.len() as i64))?;
        Ok(Run { seconds: figures.counts.execute_nanos as f64 / 1e9, ..run })
    }
}

fn with_line(request: Request<String>) -> (Request<String>, String) {
    let line = serde_json::to_string(&request).unwrap_or_default();
    (request, line)
}
