//! Finds a CSV file's header and delimiter, and takes the wanted columns from each row.

use gale_dataplane::Value;

use super::layout::Layout;
use crate::records::csv::{Cells, Splitter};
use crate::records::{Malformed, Record};

const DELIMITERS: [u8; 4] = *b",;\t|";
const TOTAL_LABELS: [&str; 4] = ["total", "totals", "grandtotal", "sum"];
/// How many lines of title may come before the header, not counting empty ones.
const MOST_TITLE_LINES: usize = 100;

/// Where the fields are in a file's rows.
pub(super) struct Columns {
    places: Vec<usize>,
    /// Empty if the file has none.
    header: Vec<String>,
    /// How many cells a row has, not counting empty ones at the end.
    width: usize,
    /// Whether the file puts spaces around its cells.
    padded: bool,
}

/// A file's start, up to its first row of data.
pub(super) struct Heading {
    pub columns: Columns,
    pub splitter: Splitter,
    pub length: usize,
    pub lines: u64,
}

/// `None` if the bytes do not show it yet or, if they have `ended`, have nothing in them.
pub(super) fn find(bytes: &[u8], ended: bool, layout: &Layout) -> Result<Option<Heading>, String> {
    let fields = layout.decoder.fields();
    if !layout.has_header {
        let width = fields.len();
        let columns = Columns { places: (0..width).collect(), header: Vec::new(), width, padded: false };
        let splitter = Splitter::new(layout.delimiter.unwrap_or(b','));
        return Ok(Some(Heading { columns, splitter, length: 0, lines: 0 }));
    }
    let delimiters = layout.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let mut splitters: Vec<_> = delimiters.iter().copied().map(Splitter::new).collect();
    let (mut at, mut lines, mut titles) = (0, 0, 0);
    let mut closest: Option<Candidate> = None;
    while titles <= MOST_TITLE_LINES && (at < bytes.len() || !ended) {
        let candidates = splitters.iter_mut().filter_map(|it| Candidate::read(it, &bytes[at..], ended, lines, fields));
        // Of equally good delimiters, the first is the likeliest.
        let Some(best) = candidates.rev().max_by_key(Candidate::merit) else { return Ok(None) };
        (at, lines) = (at + best.length, lines + best.lines);
        if best.missing.is_empty() {
            let splitter = Splitter::new(best.delimiter);
            return Ok(Some(Heading { columns: Columns::new(best.cells, fields)?, splitter, length: at, lines }));
        }
        if best.cells.iter().any(|cell| !cell.trim().is_empty()) {
            titles += 1;
            closest = closest.filter(|earlier| earlier.merit() >= best.merit()).or(Some(best));
        }
    }
    closest.map_or(Ok(None), |Candidate { line, cells, missing, .. }| {
        Err(format!(
            "no header has the columns [{}]: the closest is line {line}, [{:.300}], which lacks [{}]; \
             if the file has no header, set `header: false`",
            fields.join(", "),
            cells.join(", "),
            missing.join(", ")
        ))
    })
}

/// A row that may be the header.
struct Candidate {
    delimiter: u8,
    line: u64,
    length: usize,
    lines: u64,
    cells: Vec<String>,
    missing: Vec<String>,
}

impl Candidate {
    fn read(splitter: &mut Splitter, bytes: &[u8], ended: bool, lines_before: u64, fields: &[String]) -> Option<Self> {
        let delimiter = splitter.delimiter;
        let row = splitter.split(bytes, ended)?;
        let cells: Vec<_> = match row.cells {
            Ok(cells) => cells.iter().map(str::to_owned).collect(),
            Err(cause) => vec![format!("({cause})")],
        };
        let names: Vec<_> = cells.iter().map(|cell| essence(cell)).collect();
        let missing = fields.iter().filter(|field| !names.contains(&essence(field))).cloned().collect();
        Some(Self { delimiter, line: lines_before + 1, length: row.length, lines: row.lines, cells, missing })
    }

    fn merit(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.missing.len()), self.cells.len())
    }
}

/// What `Order ID`, `order_id` and `orderId` have in common.
fn essence(name: &str) -> String {
    let letters: String = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if letters.is_empty() { name.trim().to_owned() } else { letters }
}

impl Columns {
    fn new(header: Vec<String>, fields: &[String]) -> Result<Self, String> {
        let place = |field: &String| {
            let only = |fits: &dyn Fn(&str) -> bool| {
                let mut places = (0..header.len()).filter(|place| fits(&header[*place]));
                places.next().filter(|_| places.next().is_none())
            };
            let place = only(&|name| name.trim() == field).or_else(|| only(&|name| essence(name) == essence(field)));
            place.ok_or_else(|| format!("several columns of its header could be `{field}`; rename all but one"))
        };
        let places = fields.iter().map(place).collect::<Result<_, _>>()?;
        let width = header.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
        let padded = width > 1 && header[1..width].iter().all(|name| name.starts_with(' '));
        Ok(Self { places, header, width, padded })
    }

    /// Fills an empty record, and says whether the row held one. An empty row and a repeated header do not.
    #[inline]
    pub fn pick<'a>(&self, cells: Cells<'a>, record: &mut Record<'a>) -> Result<bool, Malformed> {
        let is_empty = |cell: &str| cell.trim_ascii_start().is_empty();
        if cells.iter().all(is_empty) || self.is_header(cells) {
            return Ok(false);
        }
        let is_whole = cells.len() == self.width || cells.len() == self.header.len();
        if !is_whole && (cells.len() < self.width || !cells.iter().skip(self.width).all(is_empty)) {
            let source = if self.header.is_empty() { "`fields` names" } else { "the header has" };
            return Err(Malformed(format!("it has {} columns, and {source} {}", cells.len(), self.width)));
        }
        for place in &self.places {
            let cell = cells.get(*place);
            record.push(Value::Text(if self.padded { unpadded(cell) } else { cell }));
        }
        Ok(true)
    }

    /// Joined files repeat it. With one column, it cannot be told from data.
    #[inline]
    fn is_header(&self, cells: Cells<'_>) -> bool {
        self.header.get(1).is_some_and(|second| second == cells.get(1))
            && cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(self.header.iter().map(String::as_str))
    }
}

/// Refuses a last row that adds up the others, which would count everything twice.
#[cold]
pub(super) fn refuse_totals(cells: Cells<'_>) -> Result<Cells<'_>, Malformed> {
    let mut filled = cells.iter().filter(|cell| !cell.trim().is_empty());
    let has_label = filled.next().is_some_and(|label| TOTAL_LABELS.contains(&essence(label).as_str()));
    let mut rest = filled.peekable();
    if has_label && rest.peek().is_some() && rest.all(|cell| !cell.contains(char::is_alphabetic)) {
        return Err(Malformed("it looks like the totals of the rows above it".to_owned()));
    }
    Ok(cells)
}

/// A space before a quote has kept the parser from seeing it.
fn unpadded(cell: &str) -> &str {
    let quoted = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"')?.strip_suffix('"'));
    quoted.unwrap_or(cell.trim())
}
