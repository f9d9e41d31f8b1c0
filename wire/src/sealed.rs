//! A topology's secret as the cluster stores it: encrypted with a key from the cluster secret.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::secret::{Secret, SecretError, random};

/// A value that opens only under the names that it was sealed with. During a rotation, either secret opens it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed(Vec<Envelope>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Envelope {
    /// Of the cluster secret that opens it.
    fingerprint: String,
    nonce: [u8; NONCE_LEN],
    ciphertext: Vec<u8>,
}

impl Sealed {
    /// Encrypts a value.
    pub fn new(secret: &Secret, topology: &str, name: &str, value: &str) -> Result<Self, SecretError> {
        let seal = |secret: Secret| {
            let (nonce, mut ciphertext) = (random()?, value.as_bytes().to_vec());
            let once = Nonce::assume_unique_for_key(nonce);
            key(&secret)?
                .seal_in_place_append_tag(once, owner(topology, name), &mut ciphertext)
                .map_err(|_| SecretError::Cipher)?;
            Ok(Envelope { fingerprint: secret.fingerprint(), nonce, ciphertext })
        };
        secret.each().map(seal).collect::<Result<_, _>>().map(Self)
    }

    /// The value, unless it was sealed with another secret or under other names.
    pub fn open(&self, secret: &Secret, topology: &str, name: &str) -> Option<String> {
        secret.each().find_map(|secret| {
            let envelope = self.0.iter().find(|envelope| envelope.fingerprint == secret.fingerprint())?;
            let (nonce, mut bytes) = (Nonce::assume_unique_for_key(envelope.nonce), envelope.ciphertext.clone());
            let value = key(&secret).ok()?.open_in_place(nonce, owner(topology, name), &mut bytes).ok()?;
            String::from_utf8(value.to_vec()).ok()
        })
    }

    /// Those of the cluster secrets that open it.
    pub fn fingerprints(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|envelope| &envelope.fingerprint)
    }
}

fn key(secret: &Secret) -> Result<LessSafeKey, SecretError> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, &secret.derive("topology secrets 1"));
    key.map(LessSafeKey::new).map_err(|_| SecretError::Cipher)
}

fn owner(topology: &str, name: &str) -> Aad<String> {
    Aad::from(serde_json::json!([topology, name]).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_with_either_secret_of_a_rotation_and_only_under_its_own_names() {
        let old = Secret::generate().unwrap();
        let both = old.with_successor().unwrap();
        let sealed = Sealed::new(&both, "job", "db", "hunter22").unwrap();
        for secret in [&old, &both, &both.without_previous()] {
            assert_eq!(sealed.open(secret, "job", "db").unwrap(), "hunter22");
        }
        assert_eq!(sealed.open(&Secret::generate().unwrap(), "job", "db"), None);
        assert_eq!([sealed.open(&old, "other", "db"), sealed.open(&old, "job", "api")], [None, None]);
    }
}
