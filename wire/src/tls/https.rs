//! The key that signs HTTPS certificates.

use p256::ecdsa::signature::Signer;
use p256::ecdsa::{DerSignature, SigningKey};

use crate::secret::Secret;

/// A P-256 key, since browsers refuse Ed25519. ring can neither derive one from a seed nor sign repeatably.
pub(super) struct HttpsKey {
    private: SigningKey,
    public: p256::EncodedPoint,
}

impl HttpsKey {
    pub(super) fn new(secret: &Secret) -> Self {
        // One seed in four billion is not a valid scalar.
        let mut attempt = 0u64;
        loop {
            if let Ok(private) = SigningKey::from_slice(&secret.derive(&format!("https authority 1, {attempt}"))) {
                return Self { public: private.verifying_key().to_encoded_point(false), private };
            }
            attempt += 1;
        }
    }
}

impl rcgen::PublicKeyData for HttpsKey {
    fn der_bytes(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for HttpsKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: DerSignature = self.private.try_sign(message).map_err(|_| rcgen::Error::RemoteKeyError)?;
        Ok(signature.as_bytes().to_vec())
    }
}
