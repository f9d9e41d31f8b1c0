//! Reads fields and whole tuples as serde types.

use std::marker::PhantomData;

use rmp_serde::decode::Error;
use serde::de::value::StrDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::codec;

/// Reads the first value in `bytes`.
pub(super) fn value<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    Fields { bytes, names: &[] }.next_value_seed(PhantomData)
}

/// Reads all the values in `bytes`, which have these names.
pub(super) fn tuple<'a, T: Deserialize<'a>>(bytes: &'a [u8], names: &[String]) -> Result<T, Error> {
    T::deserialize(Fields { bytes, names })
}

struct Fields<'a, 'n> {
    bytes: &'a [u8],
    names: &'n [String],
}

impl<'a> Deserializer<'a> for Fields<'a, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct map struct enum identifier ignored_any
    }
}

impl<'a> MapAccess<'a> for Fields<'a, '_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.names.split_off_first().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let encoded = codec::take_encoded(&mut self.bytes).unwrap_or_default();
        seed.deserialize(&mut rmp_serde::Deserializer::from_read_ref(encoded).with_human_readable())
    }
}

impl<'a> SeqAccess<'a> for Fields<'a, '_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        (!self.bytes.is_empty()).then(|| self.next_value_seed(seed)).transpose()
    }
}
