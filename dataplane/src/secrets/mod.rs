//! A topology's secrets in the process that runs it.

pub(crate) mod hiding;

use std::collections::BTreeMap;
use std::env;

use gale_topology::{Component, Options, TaskId, Topology};
use gale_wire::worker::{SECRET_VARIABLE_PREFIX, SecretValues};
use parking_lot::Mutex;

use crate::engine::RunError;
use crate::{Context, Error, Result};

/// The values, and which of them each task was built with.
#[derive(Default)]
pub(crate) struct Secrets {
    /// Whether the values are by the names of environment variables.
    is_local: bool,
    /// With the revision of the cluster's secrets that they are from.
    values: Mutex<(u64, SecretValues)>,
    built_with: Mutex<BTreeMap<TaskId, Options>>,
}

impl Secrets {
    /// For a run with no cluster. It is refused unless there is a variable for each secret in an option.
    pub fn from_environment(topology: &Topology) -> Result<Self, RunError> {
        let variables =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let values = variables.filter(|(name, _)| name.starts_with(SECRET_VARIABLE_PREFIX));
        let secrets = Self { is_local: true, ..Self::default() };
        secrets.renew(0, values.map(|(name, value)| (name, Ok(value))).collect());
        for name in topology.secrets() {
            secrets.get(&topology.name, name).map_err(|error| RunError::Failed(error.to_string()))?;
        }
        Ok(secrets)
    }

    /// Takes new values, unless they come from a node that lags behind the last one.
    pub fn renew(&self, revision: u64, values: SecretValues) {
        values.values().flatten().for_each(|value| hiding::hide_from_now_on(value));
        let mut held = self.values.lock();
        if revision >= held.0 {
            *held = (revision, values);
        }
    }

    pub fn revision(&self) -> u64 {
        self.values.lock().0
    }

    /// On a cluster the task is tried again, since the secret may yet be set.
    pub fn get(&self, topology: &str, name: &str) -> Result<String> {
        let variable = format!("{SECRET_VARIABLE_PREFIX}{}", name.to_ascii_uppercase().replace('-', "_"));
        let cause = match self.values.lock().1.get(if self.is_local { variable.as_str() } else { name }) {
            Some(Ok(value)) => return Ok(value.clone()),
            Some(Err(cause)) => cause.clone(),
            None if self.is_local => {
                return Err(Error::fatal(format!(
                    "there is no secret `{name}`; set the environment variable {variable}"
                )));
            }
            None => format!("there is no secret `{name}`; `gale secret set {topology} {name}` sets it"),
        };
        Err(Error::unavailable(cause))
    }
}

impl Context {
    /// The present value of one of the topology's secrets, from `gale secret set`. Ask again to see a renewal.
    ///
    /// With no cluster it comes from the environment variable `GALE_SECRET_NAME`, in capitals and with `_` for `-`.
    pub fn secret(&self, name: &str) -> Result<String> {
        self.job.secrets.get(&self.topology().name, name)
    }

    fn options_with_secrets(&self) -> Result<Options> {
        self.component().options_with_secrets(|name| self.secret(name))
    }

    /// What this task's next instance is made from.
    pub(crate) fn component_to_build(&self) -> Result<Component> {
        let options = self.options_with_secrets()?;
        if options != self.component().options {
            self.job.secrets.built_with.lock().insert(self.task, options.clone());
        }
        Ok(Component { options, ..self.component().clone() })
    }

    /// Whether a secret in its instance's options has been renewed, and no new attempt will see to that.
    pub(crate) fn must_rebuild_for_secrets(&self) -> bool {
        let built_with = self.job.secrets.built_with.lock().get(&self.task).cloned();
        built_with.is_some_and(|earlier| self.options_with_secrets().is_ok_and(|now| now != earlier))
            && !self.topology().is_rebuilt_by_rollback(self.component())
    }
}
