//! The reply to a query of keyed state.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::request::{Found, Query, Reading, Refusal, Select};

/// `GET /api/v1/topology/ID/state/BOLT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateReply {
    /// The bolt's id.
    pub component: String,
    /// The state's name.
    pub state: String,
    /// The names of the key's fields.
    pub fields: Vec<String>,
    /// The entries, the highest first.
    pub entries: Vec<StateEntry>,
}

/// One key with its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateEntry {
    /// The key's values.
    pub key: Vec<Value>,
    /// Its value.
    pub value: Value,
}

impl StateReply {
    /// The reply, from what all of a bolt's `tasks` answered.
    pub fn new(query: &Query, reading: Reading, tasks: u32) -> Result<Self, Refusal> {
        let Reading { state, fields, found, unranked, .. } = reading;
        if reading.tasks != tasks {
            return Err(Refusal::restarting());
        }
        match (&query.select, unranked) {
            _ if !found.is_empty() => (),
            (Select::Key(key), _) => return Err(Refusal::Missing(format!("`{state}` has no key {key:?}"))),
            (Select::Top { .. }, Some(cause)) => return Err(Refusal::Invalid(cause)),
            (Select::Top { .. }, None) => (),
        }
        let entry = |found: &Found| {
            Ok(StateEntry { key: serde_json::from_str(&found.key)?, value: serde_json::from_str(&found.value)? })
        };
        let entries = found.iter().map(entry).collect::<serde_json::Result<_>>();
        let entries = entries.map_err(|error| Refusal::Invalid(format!("a value cannot be shown as JSON: {error}")))?;
        Ok(Self { component: query.component.clone(), state, fields, entries })
    }
}
