//! The types that a declared op's parameters can have, and their way from a Rust caller to a call.

use std::borrow::Cow;

use crate::ops::Out;
use crate::tensor::View;
use crate::{Result, Tensor};

/// What a parameter or a result is to a body.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "only the macro names these")]
pub enum Kind {
    Read,
    Optional,
    Written,
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Kind {
    /// As `detail::letter_of` in `anydevice/body.h` has it.
    #[inline]
    pub(super) fn letter(self) -> u8 {
        b"t?tbilfd"[self as usize]
    }

    pub(super) fn in_cpp(self) -> &'static str {
        match self {
            Self::Read | Self::Written => "const TensorView&",
            Self::Optional => "const TensorView*",
            Self::Bool => "bool",
            Self::I32 => "int32_t",
            Self::I64 => "int64_t",
            Self::F32 => "float",
            Self::F64 => "double",
        }
    }
}

/// The value of a parameter in one call.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A tensor.
    Array(View<'a>),
    /// A scalar, in the low bits; or 0 for a tensor that is absent.
    Bits(u64),
}

impl<'a> Argument<'a> {
    #[inline]
    pub(crate) fn array(&self) -> Option<View<'a>> {
        if let Self::Array(view) = self { Some(*view) } else { None }
    }
}

impl<'a> From<View<'a>> for Argument<'a> {
    #[inline]
    fn from(view: View<'a>) -> Self {
        Self::Array(view)
    }
}

impl<'a> From<Option<View<'a>>> for Argument<'a> {
    #[inline]
    fn from(view: Option<View<'a>>) -> Self {
        view.map_or(Self::Bits(0), Self::Array)
    }
}

/// A type in the declaration of an op.
#[diagnostic::on_unimplemented(
    message = "a custom op cannot take `{Self}`",
    note = "it can take &Tensor, &mut Tensor, Option<&Tensor>, bool, i32, i64, f32 and f64"
)]
pub trait Parameter {
    /// What it is to a body.
    const KIND: Kind;
    /// What `check` gets.
    type Seen<'a>;
    /// What keeps it during the call.
    type Held;

    /// Errors call it `name`.
    fn hold(self, name: &str) -> Result<Self::Held>;
}

/// An argument that is being held for a call.
pub trait Show<'a> {
    /// What `check` gets.
    type Seen;

    /// The argument as `check` gets it.
    fn show(&'a self) -> Self::Seen;
}

impl<'t> Parameter for &'t Tensor {
    const KIND: Kind = Kind::Read;
    type Seen<'a> = View<'a>;
    type Held = Cow<'t, Tensor>;

    /// Any copy is made now, so that `check` sees the strides that the body will get.
    #[inline]
    fn hold(self, _: &str) -> Result<Self::Held> {
        if self.is_aligned() { Ok(Cow::Borrowed(self)) } else { self.aligned().map(Cow::Owned) }
    }
}

impl<'t> Parameter for Option<&'t Tensor> {
    const KIND: Kind = Kind::Optional;
    type Seen<'a> = Option<View<'a>>;
    type Held = Option<Cow<'t, Tensor>>;

    #[inline]
    fn hold(self, name: &str) -> Result<Self::Held> {
        self.map(|tensor| tensor.hold(name)).transpose()
    }
}

impl<'t> Parameter for &'t mut Tensor {
    const KIND: Kind = Kind::Written;
    type Seen<'a> = View<'a>;
    type Held = Cow<'t, Tensor>;

    #[inline]
    fn hold(self, name: &str) -> Result<Self::Held> {
        Out::new(self).hold(name)
    }
}

/// The tensor that the caller gives for a result.
#[inline]
pub fn hold_result<'t>(out: Out<'t>, name: &str) -> Result<Cow<'t, Tensor>> {
    out.hold(name)
}

impl<'a> Show<'a> for Cow<'_, Tensor> {
    type Seen = View<'a>;

    #[inline]
    fn show(&'a self) -> View<'a> {
        self.view()
    }
}

impl<'a, T: Show<'a>> Show<'a> for Option<T> {
    type Seen = Option<T::Seen>;

    #[inline]
    fn show(&'a self) -> Self::Seen {
        self.as_ref().map(T::show)
    }
}

macro_rules! scalars {
    ($($scalar:ty => $kind:ident, $bits:expr;)*) => {$(
        impl Parameter for $scalar {
            const KIND: Kind = Kind::$kind;
            type Seen<'a> = Self;
            type Held = Self;

            #[inline]
            fn hold(self, _: &str) -> Result<Self> {
                Ok(self)
            }
        }

        impl Show<'_> for $scalar {
            type Seen = Self;

            #[inline]
            fn show(&self) -> Self {
                *self
            }
        }

        impl From<$scalar> for Argument<'_> {
            #[inline]
            fn from(value: $scalar) -> Self {
                Self::Bits($bits(value).into())
            }
        }
    )*};
}

scalars! {
    bool => Bool, u8::from;
    i32 => I32, i32::cast_unsigned;
    i64 => I64, i64::cast_unsigned;
    f32 => F32, f32::to_bits;
    f64 => F64, f64::to_bits;
}
