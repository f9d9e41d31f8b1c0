//! The highest counts of a topology's `count` bolts.

use gale_wire::api::{StateEntry, StateReply};
use maud::{Markup, html};

use crate::text;

pub(crate) fn draw(tops: &[StateReply]) -> Markup {
    html! {
        @for top in tops.iter().filter(|top| !top.entries.is_empty()) {
            h2 { "Top keys of " (top.component) " " span.muted { "by " (top.fields.join(", ")) } }
            (ranking(&top.entries))
        }
    }
}

fn ranking(entries: &[StateEntry]) -> Markup {
    let count = |entry: &StateEntry| entry.value.as_u64().unwrap_or_default();
    let highest = entries.iter().map(count).max().unwrap_or_default();
    html! {
        ol.card.ranking {
            @for entry in entries {
                li {
                    bdi.name { (text::key(&entry.key)) }
                    progress value=(count(entry)) max=(highest) aria-hidden="true" {}
                    span.number { (text::count(count(entry))) }
                }
            }
        }
    }
}
