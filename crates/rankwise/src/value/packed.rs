//! Recognises numbers, and slices and vectors of them, so that they are copied in one go.
//!
//! Serde hands over a `Vec<u8>` byte by byte, and stable Rust has no specialization. So these
//! functions compare type ids, which the optimizer folds away. Only the standard types with serde's
//! own impls are recognised: a user's wrapper or visitor always runs.

use super::format::tag;
use super::{Attachment, Fault};
use bytemuck::{Pod, bytes_of, cast_slice};
use rankwise_transport::platform::prefer_huge_pages;
use serde::de::{Deserialize, Deserializer, Visitor};
use std::any::TypeId;
use std::mem::{ManuallyDrop, transmute_copy};
use std::ptr::{from_mut, from_ref};

/// The first `Some` that `$attempt::<$generic, N, TAG>` gives, over the types of number.
macro_rules! first_number {
    ($attempt:ident::<$generic:ty> $arguments:tt) => {
        first_number!(@ $attempt $generic, $arguments,
            U8 u8, F64 f64, F32 f32, U64 u64, I64 i64, U32 u32, I32 i32, USIZE usize, ISIZE isize,
            U16 u16, I16 i16, I8 i8, U128 u128, I128 i128)
    };
    (@ $attempt:ident $generic:ty, $arguments:tt, $($tag:ident $number:ty),*) => {
        $(if let found @ Some(_) = $attempt::<$generic, $number, { tag::$tag }> $arguments {
            found
        } else)* {
            None
        }
    };
}

/// Some numbers: their tag and their bytes.
pub(super) type Run<'a> = (u8, &'a [u8]);

/// `value`, if it is a number or a reference to one.
#[inline]
pub(super) fn number<T: ?Sized>(value: &T) -> Option<Run<'_>> {
    #[inline(always)]
    fn attempt<T: ?Sized, N: Pod, const TAG: u8>(value: &T) -> Option<Run<'_>> {
        Some((TAG, bytes_of(owned::<T, N>(value).or_else(|| borrowed(value))?)))
    }
    first_number!(attempt::<T>(value))
}

/// The numbers in `items`, if it is a reference to a slice or `Vec` of them.
#[inline]
pub(super) fn slice<I>(items: &I) -> Option<Run<'_>> {
    #[inline(always)]
    fn attempt<I, N: Pod, const TAG: u8>(items: &I) -> Option<Run<'_>> {
        let vector = borrowed::<I, Vec<N>>(items).map(Vec::as_slice);
        Some((TAG, cast_slice(vector.or_else(|| borrowed(items))?)))
    }
    first_number!(attempt::<I>(items))
}

/// Takes the numbers out of `value`, if it is a `Vec` of them that suits an attachment.
#[inline]
pub(super) fn take_attachment<T>(value: &mut T) -> Option<(u8, Attachment)> {
    #[inline(always)]
    fn attempt<T, N: Pod, const TAG: u8>(value: &mut T) -> Option<(u8, Attachment)> {
        Attachment::suits((TAG, cast_slice(owned::<T, Vec<N>>(value)?))).then(|| {
            // SAFETY: it has just been found to have this type.
            let vector = unsafe { &mut *from_mut(value).cast::<Vec<N>>() };
            (TAG, Attachment::adopt(std::mem::take(vector)))
        })
    }
    first_number!(attempt::<T>(value))
}

/// Numbers that can become a vector.
pub(super) trait Source {
    fn take<N: Pod>(&mut self) -> Vec<N>;
}

impl Source for &[u8] {
    #[inline]
    fn take<N: Pod>(&mut self) -> Vec<N> {
        copy(self)
    }
}

impl Source for Attachment {
    fn take<N: Pod>(&mut self) -> Vec<N> {
        std::mem::replace(self, Self::Of8(Vec::new())).into_numbers()
    }
}

/// What `V` would make of numbers with this tag, if it is serde's visitor for a `Vec` of just such.
#[inline]
pub(super) fn vector<'de, V: Visitor<'de>>(tag: u8, source: &mut impl Source) -> Option<V::Value> {
    #[inline(always)]
    fn attempt<'de, V: Visitor<'de>, N, const TAG: u8>(
        tag: u8,
        source: &mut impl Source,
    ) -> Option<V::Value>
    where
        N: Pod + Deserialize<'de>,
    {
        let fits = typeid::of::<V::Value>() == TypeId::of::<Vec<N>>()
            && Some(typeid::of::<V>()) == visitor_of::<Vec<N>>();
        // SAFETY: the types are the same, and the original is not dropped.
        (fits && tag == TAG)
            .then(|| unsafe { transmute_copy(&ManuallyDrop::new(source.take::<N>())) })
    }
    first_number!(attempt::<V>(tag, source))
}

/// The bytes need not be aligned.
pub(super) fn copy<N: Pod>(bytes: &[u8]) -> Vec<N> {
    let len = bytes.len() / size_of::<N>();
    let mut numbers = Vec::<N>::with_capacity(len);
    prefer_huge_pages(&mut numbers);
    // SAFETY: there is room for `len` numbers, and any bits are a valid one.
    unsafe {
        let start = numbers.as_mut_ptr().cast::<u8>();
        start.copy_from_nonoverlapping(bytes.as_ptr(), len * size_of::<N>());
        numbers.set_len(len);
    }
    numbers
}

/// `value`, if `T` is `U`, a type with no lifetimes.
#[inline(always)]
fn owned<T: ?Sized, U: 'static>(value: &T) -> Option<&U> {
    // SAFETY: the ids ignore only lifetimes, and no caller's `U` has any.
    (typeid::of::<T>() == TypeId::of::<U>()).then(|| unsafe { &*from_ref(value).cast() })
}

/// `*value`, if `T` is a reference to `U`, a type with no lifetimes.
#[inline(always)]
fn borrowed<T: ?Sized, U: ?Sized + 'static>(value: &T) -> Option<&U> {
    // SAFETY: as above. Whatever the reference's lifetime is, it outlives the borrow of `value`.
    (typeid::of::<T>() == TypeId::of::<&U>()).then(|| unsafe { *from_ref(value).cast::<&U>() })
}

/// The type of the visitor that `T` deserializes with. It has no name outside serde.
#[inline(always)]
fn visitor_of<'de, T: Deserialize<'de>>() -> Option<TypeId> {
    struct Probe<'a>(&'a mut Option<TypeId>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = Fault;

        #[inline]
        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Fault> {
            *self.0 = Some(typeid::of::<V>());
            Err(Fault::default())
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
            option unit unit_struct newtype_struct seq tuple tuple_struct map struct enum
            identifier ignored_any
        }
    }

    let mut visitor = None;
    let _ = T::deserialize(Probe(&mut visitor));
    visitor
}
