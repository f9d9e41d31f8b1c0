//! Keeps the secrets that this process has been given out of its errors and logs.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use gale_topology::secret_in_url;
use gale_wire::worker::SHORTEST_SECRET;
use memchr::memmem::Finder;
use parking_lot::RwLock;

const MASK: &[u8] = b"****";
/// A longer line is handed on in pieces.
const LONGEST_LINE: u64 = 16 << 10;
/// Old values stay hidden after a renewal, until this many newer texts have pushed them out.
const MOST_FORMS: usize = 16_384;

/// Every text that would give a secret away, oldest first.
static FORMS: RwLock<VecDeque<Finder<'static>>> = RwLock::new(VecDeque::new());

/// Output is handled a line at a time, so each line of a secret counts, as it is and as programs quote it.
fn forms_of(value: &str) -> Vec<String> {
    let password = |line: &str| {
        let (user, _) = line.split_once("://")?.1.rsplit_once('@')?;
        Some(user.split_once(':').map_or(user, |(_, password)| password).to_owned())
    };
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let mut forms = Vec::new();
    for part in value.lines().flat_map(|line| [Some(line.trim().to_owned()), password(line)]).flatten() {
        if part.len() >= SHORTEST_SECRET {
            let json = serde_json::Value::from(part.as_str()).to_string();
            forms.extend([unquoted(json), unquoted(format!("{part:?}")), secret_in_url(&part), part]);
        }
    }
    forms.extend((value.len() >= SHORTEST_SECRET).then(|| value.to_owned()));
    forms.sort();
    forms.dedup();
    forms
}

pub(crate) fn hide_from_now_on(value: &str) {
    let (forms, mut known) = (forms_of(value), FORMS.write());
    known.retain(|finder| !forms.iter().any(|form| form.as_bytes() == finder.needle()));
    known.extend(forms.iter().map(|form| Finder::new(form).into_owned()));
    let excess = known.len().saturating_sub(MOST_FORMS);
    known.drain(..excess);
}

/// Where secrets are, in order, with those that touch joined.
fn places(bytes: &[u8]) -> Vec<(usize, usize)> {
    let mut places = Vec::new();
    for finder in FORMS.read().iter() {
        places.extend(finder.find_iter(bytes).map(|start| (start, start + finder.needle().len())));
    }
    places.sort_unstable();
    places.dedup_by(|next, last| (next.0 <= last.1).then(|| last.1 = last.1.max(next.1)).is_some());
    places
}

pub(crate) fn hidden_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    let (mut shown, mut from) = (Vec::new(), 0);
    for (start, end) in places(bytes) {
        shown.extend([&bytes[from..start], MASK].concat());
        from = end;
    }
    if from == 0 { bytes.into() } else { [&shown, &bytes[from..]].concat().into() }
}

/// The text, with `****` in place of each of the topology's secrets.
///
/// Errors and logs get this without asking. Call it before cutting a text short, which could leave half of a secret.
pub fn hide_secrets(text: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(&hidden_bytes(text.as_ref())).into_owned()
}

/// Hands on each line of a program's output until it ends, with the topology's secrets hidden.
pub fn lines_without_secrets(output: impl Read, mut take: impl FnMut(&[u8])) {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        let mut cut = line.len();
        if !line.ends_with(b"\n") {
            // The end of a piece may be the start of a secret.
            cut = cut.saturating_sub(FORMS.read().iter().map(|finder| finder.needle().len()).max().unwrap_or(0));
            cut = places(&line).into_iter().find(|(start, end)| (*start..*end).contains(&cut)).map_or(cut, |it| it.1);
        }
        if cut > 0 {
            take(&hidden_bytes(line.drain(..cut).as_slice()));
        }
    }
    if !line.is_empty() {
        take(&hidden_bytes(&line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_as_it_is_quoted_and_in_parts() {
        ["p@ss\"wörd", "redis://me:inner-one@host", "first-line\r\nsecond-line"].into_iter().for_each(hide_from_now_on);
        let text = r#"p@ss"wörd, "p@ss\"wörd", x://:p%40ss%22w%C3%B6rd@h, inner-one, second-line."#;
        assert_eq!(hide_secrets(text), r#"****, "****", x://:****@h, ****, ****."#);
    }

    #[test]
    fn secrets_that_overlap_leave_no_piece() {
        ["qrst-1234", "1234-wxyz", "qrst-12345"].into_iter().for_each(hide_from_now_on);
        assert_eq!(hide_secrets("(qrst-1234-wxyz) (qrst-12345)"), "(****) (****)");
    }

    #[test]
    fn a_secret_is_hidden_wherever_a_long_line_is_cut() {
        hide_from_now_on("across-the-cut");
        for padding in (0..80).map(|less| ".".repeat(LONGEST_LINE as usize - less)) {
            let (output, mut shown) = (format!("{padding}across-the-cut{padding}"), Vec::new());
            lines_without_secrets(output.as_bytes(), |piece| shown.extend_from_slice(piece));
            assert!(shown == format!("{padding}****{padding}").as_bytes(), "after {} bytes", padding.len());
        }
    }
}
