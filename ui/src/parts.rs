//! The frame of every page, and the pieces that several pages use.

use gale_wire::api::{Freshness, Status};
use maud::{DOCTYPE, Markup, html};

use crate::text;

/// Whether a page fetches itself again each second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refresh {
    Live,
    Never,
}

/// A whole document. The script patches `main` by position, so parts that come and go belong in a lasting parent.
pub(crate) fn document(title: &str, refresh: Refresh, content: Markup) -> String {
    let live = refresh == Refresh::Live;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="referrer" content="same-origin";
                title { (title) " · Gale" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/gale.css";
                @if live { script type="module" src="/assets/live.js" {} }
            }
            body {
                header {
                    a.brand href="/" { img src="/assets/icon.svg" alt="" width="24" height="24"; "Gale" }
                    @if live { span #freshness role="status" {} }
                }
                main data-live[live] { (content) }
            }
        }
    };
    page.into_string()
}

/// Says that a page is stale, if it is. The script shows the same beside the title.
pub(crate) fn staleness(freshness: &Freshness) -> Markup {
    html! {
        div.reasons {
            @if let Some(reason) = &freshness.stale_reason {
                p.reason.warning role="alert" { strong { "Stale" } " " span #stale { (reason) } }
            }
        }
    }
}

pub(crate) fn badge(status: Status) -> Markup {
    let tone = match status {
        Status::Active => "good",
        Status::Pending | Status::Rebalancing => "warning",
        Status::Failed => "failure",
        Status::Finished => "done",
        Status::Inactive | Status::Killed => "quiet",
    };
    html! { span.badge.(tone) { (status) } }
}

/// One headline figure.
pub(crate) fn tile(label: &str, figure: &str, detail: &str) -> Markup {
    html! { div.tile { dt { (label) } dd.figure { (figure) } dd.muted { (detail) } } }
}

/// A table's heading, which is aligned as its cells are.
pub(crate) enum Column {
    Words(&'static str),
    Figures(&'static str),
}

pub(crate) fn table(columns: &[Column], rows: Markup) -> Markup {
    html! {
        div.card.scrolls tabindex="0" {
            table {
                thead { tr {
                    @for column in columns {
                        @match column {
                            Column::Words(heading) => th scope="col" { (heading) },
                            Column::Figures(heading) => th.number scope="col" { (heading) },
                        }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}

pub(crate) fn count_cell(number: u64) -> Markup {
    html! { td.number { (text::count(number)) } }
}

/// A count of something that should not happen.
pub(crate) fn trouble_cell(number: u64) -> Markup {
    html! { td.number.trouble[number > 0].muted[number == 0] { (text::count(number)) } }
}

/// A bar that shows how much of something is in use.
pub(crate) fn usage_cell(used: f64, total: f64, label: &str) -> Markup {
    html! { td { span.usage { progress value=(used) max=(total) aria-hidden="true" {} (label) } } }
}
