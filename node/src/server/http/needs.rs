//! What a request needs of its token. A route that is not named here is closed, so a new one is safe as it is.

use axum::http::Method;
use percent_encoding::percent_decode_str;

/// The kinds of request that tokens tell apart.
#[derive(Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Read,
    Change,
    /// It reads the state of the topology with this id or name.
    Query(String),
    /// It posts events to the topology with this id or name.
    Post(String),
    /// It calls this DRPC function. That makes a tuple like any other, so even a `GET` may change something.
    Call(String),
}

impl Need {
    /// `path` is split as the router splits it: before it is decoded, and with nothing tidied away.
    pub fn of(method: &Method, path: &str) -> Self {
        let decoded = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let is_read = matches!(*method, Method::GET | Method::HEAD);
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["signin"] => Self::Nothing,
            ["healthz"] | ["assets", _] if is_read => Self::Nothing,
            ["drpc", function, ..] => Self::Call(decoded(function)),
            ["api", "v1", "topology", id, "state", _] if is_read => Self::Query(decoded(id)),
            ["api", "v1", "topology", id, "events"] | ["api", "v1", "topology", id, "events", _]
                if method == Method::POST =>
            {
                Self::Post(decoded(id))
            }
            _ if is_read => Self::Read,
            _ => Self::Change,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_resembles_a_narrow_route_needs_a_token_for_the_whole_cluster() {
        assert_eq!(Need::of(&Method::POST, "/api/v1/topology/caf%C3%A9/events/in"), Need::Post("café".into()));
        for path in ["/healthz/", "//healthz", "/assets/a/b", "/api/v1/topology/a/events", "/api/v1/topology/a/state"] {
            assert_eq!(Need::of(&Method::GET, path), Need::Read, "{path}");
        }
        for path in ["/healthz", "/api/v1/topology/a/state/b", "/api/v1/topology/a/events/../kill/0", "/new", ""] {
            assert_eq!(Need::of(&Method::POST, path), Need::Change, "{path}");
        }
    }
}
