//! Gives their default stream to the bolts that emit their input's fields.

use super::component::{Part, Parts};
use super::wiring::stream_title;
use crate::problems::{Findings, listed};
use crate::{DEFAULT_STREAM, DraftEdge, Stream};

pub(super) fn add_streams(edges: &[DraftEdge], parts: &mut Parts<'_>, findings: &mut Findings) {
    let heirs = parts.values_mut().filter(|part| part.description.emits_input);
    // An heir that no fields reach stays undescribed, so that its readers are not second mistakes.
    heirs.for_each(|part| part.described = false);
    let mut into_heirs: Vec<&DraftEdge> = edges.iter().collect();
    into_heirs.retain(|given| parts.get(given.edge.to.as_str()).is_some_and(|to| to.description.emits_input));
    loop {
        let waiting = into_heirs.len();
        into_heirs.retain(|given| !inherit(given, parts, findings));
        if into_heirs.len() == waiting {
            break;
        }
    }
}

/// Says whether the sender's fields were known.
fn inherit(DraftEdge { edge, source }: &DraftEdge, parts: &mut Parts<'_>, findings: &mut Findings) -> bool {
    let is_known = |from: &&Part<'_>| from.described || !from.description.also_input_on.contains(&edge.stream);
    let sent = parts.get(edge.from.as_str()).filter(is_known).and_then(|from| from.stream(&edge.stream));
    let (Some(fields), Some(heir)) = (sent.map(|sent| sent.fields.clone()), parts.get_mut(edge.to.as_str())) else {
        return false;
    };
    match heir.stream(DEFAULT_STREAM) {
        None => {
            let others = heir.component.streams.iter_mut();
            let others = others.filter(|other| heir.description.also_input_on.contains(&other.name));
            others.for_each(|other| other.fields.clone_from(&fields));
            heir.component.streams.insert(0, Stream { name: DEFAULT_STREAM.to_owned(), fields });
        }
        Some(own) if own.fields == fields => {}
        Some(own) => {
            let (title, stream) = (heir.given.title(), stream_title(edge));
            let (own, fields) = (listed(&own.fields), listed(&fields));
            let cause = format!("{title} emits its input, so {stream} needs the fields {own}, not {fields}");
            findings.refuse(source, cause);
        }
    }
    heir.described = true;
    true
}
