//! A value from a tuple that can be kept in managed state.

use gale_dataplane::{AsValue, Error, Packed, Result, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Kept(Packed);

impl Kept {
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Packed::new(value).map(Self).map_err(Error::fatal)
    }

    /// The items, if it is a list.
    pub fn items(&self) -> impl Iterator<Item = Value<'_>> {
        let list = if let Value::List(list) = self.0.as_value() { Some(list.iter()) } else { None };
        list.into_iter().flatten()
    }
}

impl AsValue for Kept {
    fn as_value(&self) -> Value<'_> {
        self.0.as_value()
    }
}

impl Serialize for Kept {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Kept {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&rmpv::Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
