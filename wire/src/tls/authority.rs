//! The cluster's certificate authority, which every holder of the secret computes alike.

use std::fmt;
use std::sync::Arc;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose, SigningKey};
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
    peers: Arc<CertifiedIssuer<'static, KeyPair>>,
    https: Arc<CertifiedIssuer<'static, HttpsKey>>,
}

/// A certificate, its key and the authority to trust.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub(super) identity: Identity,
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
    pub(super) authority: Vec<u8>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Credentials({})", self.identity)
    }
}

impl Authority {
    /// Derives the authority from the secret.
    pub fn new(secret: &Secret) -> Result<Self, TlsError> {
        let peer_key = KeyPair::try_from([&ED25519_PKCS8_PREFIX[..], &secret.derive("peer authority 1")].concat())?;
        Ok(Self { peers: root("peers", peer_key)?, https: root("HTTPS", HttpsKey::new(secret))? })
    }

    /// The certificate that HTTPS clients should trust. It is the same text wherever the secret is the same.
    pub fn pem(&self) -> String {
        self.https.pem()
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
        let certificate = leaf(hosts, vec![ServerAuth])?.signed_by(&key, &self.https)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }

    fn credentials(&self, identity: Identity) -> Result<Credentials, TlsError> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let params = leaf(&[identity.certified_name()], vec![ServerAuth, ClientAuth])?;
        Ok(Credentials {
            identity,
            certificate: params.signed_by(&key, &self.peers)?.der().to_vec(),
            key: key.serialize_der(),
            authority: self.peers.der().to_vec(),
        })
    }
}

fn root<K: SigningKey>(purpose: &str, key: K) -> Result<Arc<CertifiedIssuer<'static, K>>, TlsError> {
    // With the key in the name, another cluster's certificate has an unknown issuer rather than a bad signature.
    let mut params = timeless(&format!("Gale {purpose} {}", fingerprint(key.der_bytes())), &[])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(Arc::new(CertifiedIssuer::self_signed(params, key)?))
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
