//! The pages that show no figures: signing in, and errors.

use maud::html;

use crate::parts::{Refresh, document};

/// `GET /signin`, whose form posts `token` to the same path. `problem` says why the last try failed.
pub fn signin_page(problem: Option<&str>) -> String {
    let content = html! {
        form.card.dialog method="post" action="/signin" {
            h1 { "Sign in" }
            @if let Some(problem) = problem { p.reason.failure role="alert" { (problem) } }
            label for="token" { "API token" }
            input #token type="password" name="token" required autofocus autocomplete="off";
            button type="submit" { "Sign in" }
            p.muted {
                "On a machine that has the cluster's secret, " code { "gale token" } " prints a token, and "
                code { "gale ui" } " prints a link that signs you in."
            }
        }
    };
    document("Sign in", Refresh::Never, content)
}

/// The page for a 4xx or 5xx reply.
pub fn error_page(title: &str, message: &str) -> String {
    let content = html! {
        div.card.dialog {
            h1 { (title) }
            p #problem { (message) }
            p { a href="/" { "Back to the cluster" } }
        }
    };
    document(title, Refresh::Never, content)
}
