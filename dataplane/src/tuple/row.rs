//! What can be emitted.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Tuple, Value, Values};

/// A Rust value that can be a field. For lists, maps and serde types, see [`Packed`](crate::Packed).
pub trait AsValue {
    /// The field.
    fn as_value(&self) -> Value<'_>;
}

macro_rules! as_value {
    ($($($type:ty),+ => |$it:ident| $value:expr;)+) => {$($(
        impl AsValue for $type {
            #[inline(always)]
            fn as_value(&self) -> Value<'_> {
                let $it = self;
                $value
            }
        }
    )+)+};
}

as_value! {
    () => |_it| Value::Null;
    bool => |it| Value::Bool(*it);
    i8, i16, i32, u8, u16, u32 => |it| Value::Int((*it).into());
    i64 => |it| Value::Int(*it);
    u64 => |it| (*it).into();
    usize => |it| (*it as u64).into();
    f32 => |it| Value::Float((*it).into());
    f64 => |it| Value::Float(*it);
    str, String, Cow<'_, str> => |it| Value::Text(it);
    [u8], Vec<u8> => |it| Value::Bytes(it);
    Value<'_> => |it| *it;
}

impl<T: AsValue + ?Sized> AsValue for &T {
    #[inline(always)]
    fn as_value(&self) -> Value<'_> {
        T::as_value(self)
    }
}

impl<T: AsValue> AsValue for Option<T> {
    #[inline(always)]
    fn as_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::as_value)
    }
}

/// The fields of a tuple to emit: `[word]`, `(word, 3)`, a slice or `Vec`, or an input [`Tuple`].
pub trait Row {
    /// The fields, in order.
    fn fields(&self) -> impl Iterator<Item = Value<'_>>;

    /// How many there are.
    #[inline(always)]
    fn arity(&self) -> usize {
        self.fields().count()
    }

    /// The field at `index`.
    #[inline(always)]
    fn at(&self, index: usize) -> Option<Value<'_>> {
        self.fields().nth(index)
    }

    /// Lends the fields to `use_values` as a slice.
    #[inline]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        use_values(&self.fields().collect::<SmallVec<[_; 8]>>())
    }
}

/// Implements [`Row`] for types that lead to a slice of values.
macro_rules! slice_rows {
    ($([$($generics:tt)*] $type:ty { $($more:item)* })+) => {$(
        impl<T: AsValue, $($generics)*> Row for $type {
            #[inline(always)]
            fn fields(&self) -> impl Iterator<Item = Value<'_>> {
                self.iter().map(T::as_value)
            }

            #[inline(always)]
            fn arity(&self) -> usize {
                self.len()
            }

            #[inline(always)]
            fn at(&self, index: usize) -> Option<Value<'_>> {
                self.get(index).map(T::as_value)
            }

            $($more)*
        }
    )+};
}

slice_rows! {
    [const N: usize] [T; N] {
        #[inline(always)]
        fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
            let mut values = [Value::Null; N];
            values.iter_mut().zip(self).for_each(|(value, field)| *value = field.as_value());
            use_values(&values)
        }
    }
    [] [T] {}
    [] Vec<T> {}
}

impl<T: Row + ?Sized> Row for &T {
    #[inline(always)]
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        T::fields(self)
    }

    #[inline(always)]
    fn arity(&self) -> usize {
        T::arity(self)
    }

    #[inline(always)]
    fn at(&self, index: usize) -> Option<Value<'_>> {
        T::at(self, index)
    }

    #[inline(always)]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        T::with_values(self, use_values)
    }
}

impl Row for Values<'_> {
    #[inline]
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        let values: Values<'_> = self.clone();
        values
    }
}

impl Row for Tuple<'_> {
    #[inline]
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        let values: Values<'_> = self.values();
        values
    }

    #[inline]
    fn arity(&self) -> usize {
        self.input().fields.len()
    }
}

macro_rules! tuple_rows {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: AsValue, $($rest: AsValue),*> Row for ($first, $($rest),*) {
            #[inline(always)]
            fn fields(&self) -> impl Iterator<Item = Value<'_>> {
                let ($first, $($rest),*) = self;
                std::iter::once($first.as_value())$(.chain(std::iter::once($rest.as_value())))*
            }

            #[inline(always)]
            fn arity(&self) -> usize {
                [stringify!($first), $(stringify!($rest)),*].len()
            }

            #[inline(always)]
            fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
                let ($first, $($rest),*) = self;
                use_values(&[$first.as_value(), $($rest.as_value()),*])
            }
        }
        tuple_rows!($($rest)*);
    };
}

tuple_rows!(A B C D E F G H I J K L);
