//! Places a directed graph in columns, left to right. The result depends on the graph's shape alone.
//!
//! Nodes take the even columns. An edge that leads forward gets a place of its own in every column that it crosses,
//! so it never runs through a node, and its label covers nothing. An edge that closes a cycle returns underneath.

pub(super) const NODE_WIDTH: f64 = 164.0;
pub(super) const NODE_HEIGHT: f64 = 76.0;
pub(super) const LABEL_WIDTH: f64 = 96.0;
/// How far to the side of a node a returning edge runs.
pub(super) const TURN: f64 = 18.0;
const LABEL_HEIGHT: f64 = 36.0;
const COLUMN_GAP: f64 = 36.0;
const ROW_GAP: f64 = 16.0;
const MARGIN: f64 = 24.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    /// The centres of the edge's places, of which there is at least one. The first holds its label.
    Forward(Vec<Point>),
    /// The centre of the edge's label, in a lane below everything else.
    Back(Point),
}

pub(super) struct Layout {
    pub width: f64,
    pub height: f64,
    /// Each node's centre.
    pub nodes: Vec<Point>,
    /// Each edge's way.
    pub routes: Vec<Route>,
}

/// A node, or an edge's place in one column.
struct Place {
    column: usize,
    height: f64,
    /// The places in the column before that lead here.
    sources: Vec<usize>,
    y: f64,
}

impl Place {
    fn centre(&self) -> Point {
        let pitch = (NODE_WIDTH + LABEL_WIDTH) / 2.0 + COLUMN_GAP;
        Point { x: MARGIN + NODE_WIDTH / 2.0 + self.column as f64 * pitch, y: self.y }
    }
}

/// Lays out nodes `0..count`. Cycles are cut where a walk from the lowest-numbered nodes closes them.
pub(super) fn lay_out(count: usize, edges: &[(usize, usize)]) -> Layout {
    let columns = columns(count, edges);
    let node = |&column| Place { column, height: NODE_HEIGHT, sources: Vec::new(), y: 0.0 };
    let mut places: Vec<Place> = columns.iter().map(node).collect();
    let mut ways = Vec::new();
    for &(from, to) in edges {
        let first = places.len();
        let mut source = from;
        for column in columns[from] + 1..columns[to] {
            places.push(Place { column, height: LABEL_HEIGHT, sources: vec![source], y: 0.0 });
            source = places.len() - 1;
        }
        if source != from {
            places[to].sources.push(source);
        }
        ways.push(first..places.len());
    }
    // The second pass knows where each place leads, and so uncrosses edges that leave the same node.
    for _ in 0..2 {
        (0..=columns.iter().copied().max().unwrap_or(0)).for_each(|column| stack(&mut places, column));
    }

    let top = places.iter().map(|place| place.y - place.height / 2.0).fold(f64::INFINITY, f64::min);
    places.iter_mut().for_each(|place| place.y += MARGIN - top);
    let mut bottom = places.iter().map(|place| place.y + place.height / 2.0).fold(0.0, f64::max);
    let nodes: Vec<Point> = places[..count].iter().map(Place::centre).collect();
    let route = |(way, &(from, to)): (std::ops::Range<usize>, &(usize, usize))| {
        if way.is_empty() {
            bottom += ROW_GAP + LABEL_HEIGHT;
            Route::Back(Point { x: (nodes[from].x + nodes[to].x) / 2.0, y: bottom - LABEL_HEIGHT / 2.0 })
        } else {
            Route::Forward(places[way].iter().map(Place::centre).collect())
        }
    };
    let routes = ways.into_iter().zip(edges).map(route).collect();
    let right = nodes.iter().map(|node| node.x + NODE_WIDTH / 2.0).fold(0.0, f64::max);
    Layout { width: right + MARGIN, height: bottom + MARGIN, nodes, routes }
}

/// Each node's column: twice the length of the longest path to it, once cycles are cut.
fn columns(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    fn walk(node: usize, edges: &[(usize, usize)], seen: &mut [bool], finished: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[node], true) {
            edges.iter().filter(|edge| edge.0 == node).for_each(|edge| walk(edge.1, edges, seen, finished));
            finished.push(node);
        }
    }
    let (mut seen, mut finished) = (vec![false; count], Vec::new());
    (0..count).for_each(|node| walk(node, edges, &mut seen, &mut finished));

    // In this order, only an edge that closes a cycle leads to a node that is already settled.
    let (mut columns, mut settled) = (vec![0; count], vec![false; count]);
    for &node in finished.iter().rev() {
        settled[node] = true;
        for &(_, to) in edges.iter().filter(|&&(from, to)| from == node && !settled[to]) {
            columns[to] = columns[to].max(columns[node] + 2);
        }
    }
    columns
}

/// Puts each place of a column as near to level with its sources as its neighbours allow.
fn stack(places: &mut [Place], column: usize) {
    let level = |place: &Place| {
        place.sources.iter().map(|&source| places[source].y).sum::<f64>() / place.sources.len().max(1) as f64
    };
    let members = places.iter().enumerate().filter(|(_, place)| place.column == column);
    let mut wishes: Vec<(usize, f64)> = members.map(|(index, place)| (index, level(place))).collect();
    let mut onward = vec![0.0; places.len()];
    for next in places.iter().filter(|place| place.column == column + 1) {
        next.sources.iter().for_each(|&source| onward[source] = next.y);
    }
    wishes.sort_by(|a, b| a.1.total_cmp(&b.1).then(f64::total_cmp(&onward[a.0], &onward[b.0])));

    let (mut free_from, mut pushed) = (f64::NEG_INFINITY, 0.0);
    for &(index, wish) in &wishes {
        let place = &mut places[index];
        place.y = wish.max(free_from + place.height / 2.0);
        free_from = place.y + place.height / 2.0 + ROW_GAP;
        pushed += place.y - wish;
    }
    let lift = (pushed / wishes.len().max(1) as f64).round();
    wishes.iter().for_each(|&(index, _)| places[index].y -= lift);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_a_straight_line_whatever_its_numbering() {
        let nodes = lay_out(3, &[(2, 1), (0, 2)]).nodes;
        assert!(nodes[0].x < nodes[2].x && nodes[2].x < nodes[1].x);
        assert!(nodes.iter().all(|node| node.y == nodes[0].y));
    }

    #[test]
    fn only_the_edges_that_close_a_cycle_return_underneath() {
        let layout = lay_out(3, &[(0, 1), (1, 2), (2, 1), (2, 2)]);
        let back: Vec<bool> = layout.routes.iter().map(|route| matches!(route, Route::Back(_))).collect();
        assert_eq!(back, [false, false, true, true]);
    }

    #[test]
    fn nothing_overlaps_or_leaves_the_picture() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let count = random.usize(1..10);
            let edges: Vec<_> =
                (0..random.usize(0..16)).map(|_| (random.usize(..count), random.usize(..count))).collect();
            let layout = lay_out(count, &edges);
            let mut boxes: Vec<_> = layout.nodes.iter().map(|&at| (at, NODE_WIDTH, NODE_HEIGHT)).collect();
            for route in &layout.routes {
                let places = match route {
                    Route::Forward(places) => places.as_slice(),
                    Route::Back(label) => std::slice::from_ref(label),
                };
                boxes.extend(places.iter().map(|&at| (at, LABEL_WIDTH, LABEL_HEIGHT)));
            }
            for (index, &(at, width, height)) in boxes.iter().enumerate() {
                assert!(at.x >= width / 2.0 && at.x + width / 2.0 <= layout.width, "{edges:?}");
                assert!(at.y >= height / 2.0 && at.y + height / 2.0 <= layout.height, "{edges:?}");
                for &(other, other_width, other_height) in &boxes[..index] {
                    let apart = (at.x - other.x).abs() >= (width + other_width) / 2.0
                        || (at.y - other.y).abs() >= (height + other_height) / 2.0;
                    assert!(apart, "{edges:?}");
                }
            }
        }
    }
}
