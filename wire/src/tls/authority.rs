//! The cluster's certificate authority, which every holder of the secret computes alike.

use std::fmt;
use std::sync::Arc;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    SigningKey,
};
use rustls::ServerConfig;
use serde::{Deserialize, Serialize};

use super::https::HttpsKey;
use super::{Identity, TlsError, fingerprint, provider};
use crate::secret::Secret;

/// What precedes an Ed25519 seed in a PKCS #8 document (RFC 8410).
const ED25519_PKCS8_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// Issues the cluster's certificates.
///
/// Peers and HTTPS have separate roots, so that a certificate for one is worthless for the other.
#[derive(Clone)]
pub struct Authority {
    peers: Arc<Roots<KeyPair>>,
    https: Arc<Roots<HttpsKey>>,
}

/// The root that signs, and during a rotation the one that it replaces.
struct Roots<K: SigningKey> {
    current: CertifiedIssuer<'static, K>,
    /// With its certificate for the current root, through which those who know only this one accept the new.
    previous: Option<(CertifiedIssuer<'static, K>, Certificate)>,
}

/// A certificate chain, its key and the authorities to trust.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub(super) identity: Identity,
    pub(super) chain: Vec<Vec<u8>>,
    pub(super) key: Vec<u8>,
    pub(super) authorities: Vec<Vec<u8>>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Credentials({})", self.identity)
    }
}

impl Authority {
    /// Derives the authority from the secret.
    pub fn new(secret: &Secret) -> Result<Self, TlsError> {
        let peer_key = |secret: &Secret| {
            KeyPair::try_from([&ED25519_PKCS8_PREFIX[..], &secret.derive("peer authority 1")].concat())
        };
        let peers = Roots::new("peers", secret, peer_key)?.into();
        Ok(Self { peers, https: Roots::new("HTTPS", secret, |secret| Ok(HttpsKey::new(secret)))?.into() })
    }

    /// The certificates that HTTPS clients should trust. They are the same text wherever the secret is the same.
    pub fn pem(&self) -> String {
        self.https.each().map(|root| root.pem()).collect()
    }

    /// Fresh keys that prove [`Identity::Node`].
    pub fn node_credentials(&self) -> Result<Credentials, TlsError> {
        self.credentials(Identity::Node)
    }

    /// Fresh keys that prove [`Identity::Worker`] of this topology alone.
    pub fn worker_credentials(&self, topology_id: &str) -> Result<Credentials, TlsError> {
        self.credentials(Identity::Worker { topology: topology_id.to_owned() })
    }

    /// A server configuration for HTTP/1.1, with a certificate for these host names and IP addresses (no ports or
    /// brackets).
    pub fn https_config(&self, hosts: &[String]) -> Result<ServerConfig, TlsError> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = self.https.certify(&leaf(hosts, vec![ServerAuth])?, &key)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain.into_iter().map(Into::into).collect(), key.into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }

    fn credentials(&self, identity: Identity) -> Result<Credentials, TlsError> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let params = leaf(&[identity.certified_name()], vec![ServerAuth, ClientAuth])?;
        Ok(Credentials {
            identity,
            chain: self.peers.certify(&params, &key)?,
            key: key.serialize_der(),
            authorities: self.peers.each().map(|root| root.der().to_vec()).collect(),
        })
    }
}

impl<K: SigningKey> Roots<K> {
    fn new(
        purpose: &str,
        secret: &Secret,
        key_of: impl Fn(&Secret) -> Result<K, rcgen::Error>,
    ) -> Result<Self, TlsError> {
        let self_signed = |key| Ok::<_, TlsError>(CertifiedIssuer::self_signed(root(purpose, &key)?, key)?);
        let key = key_of(secret)?;
        let endorse = |previous: Secret| {
            let previous = self_signed(key_of(&previous)?)?;
            let endorsement = root(purpose, &key)?.signed_by(&key, &previous)?;
            Ok::<_, TlsError>((previous, endorsement))
        };
        let previous = secret.each().nth(1).map(endorse).transpose()?;
        Ok(Self { current: self_signed(key)?, previous })
    }

    fn each(&self) -> impl Iterator<Item = &CertifiedIssuer<'static, K>> {
        [&self.current].into_iter().chain(self.previous.iter().map(|(root, _)| root))
    }

    /// A chain for this key that leads to either root.
    fn certify(&self, params: &CertificateParams, key: &KeyPair) -> Result<Vec<Vec<u8>>, TlsError> {
        let own = params.signed_by(key, &self.current)?;
        let endorsement = self.previous.iter().map(|(_, endorsement)| endorsement);
        Ok([&own].into_iter().chain(endorsement).map(|certificate| certificate.der().to_vec()).collect())
    }
}

fn root(purpose: &str, key: &impl SigningKey) -> Result<CertificateParams, TlsError> {
    // With the key in the name, another cluster's certificate has an unknown issuer rather than a bad signature.
    let mut params = timeless(&format!("Gale {purpose} {}", fingerprint(key.der_bytes())), &[])?;
    // The one authority below a root is its successor.
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(1));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}

fn leaf(hosts: &[String], usages: Vec<rcgen::ExtendedKeyUsagePurpose>) -> Result<CertificateParams, TlsError> {
    let mut params = timeless("Gale", hosts)?;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = usages;
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}

/// Valid whatever a clock says: a cluster must not fall apart over the time of day.
fn timeless(common_name: &str, hosts: &[String]) -> Result<CertificateParams, TlsError> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = rcgen::date_time_ymd(1970, 1, 1);
    params.not_after = rcgen::date_time_ymd(9999, 12, 31);
    Ok(params)
}
