//! The types that a declared op's parameters can have, and how its Rust code reads them from words.

use std::{ptr, slice};

use super::View;
use crate::Tensor;
use crate::abi::TensorView;
use crate::abi::definition::Kind;

/// A type that a [`custom_op!`](crate::custom_op) can take by reference, and hand as it is to its `check`
/// and its Rust bodies. Text and slices of plain values are such types. A shader does not see it, and neither a C++ body nor
/// Python can take it.
///
/// ```
/// # #[cfg(feature = "runtime")] {
/// use anydevice::ops::{Output, RustArgument};
/// use anydevice::DType;
///
/// struct Settings {
///     level: i32,
/// }
///
/// impl RustArgument for Settings {}
///
/// anydevice::custom_op! {
///     fn level(settings: &Settings) -> (out);
///     check = |_| Ok([Output::new([], DType::Int32)]);
///     // SAFETY: the body writes the one element of an int32 result.
///     unsafe { cpu: rust(|_, settings, out| Ok(unsafe { out.data::<i32>().write(settings.level) })) }
/// }
///
/// assert_eq!(level(&Settings { level: 7 })?.item::<i32>()?, 7);
/// # }
/// # Ok::<(), anydevice::Error>(())
/// ```
pub trait RustArgument: 'static {}

impl RustArgument for str {}
impl<T: Copy + 'static> RustArgument for [T] {}

/// A type in the declaration of an op.
#[diagnostic::on_unimplemented(
    message = "a custom op cannot take `{Self}`",
    note = "it can take &Tensor, &mut Tensor, Option<&Tensor>, bool, i32, i64, f32, f64, and a reference to a RustArgument"
)]
pub trait Parameter {
    /// What it is to a body.
    const KIND: Kind;
    /// What `check` and a Rust body get.
    type Seen<'a>;

    /// # Safety
    ///
    /// The word is one of this kind, and what it points to lasts for `'a`.
    unsafe fn see<'a>(word: u64) -> Self::Seen<'a>;
}

/// The words of one call, to be read in order.
#[derive(Debug)]
pub struct Words<'a>(slice::Iter<'a, u64>);

impl<'a> Words<'a> {
    /// # Safety
    ///
    /// There are `count` of them, which last for `'a`, as does what they point to.
    #[inline]
    pub unsafe fn new(first: *const u64, count: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { slice::from_raw_parts(first, count) }.iter())
    }

    /// # Safety
    ///
    /// The next word is one of `P`'s kind.
    #[inline]
    pub unsafe fn read<P: Parameter>(&mut self) -> P::Seen<'a> {
        // SAFETY: the caller's promise.
        unsafe { P::see(*self.0.next().expect("there is a word for each operand")) }
    }
}

macro_rules! parameters {
    ($([$($generics:tt)*] $type:ty => $kind:ident, $seen:ty, |$word:ident| $see:expr;)*) => {$(
        impl<$($generics)*> Parameter for $type {
            const KIND: Kind = Kind::$kind;
            type Seen<'a> = $seen;

            #[inline]
            #[allow(unused_unsafe, reason = "a scalar is in the word itself")]
            unsafe fn see<'a>($word: u64) -> Self::Seen<'a> {
                // SAFETY: the caller's promise.
                unsafe { $see }
            }
        }
    )*};
}

fn address<T>(word: u64) -> *const T {
    ptr::with_exposed_provenance(word as usize)
}

parameters! {
    [] &Tensor => Read, View<'a>, |word| &*address(word);
    [] &mut Tensor => Written, View<'a>, |word| &*address(word);
    [] Option<&Tensor> => Optional, Option<View<'a>>, |word| address::<TensorView>(word).as_ref();
    [T: RustArgument + ?Sized] &T => Rust, &'a T, |word| *address::<&T>(word);
    [] bool => Bool, Self, |word| word != 0;
    [] i32 => I32, Self, |word| word as i32;
    [] i64 => I64, Self, |word| word.cast_signed();
    [] f32 => F32, Self, |word| f32::from_bits(word as u32);
    [] f64 => F64, Self, |word| f64::from_bits(word);
}

/// A parameter that is its own word.
pub trait Scalar: Copy {
    /// The value, in the low bits.
    fn word(self) -> u64;
}

macro_rules! scalars {
    ($($scalar:ty => $bits:expr),*) => {$(
        impl Scalar for $scalar {
            #[inline]
            fn word(self) -> u64 {
                $bits(self).into()
            }
        }
    )*};
}

scalars! {
    bool => u8::from, i32 => i32::cast_unsigned, i64 => i64::cast_unsigned,
    f32 => f32::to_bits, f64 => f64::to_bits
}
