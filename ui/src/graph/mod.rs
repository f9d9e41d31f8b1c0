//! Draws a topology's components and streams as SVG.

mod layout;

use gale_wire::api::{ComponentFigures, GraphEdge, TopologyPage};
use maud::{Markup, html};

use self::layout::{LABEL_WIDTH, NODE_HEIGHT, NODE_WIDTH, Point, Route, TURN, lay_out};
use crate::text;

/// Past these sizes a picture says less than the tables, and is slow to draw each second.
const MOST_COMPONENTS: usize = 100;
const MOST_STREAMS: usize = 300;
/// A wider picture scrolls, since its text would be too small if it shrank to fit.
const WIDEST_THAT_SHRINKS: f64 = 1500.0;
/// The capacity from which a bolt is marked as the likely bottleneck.
const BUSY: f64 = 0.9;

pub(crate) fn draw(page: &TopologyPage) -> Markup {
    let ids: Vec<&str> = page.components().map(|(id, _)| id).collect();
    if ids.len() > MOST_COMPONENTS || page.edges.len() > MOST_STREAMS {
        return html! { p.card.empty.muted {
            "A graph of more than " (MOST_COMPONENTS) " components or " (MOST_STREAMS) " streams is not drawn."
        } };
    }
    let index = |id: &str| ids.iter().position(|known| *known == id);
    let (edges, ends): (Vec<&GraphEdge>, Vec<(usize, usize)>) =
        page.edges.iter().filter_map(|edge| Some((edge, (index(&edge.from)?, index(&edge.to)?)))).unzip();
    let layout = lay_out(ids.len(), &ends);
    let (spout_places, bolt_places) = layout.nodes.split_at(page.spouts.len());
    let (width, height) = (layout.width, layout.height.ceil());
    html! {
        div.card.scrolls tabindex="0" {
            svg.graph.shrinks[width <= WIDEST_THAT_SHRINKS] width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) } role="img" aria-label="The topology's components and streams" {
                marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="9" markerHeight="9"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for ((edge, &(from, to)), route) in edges.iter().zip(&ends).zip(&layout.routes) {
                    (stream(edge, layout.nodes[from], layout.nodes[to], route))
                }
                @for (spout, &at) in page.spouts.iter().zip(spout_places) {
                    (component(&spout.spout_id, &spout.figures, None, at))
                }
                @for (bolt, &at) in page.bolts.iter().zip(bolt_places) {
                    (component(&bolt.bolt_id, &bolt.figures, Some(bolt.timings.capacity.0), at))
                }
            }
        }
    }
}

/// A component's box. Only a bolt has a capacity.
fn component(id: &str, figures: &ComponentFigures, capacity: Option<f64>, centre: Point) -> Markup {
    let (role, rate) = match capacity {
        None => ("spout", figures.rates.emitted),
        Some(_) => ("bolt", figures.rates.executed),
    };
    let kind = figures.type_name.as_ref().map_or_else(|| role.into(), |type_name| format!("{type_name} {role}"));
    let busy = capacity.is_some_and(|capacity| capacity >= BUSY);
    html! {
        g.component.(role).busy[busy].failing[figures.rates.failed > 0.0]
            transform={ "translate(" (centre.x - NODE_WIDTH / 2.0) " " (centre.y - NODE_HEIGHT / 2.0) ")" } {
            title { (id) @if !figures.last_error.is_empty() { "\nLast error: " (figures.last_error) } }
            rect width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="10" {}
            text.id x="12" y="22" { (shorten(id, 16)) }
            text.small x="12" y="39" { (kind) " ×" (figures.tasks) }
            text.rate x="12" y="63" { (text::rate(rate)) }
            @if let Some(capacity) = capacity {
                text.small.capacity x=(NODE_WIDTH - 12.0) y="63" { (text::percent(capacity)) " busy" }
            }
        }
    }
}

fn stream(edge: &GraphEdge, from: Point, to: Point, route: &Route) -> Markup {
    let start = Point { x: from.x + NODE_WIDTH / 2.0, y: from.y };
    let end = Point { x: to.x - NODE_WIDTH / 2.0, y: to.y };
    let (path, label) = match route {
        Route::Forward(places) => (forward_path(start, places, end), places.first().copied().unwrap_or(start)),
        Route::Back(label) => (back_path(start, label.y, end), *label),
    };
    let mut about = edge.grouping.to_lowercase().replace('_', " ");
    if !edge.fields.is_empty() {
        about = format!("{about}({})", edge.fields.join(", "));
    }
    if edge.stream != "default" {
        about = format!("{}: {about}", edge.stream);
    }
    html! {
        g.stream.flowing[edge.rate > 0.0] {
            title { (edge.from) " → " (edge.to) ", " (about) ": " (text::count(edge.executed)) " tuples" }
            path d=(path) marker-end="url(#arrow)" {}
            text.rate x=(label.x) y=(label.y - 7.0) { (text::rate(edge.rate)) }
            text.small x=(label.x) y=(label.y + 16.0) { (shorten(&about, 21)) }
        }
    }
}

/// Runs level through each place, and curves between them.
fn forward_path(start: Point, places: &[Point], end: Point) -> String {
    let mut path = format!("M{} {}", start.x, start.y);
    let mut at = start;
    // Every second place lies in a column of nodes, which is wider than a column of labels.
    let widths = [LABEL_WIDTH - 24.0, NODE_WIDTH].into_iter().cycle();
    let arrow = Point { x: end.x - 4.0, y: end.y };
    for (&centre, width) in places.iter().zip(widths).chain([(&arrow, 8.0)]) {
        let (left, right, y) = (centre.x - width / 2.0, centre.x + width / 2.0, centre.y);
        let middle = (at.x + left) / 2.0;
        path += &format!("C{middle} {} {middle} {y} {left} {y}H{right}", at.y);
        at = Point { x: right, y };
    }
    path
}

/// Goes down to a lane, back along it and up again, with round corners. It leaves and arrives below the middle of
/// each node's side, where forward edges do not.
fn back_path(start: Point, lane: f64, end: Point) -> String {
    let (right, left) = (start.x + TURN, end.x - TURN);
    let (leaves, arrives) = (start.y + NODE_HEIGHT / 4.0, end.y + NODE_HEIGHT / 4.0);
    let down = format!("M{} {leaves}H{}q8 0 8 8V{}q0 8 -8 8", start.x, right - 8.0, lane - 8.0);
    format!("{down}H{}q-8 0 -8 -8V{}q0 -8 8 -8H{}", left + 8.0, arrives + 8.0, end.x)
}

/// SVG does not clip text. The whole of it is in the element's tooltip.
fn shorten(text: &str, most: usize) -> String {
    if text.chars().count() <= most { text.into() } else { text.chars().take(most - 1).chain(['…']).collect() }
}
