//! Revoked tokens, and topologies' secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use gale_topology::Topology;
use gale_wire::sealed::Sealed;
use serde::{Deserialize, Serialize};

use super::{ClusterState, Outcome, Refusal};

const MOST_REVOKED: usize = 10_000;
const MOST_SECRETS_OF_A_TOPOLOGY: usize = 64;
/// Every snapshot holds them all, twice over during a rotation.
const MOST_SECRET_BYTES: usize = 8 << 20;

/// What the cluster knows about access.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Security {
    /// When each revoked token would have expired, in seconds since 1970, by its id.
    revoked: BTreeMap<String, u64>,
    /// By the name of a topology, which need not exist, and then by their own.
    secrets: BTreeMap<String, BTreeMap<String, StoredSecret>>,
    /// Rises with each change to any secret.
    revision: u64,
}

/// One secret of a topology.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSecret {
    /// Its value.
    pub sealed: Sealed,
    /// Its value's length.
    pub bytes: usize,
    /// When it was set, in milliseconds since 1970.
    pub at_millis: u64,
}

/// A change to [`Security`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SecurityCommand {
    /// Ends a token early.
    Revoke {
        /// Its id.
        id: String,
        /// When it would have expired, in seconds since 1970.
        expires: u64,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// Adds, renews or removes a secret.
    Set {
        /// The topology's name.
        topology: String,
        /// The secret's name.
        name: String,
        /// `None` removes it.
        secret: Option<StoredSecret>,
    },
    /// Stores a secret's value under other cluster secrets, unless it has been renewed meanwhile.
    Reseal {
        /// The topology's name.
        topology: String,
        /// The secret's name.
        name: String,
        /// What was opened.
        from: Sealed,
        /// The same value.
        to: Sealed,
    },
}

/// Why a command about access changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SecurityRefusal {
    /// The topology's name, and the secret's.
    #[error("{0} has no secret `{1}`; `gale secret set {0} {1}` sets it")]
    NoSecret(String, String),
    /// The topology's name, and the secret's.
    #[error("the options of {0} refer to the secret `{1}`; kill the topology first, or set another value")]
    InUse(String, String),
    /// There is no room for the secret.
    #[error("a topology may have {MOST_SECRETS_OF_A_TOPOLOGY} secrets, and all together 8 MiB; remove some first")]
    TooManySecrets,
    /// There is no room for the revocation.
    #[error("{MOST_REVOKED} tokens that have not expired are revoked already; rotate the cluster secret instead")]
    TooManyRevoked,
}

impl Security {
    /// Adds all that another has, which wins where both have a secret.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.revoked.extend(other.revoked.clone());
        for (topology, secrets) in &other.secrets {
            self.secrets.entry(topology.clone()).or_default().extend(secrets.clone());
        }
        self.revision = self.revision.max(other.revision) + 1;
    }

    /// Whether the token with this id has been revoked.
    pub fn is_revoked(&self, id: &str) -> bool {
        self.revoked.contains_key(id)
    }

    /// Rises with each change to any secret.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Every secret, after its topology's name and its own.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str, &StoredSecret)> {
        self.secrets.keys().flat_map(|topology| self.secrets_of(topology).map(|(name, it)| (&**topology, name, it)))
    }

    /// The secrets of the topology with this name.
    pub fn secrets_of(&self, topology: &str) -> impl Iterator<Item = (&str, &StoredSecret)> {
        self.secrets.get(topology).into_iter().flatten().map(|(name, secret)| (name.as_str(), secret))
    }

    /// Refuses a topology that refers to a secret which is not set.
    pub fn check_references(&self, topology: &Topology) -> Result<(), Refusal> {
        let is_unset = |name: &&str| self.secrets_of(&topology.name).all(|(known, _)| known != *name);
        match topology.secrets().into_iter().find(is_unset) {
            Some(name) => Err(SecurityRefusal::NoSecret(topology.name.clone(), name.to_owned()).into()),
            None => Ok(()),
        }
    }

    /// Expired entries go only when room is needed, so that one clock that is ahead brings no token back.
    fn revoke(&mut self, id: String, expires: u64, at_millis: u64) -> Result<(), SecurityRefusal> {
        if self.revoked.len() >= MOST_REVOKED {
            self.revoked.retain(|known, expires| *expires > at_millis / 1000 && *known != id);
        }
        if self.revoked.len() >= MOST_REVOKED {
            return Err(SecurityRefusal::TooManyRevoked);
        }
        self.revoked.insert(id, expires);
        Ok(())
    }

    fn set(&mut self, topology: &str, name: &str, secret: StoredSecret) -> Result<(), SecurityRefusal> {
        /// What a secret takes beyond its value.
        const OVERHEAD: usize = 256;
        let others = self.secrets().filter(|(owner, known, _)| (*owner, *known) != (topology, name));
        let bytes: usize = others.map(|(.., other)| other.bytes + OVERHEAD).sum();
        let siblings = self.secrets_of(topology).filter(|(known, _)| *known != name).count();
        if siblings >= MOST_SECRETS_OF_A_TOPOLOGY || bytes + secret.bytes > MOST_SECRET_BYTES {
            return Err(SecurityRefusal::TooManySecrets);
        }
        self.secrets.entry(topology.to_owned()).or_default().insert(name.to_owned(), secret);
        self.revision += 1;
        Ok(())
    }

    fn remove(&mut self, topology: String, name: String) -> Result<(), SecurityRefusal> {
        let removed = self.secrets.get_mut(&topology).and_then(|secrets| secrets.remove(&name));
        removed.ok_or(SecurityRefusal::NoSecret(topology, name))?;
        self.secrets.retain(|_, secrets| !secrets.is_empty());
        self.revision += 1;
        Ok(())
    }
}

impl ClusterState {
    pub(super) fn apply_security(&mut self, command: SecurityCommand) -> Result<Outcome, Refusal> {
        match command {
            SecurityCommand::Revoke { id, expires, at_millis } => {
                Arc::make_mut(&mut self.security).revoke(id, expires, at_millis)?;
            }
            SecurityCommand::Set { topology, name, secret: Some(secret) } => {
                Arc::make_mut(&mut self.security).set(&topology, &name, secret)?;
                self.rebuild_users(&topology, &name);
            }
            SecurityCommand::Set { topology, name, secret: None } => {
                let running = self.named(&topology).filter(|record| record.status.wants_workers());
                if running.is_some_and(|record| record.topology().secrets().contains(name.as_str())) {
                    return Err(SecurityRefusal::InUse(topology, name).into());
                }
                Arc::make_mut(&mut self.security).remove(topology, name)?;
            }
            SecurityCommand::Reseal { topology, name, from, to } => {
                let security = Arc::make_mut(&mut self.security);
                let stored = security.secrets.get_mut(&topology).and_then(|secrets| secrets.get_mut(&name));
                stored.filter(|stored| stored.sealed == from).ok_or(Refusal::Stale)?.sealed = to;
                security.revision += 1;
            }
        }
        Ok(Outcome::Done)
    }

    /// Starts a new attempt if that is how a component gets the new value. Any other rebuilds itself.
    fn rebuild_users(&mut self, topology: &str, name: &str) {
        for record in self.topologies.values_mut().filter(|record| record.topology().name == topology) {
            let mut users = record.topology().components.iter().filter(|it| it.secrets().contains(name));
            if record.status.wants_workers() && users.any(|user| record.topology().is_rebuilt_by_rollback(user)) {
                Arc::make_mut(record).attempt += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use gale_wire::secret::Secret;

    use super::*;

    fn stored(value: &str) -> StoredSecret {
        let sealed = Sealed::new(&Secret::generate().unwrap(), "job", "db", value).unwrap();
        StoredSecret { sealed, bytes: value.len(), at_millis: 0 }
    }

    #[test]
    fn revocations_make_room_only_by_dropping_the_expired() {
        let mut security = Security::default();
        (0..MOST_REVOKED).for_each(|id| security.revoke(id.to_string(), 10 + id as u64, u64::MAX).unwrap());
        assert_eq!(security.revoke("late".into(), 99, 9_000), Err(SecurityRefusal::TooManyRevoked));
        security.revoke("late".into(), 99, 10_000).unwrap();
        assert_eq!(["0", "1", "late"].map(|id| security.is_revoked(id)), [false, true, true]);
    }

    #[test]
    fn a_topology_with_all_the_secrets_that_it_may_have_can_still_renew_them() {
        let mut security = Security::default();
        (0..MOST_SECRETS_OF_A_TOPOLOGY).for_each(|name| security.set("job", &name.to_string(), stored("a")).unwrap());
        assert_eq!(security.set("job", "more", stored("a")), Err(SecurityRefusal::TooManySecrets));
        security.set("job", "0", stored("b")).unwrap();
    }

    #[test]
    fn resealing_does_not_undo_a_renewal() {
        let (mut state, old, new) = (ClusterState::default(), stored("old"), stored("new"));
        let (topology, name) = (|| "job".to_owned(), || "db".to_owned());
        for secret in [old.clone(), new.clone()] {
            let set = SecurityCommand::Set { topology: topology(), name: name(), secret: Some(secret) };
            state.apply_security(set).unwrap();
        }
        let (from, to) = (old.sealed, stored("old").sealed);
        let reseal = SecurityCommand::Reseal { topology: topology(), name: name(), from, to };
        assert_eq!(state.apply_security(reseal), Err(Refusal::Stale));
        assert_eq!(state.security.secrets().collect::<Vec<_>>(), [("job", "db", &new)]);
    }
}
