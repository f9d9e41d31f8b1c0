//! The cluster secret, from which every key derives.

use std::fmt;
use std::str::FromStr;

use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};

/// The fewest characters that a secret may have.
pub const MIN_CHARACTERS: usize = 32;

/// Starts the line that holds the secret being replaced.
const PREVIOUS: &str = "\nprevious: ";

/// The one thing that a cluster's nodes and administrators share.
///
/// While it is being rotated, its text has a further line `previous: OLD`, and both secrets are honoured.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

/// Why there is no secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    /// The text has only this many characters.
    #[error("the cluster secret has {0} characters and needs {MIN_CHARACTERS}; `openssl rand -hex 32` makes one")]
    TooShort(usize),
    /// The system's random number generator failed.
    #[error("the system gave no random numbers")]
    NoRandomness,
    /// More than one line names a previous secret.
    #[error("there can be only one previous cluster secret; finish one rotation before the next")]
    AlreadyRotating,
    /// The cipher refused its input.
    #[error("the value cannot be encrypted")]
    Cipher,
}

impl Secret {
    /// Takes a secret as a person or an editor saved it: whitespace and a byte-order mark around it are ignored.
    pub fn new(text: &str) -> Result<Self, SecretError> {
        let parts = text.split(PREVIOUS.trim_end());
        let parts: Vec<_> =
            parts.map(|part| part.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')).collect();
        match parts.iter().map(|part| part.chars().count()).find(|count| *count < MIN_CHARACTERS) {
            Some(count) => Err(SecretError::TooShort(count)),
            None if parts.len() > 2 => Err(SecretError::AlreadyRotating),
            None => Ok(Self(parts.join(PREVIOUS))),
        }
    }

    /// Makes a secret of 256 random bits.
    pub fn generate() -> Result<Self, SecretError> {
        Ok(Self(hex::encode(random::<32>()?)))
    }

    /// The secret itself, to save or to hand to a node.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// A new secret, with this one as its previous.
    pub fn with_successor(&self) -> Result<Self, SecretError> {
        Self::new(&[&Self::generate()?.0, PREVIOUS, &self.0].concat())
    }

    /// The current secret alone.
    pub fn without_previous(&self) -> Self {
        Self(self.current().to_owned())
    }

    /// The current secret alone, and then any previous one.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.0.split(PREVIOUS).map(|part| Self(part.to_owned()))
    }

    /// A name for the current secret that is safe to show.
    pub fn fingerprint(&self) -> String {
        hex::encode(&self.derive("fingerprint 1")[..6])
    }

    /// The fingerprints of [`Self::each`].
    pub fn fingerprints(&self) -> Vec<String> {
        self.each().map(|secret| secret.fingerprint()).collect()
    }

    fn current(&self) -> &str {
        self.0.split(PREVIOUS).next().unwrap_or_default()
    }

    /// A key that tells nothing about the secret, or about the key for any other purpose.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        hkdf::Salt::new(hkdf::HKDF_SHA256, b"gale cluster secret 1")
            .extract(self.current().as_bytes())
            .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
            .and_then(|material| material.fill(&mut key))
            .unwrap_or_else(|_| unreachable!("HKDF-SHA256 gives 32 bytes for any input"));
        key
    }
}

impl FromStr for Secret {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        Self::new(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// Bytes from the system's secure generator.
pub fn random<const N: usize>() -> Result<[u8; N], SecretError> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| SecretError::NoRandomness)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn what_an_editor_adds_is_ignored() {
        assert_eq!(Secret::new(&format!("\u{feff} {TEXT}\r\n")).unwrap().expose(), TEXT);
    }

    #[test]
    fn a_previous_secret_follows_on_a_line_of_its_own() {
        let (new, old) = ("n".repeat(32), Secret::new(TEXT).unwrap());
        let both = Secret::new(&format!("\u{feff}{new}\r\n\r\nprevious:\t{TEXT} \r\n")).unwrap();
        assert_eq!(both.each().collect::<Vec<_>>(), [Secret::new(&new).unwrap(), old]);
        assert_eq!(Secret::new(both.expose()).unwrap(), both);
        assert_eq!(both.with_successor().unwrap_err(), SecretError::AlreadyRotating);
        assert_eq!(Secret::new(&format!("{new}\nprevious: old")).unwrap_err(), SecretError::TooShort(3));
    }

    #[test]
    fn length_is_in_characters_without_padding() {
        assert_eq!(Secret::new(&format!("{}   ", "é".repeat(31))).unwrap_err(), SecretError::TooShort(31));
    }

    #[test]
    fn generated_secrets_are_valid_distinct_and_never_printed() {
        let (one, other) = (Secret::generate().unwrap(), Secret::generate().unwrap());
        assert_ne!(one.expose(), other.expose());
        assert!(Secret::new(one.expose()).is_ok());
        assert_eq!(format!("{one:?}"), "Secret(..)");
    }

    #[test]
    fn derived_keys_never_change() {
        let key = Secret::new(TEXT).unwrap().derive("test");
        assert_eq!(hex::encode(key), "66c63654f29dd52e907ae245937f1d4bc21469a8e0fc44a3f0f8d917b2815796");
    }
}
