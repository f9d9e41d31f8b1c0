//! Which fields make a state's key, and so which task owns each entry.

use gale_topology::Grouping;
use smallvec::SmallVec;

use crate::tuple::{Key, hash_values, owner};
use crate::{Context, Error, Field, FieldRef, OwnedKey, Result, Row, Tuple, Value};

/// The fields that make a key. An array or `Vec` of names converts into it.
#[derive(Clone, Debug, Default)]
pub struct KeyFields {
    names: Vec<String>,
    exceptions: Vec<(String, Vec<String>)>,
    fields: Vec<Field>,
    scratch: Vec<u8>,
}

impl<I: IntoIterator<Item: Into<String>>> From<I> for KeyFields {
    fn from(names: I) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// How a bolt's input grouping divides keys among its tasks.
pub(super) enum Ownership {
    /// By the hash of these parts of the key.
    Hashed(Vec<usize>),
    FirstTask,
    /// The same key may be in any task.
    Unknown,
}

impl Ownership {
    pub fn owns(&self, key: Key<'_>, context: &Context) -> bool {
        let Self::Hashed(parts) = self else { return context.task_index() == 0 };
        let hash = key.with_values(|values| {
            let values: SmallVec<[Value<'_>; 4]> = values.collect();
            hash_values(parts.iter().filter_map(|part| values.get(*part).copied()))
        });
        owner(hash, context.task_count() as usize) == context.task_index() as usize
    }
}

impl KeyFields {
    /// Gives the key other field names in the tuples from one component, as a join needs.
    #[must_use]
    pub fn or_from(mut self, component: impl Into<String>, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.exceptions.push((component.into(), names.into_iter().map(Into::into).collect()));
        self
    }

    /// The key's field names, unless [`Self::exceptions`] has others.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The components whose tuples have other names for the key's fields, with those names.
    pub fn exceptions(&self) -> &[(String, Vec<String>)] {
        &self.exceptions
    }

    pub(super) fn bind(&mut self, context: &Context) -> Result {
        if self.exceptions.iter().any(|(_, names)| names.len() != self.names.len()) {
            return Err(Error::fatal("its key must have the same number of fields in every input"));
        }
        let names_in = |component: &str| {
            self.exceptions.iter().find(|(from, _)| from == component).map_or(&self.names, |(_, names)| names)
        };
        let field = |part: usize| {
            Field::find_by(&self.names[part], &context.seat.inputs, |input| &names_in(&input.component)[part])
        };
        self.fields = (0..self.names.len()).map(field).collect();
        Ok(())
    }

    pub(super) fn ownership(&self, context: &Context) -> Ownership {
        let edge = context.topology().edges.iter().find(|edge| edge.to == context.component().id);
        match (edge.map(|edge| &edge.grouping), context.inputs().next()) {
            (Some(Grouping::Global), _) => Ownership::FirstTask,
            (Some(Grouping::Fields(names)), Some(input)) => {
                let part = |name: &String| {
                    self.fields.iter().position(|field| field.position(input) == name.as_str().position(input))
                };
                names.iter().map(part).collect::<Option<_>>().map_or(Ownership::Unknown, Ownership::Hashed)
            }
            _ => Ownership::Unknown,
        }
    }
}

/// Something that names a key: an input [`Tuple`], or an [`OwnedKey`].
pub trait AsKey {
    #[doc(hidden)]
    fn as_key<'k>(&'k self, fields: &'k mut KeyFields) -> Result<Key<'k>>;
}

impl AsKey for Tuple<'_> {
    #[inline(always)]
    fn as_key<'k>(&'k self, key: &'k mut KeyFields) -> Result<Key<'k>> {
        if key.fields.len() != key.names.len() {
            return Err(unlisted());
        }
        self.key(&key.fields, &mut key.scratch)
    }
}

impl AsKey for OwnedKey {
    #[inline]
    fn as_key<'k>(&'k self, fields: &'k mut KeyFields) -> Result<Key<'k>> {
        match (self.arity(), fields.names.len()) {
            (given, wanted) if given == wanted => Ok(self.key()),
            (given, wanted) => {
                Err(Error::fatal(format!("a key of {given} fields was used on state whose keys have {wanted}")))
            }
        }
    }
}

#[cold]
fn unlisted() -> Error {
    Error::fatal("it uses keyed state that its `state` method does not list, and that would not be saved")
}
