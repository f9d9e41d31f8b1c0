//! The files that the pages load, which are part of the binary.

/// Lets a page load only [`asset`]s and itself, so that text which slipped into markup still could not run.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A file that holds nothing private.
#[derive(Clone, Copy, Debug)]
pub struct Asset {
    /// Its `Content-Type`.
    pub content_type: &'static str,
    /// Its text.
    pub body: &'static str,
}

/// The file to serve at `/assets/NAME`.
pub fn asset(name: &str) -> Option<Asset> {
    let (content_type, body) = match name {
        "gale.css" => ("text/css; charset=utf-8", include_str!("../assets/gale.css")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("../assets/live.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        _ => return None,
    };
    Some(Asset { content_type, body })
}
