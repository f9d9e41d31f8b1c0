//! Encodes stored values. They name their fields, so that state which no longer fits its code is noticed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A type that can be managed state: any owned serde type, lists and maps included.
pub trait Stored: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Stored for T {}

#[inline]
pub(super) fn write(out: &mut Vec<u8>, value: &impl Serialize) -> Result {
    let written = value.serialize(&mut rmp_serde::Serializer::new(out).with_struct_map());
    written.map_err(|error| Error::fatal(format!("a value cannot be saved: {error}")))
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    write(&mut out, value).map(|()| out)
}

/// A saved field that the type no longer has is refused, because reading on would drop it.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut dropped = None;
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    let value =
        serde_ignored::deserialize(&mut deserializer, |field| _ = dropped.get_or_insert_with(|| field.to_string()));
    match (value, dropped) {
        (Ok(value), None) => Ok(value),
        (Ok(_), Some(field)) => {
            Err(Error::fatal(format!("a saved value has the field `{field}`, which its type no longer has")))
        }
        (Err(error), _) => Err(Error::fatal(format!("a saved value does not fit its type: {error}"))),
    }
}
