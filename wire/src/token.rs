//! Signed API tokens, which any node can check with only the secret.
//!
//! A token is `gale1.CLAIMS.SIGNATURE`: JSON and its HMAC, both in unpadded URL-safe base64. One that is made during
//! a rotation has a signature from each secret, so that it works before and after.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::secret::{Secret, SecretError, random};

const PREFIX: &str = "gale1.";

/// What a token's holder may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Everything, which includes running code on the nodes.
    Admin,
    /// Look, and change nothing.
    ReadOnly,
}

/// What a valid token says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
// An unknown claim may narrow the token, so ignoring it would grant too much.
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Claims {
    /// Random, so that it can be revoked.
    pub id: String,
    /// What its holder may do.
    pub access: Access,
    /// If given, it may do no more than query the topology with this name, and post events to it.
    pub topology: Option<String>,
    /// When it stops working, in seconds since the Unix epoch.
    pub expires: u64,
}

/// Why a token is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// It was valid once.
    #[error("the token has expired; `gale token` prints a new one")]
    Expired,
    /// The cluster has been told to refuse it.
    #[error("the token has been revoked; `gale token` prints a new one")]
    Revoked,
    /// Its signature does not match.
    #[error("the token was made with another cluster secret, or was altered; run `gale token` with this cluster's")]
    OtherSecret,
    /// It is not a token that this version knows.
    #[error("the token is malformed; `gale token` prints one")]
    Malformed,
}

impl Claims {
    /// Those of a new token that works for `lifetime` from `now`, rounded up to a whole second.
    pub fn new(access: Access, now: SystemTime, lifetime: Duration) -> Result<Self, SecretError> {
        let end = since_epoch(now).saturating_add(lifetime);
        let expires = end.as_secs().saturating_add(u64::from(end.subsec_nanos() > 0));
        Ok(Self { id: hex::encode(random::<12>()?), access, topology: None, expires })
    }
}

/// Makes a token.
pub fn issue(secret: &Secret, claims: &Claims) -> String {
    sign(secret, &serde_json::json!(claims).to_string())
}

/// Checks a token's signature and expiry. Only the cluster knows whether it has been revoked.
pub fn verify(secret: &Secret, token: &str, now: SystemTime) -> Result<Claims, TokenError> {
    let claims = read(secret, token)?;
    if since_epoch(now).as_secs() >= claims.expires { Err(TokenError::Expired) } else { Ok(claims) }
}

/// What a token says, expired or not. It takes the same time wherever a signature differs.
pub fn read(secret: &Secret, token: &str) -> Result<Claims, TokenError> {
    let decode = |text| BASE64.decode(text).map_err(|_| TokenError::Malformed);
    let parts = token.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.'));
    let (claims, signatures) = parts.ok_or(TokenError::Malformed)?;
    let (claims, signatures) = (decode(claims)?, signatures.splitn(2, '.').map(decode).collect::<Result<Vec<_>, _>>()?);
    if signatures.iter().any(|signature| signature.len() != ring::digest::SHA256_OUTPUT_LEN) {
        return Err(TokenError::Malformed);
    }
    let has_signed = |key| signatures.iter().any(|signature| hmac::verify(&key, &claims, signature).is_ok());
    if !secret.each().map(|secret| key(&secret)).any(has_signed) {
        return Err(TokenError::OtherSecret);
    }
    serde_json::from_slice(&claims).map_err(|_| TokenError::Malformed)
}

fn sign(secret: &Secret, claims: &str) -> String {
    let signatures = secret.each().map(|secret| BASE64.encode(hmac::sign(&key(&secret), claims.as_bytes())));
    format!("{PREFIX}{}.{}", BASE64.encode(claims), signatures.collect::<Vec<_>>().join("."))
}

fn key(secret: &Secret) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, &secret.derive("api token 1"))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn at(seconds: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn issue(secret: &Secret, access: Access, now: SystemTime, lifetime: Duration) -> String {
        super::issue(secret, &Claims::new(access, now, lifetime).unwrap())
    }

    #[test]
    fn a_token_works_wherever_one_of_the_secrets_that_signed_it_is_held() {
        let old = Secret::generate().unwrap();
        let both = old.with_successor().unwrap();
        let stages = [&old, &both, &both.without_previous()];
        let tokens = stages.map(|secret| issue(secret, Access::Admin, at(0), MINUTE));
        let works = tokens.map(|token| stages.map(|secret| verify(secret, &token, at(0)).is_ok()));
        assert_eq!(works, [[true, true, false], [true, true, true], [false, true, true]]);
    }

    #[test]
    fn a_token_works_until_it_expires() {
        let secret = Secret::generate().unwrap();
        let token = issue(&secret, Access::ReadOnly, at(1000), MINUTE);
        assert!(token.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)));
        assert_eq!(verify(&secret, &token, at(1059)).map(|claims| claims.access), Ok(Access::ReadOnly));
        assert_eq!(verify(&secret, &token, at(1060)), Err(TokenError::Expired));
        assert!(verify(&secret, &issue(&secret, Access::Admin, at(1000), Duration::MAX), at(1 << 40)).is_ok());
    }

    #[test]
    fn another_secret_or_swapped_claims_are_refused() {
        let secret = Secret::generate().unwrap();
        let [admin, reader] = [Access::Admin, Access::ReadOnly].map(|access| issue(&secret, access, at(0), MINUTE));
        assert_eq!(verify(&Secret::generate().unwrap(), &admin, at(0)), Err(TokenError::OtherSecret));
        let mixed = format!("{}.{}", admin.rsplit_once('.').unwrap().0, reader.rsplit_once('.').unwrap().1);
        assert_eq!(verify(&secret, &mixed, at(0)), Err(TokenError::OtherSecret));
    }

    #[test]
    fn cut_tokens_and_unknown_claims_are_malformed() {
        let secret = Secret::generate().unwrap();
        let token = issue(&secret, Access::Admin, at(0), MINUTE);
        for cut in 0..token.len() {
            assert_eq!(verify(&secret, &token[..cut], at(0)), Err(TokenError::Malformed), "cut at {cut}");
        }
        let narrowed = sign(&secret, r#"{"id":"1","access":"admin","expires":60,"node":"a"}"#);
        assert_eq!(verify(&secret, &narrowed, at(0)), Err(TokenError::Malformed));
    }
}
