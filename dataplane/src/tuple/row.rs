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
    /// Lends the fields to `use_values`.
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R;
}

impl<T: Row + ?Sized> Row for &T {
    #[inline(always)]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        T::with_values(self, use_values)
    }
}

impl<T: AsValue, const N: usize> Row for [T; N] {
    #[inline(always)]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        use_values(&self.each_ref().map(T::as_value))
    }
}

impl<T: AsValue> Row for [T] {
    #[inline]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        use_values(&self.iter().map(T::as_value).collect::<SmallVec<[_; 8]>>())
    }
}

impl<T: AsValue> Row for Vec<T> {
    #[inline]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        self.as_slice().with_values(use_values)
    }
}

impl Row for Values<'_> {
    #[inline]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        use_values(&self.clone().collect::<SmallVec<[_; 8]>>())
    }
}

impl Row for Tuple<'_> {
    #[inline]
    fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
        self.values().with_values(use_values)
    }
}

macro_rules! rows {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: AsValue, $($rest: AsValue),*> Row for ($first, $($rest),*) {
            #[inline(always)]
            fn with_values<R>(&self, use_values: impl FnOnce(&[Value<'_>]) -> R) -> R {
                let ($first, $($rest),*) = self;
                use_values(&[$first.as_value(), $($rest.as_value()),*])
            }
        }
        rows!($($rest)*);
    };
}

rows!(A B C D E F G H I J K L);
