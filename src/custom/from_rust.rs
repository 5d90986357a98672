//! The Rust function of a declared op: holding its arguments, and calling it on this crate's runtime.

use std::borrow::Cow;
use std::ptr;

use super::call::{Call, Few};
use super::parameters::{RustArgument, Scalar};
use crate::abi::definition::Definition;
use crate::error::named;
use crate::graph::Argument;
use crate::ops::Out;
use crate::{Error, ErrorKind, Result, Tensor};

/// Defines the Rust forms of a [`custom_op!`](crate::custom_op).
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op_in_rust {
    (
        [$($doc:tt)*] $visibility:vis $name:ident [$($parameter:ident: $kind:ty),*]
        [$($result:ident)*]
    ) => {
        $(#[doc = $doc])*
        #[allow(unused_parens, clippy::too_many_arguments, clippy::unused_unit)]
        $visibility fn $name(
            $(mut $parameter: $kind),*
        ) -> $crate::Result<($($crate::__custom_op!(tensor $result)),*)> {
            let arguments: &mut [&mut dyn $crate::__private::Hold] = &mut [$(&mut $parameter),*];
            // SAFETY: the arguments have the declared types.
            let [$($result),*] = unsafe { $crate::__private::run($name::definition(), arguments) }?;
            Ok(($($result),*))
        }

        #[allow(dead_code, clippy::too_many_arguments)]
        impl $name {
            /// Writes the results to these tensors.
            pub fn with_out(
                $(mut $parameter: $kind,)* $($result: $crate::ops::Out<'_>),*
            ) -> $crate::Result<()> {
                let arguments: &mut [&mut dyn $crate::__private::Hold] = &mut [$(&mut $parameter),*];
                // SAFETY: the arguments have the declared types, and there is an output for each result.
                unsafe { $crate::__private::run_to(Self::definition(), arguments, [$($result),*]) }
            }
        }
    };
}

/// An argument, kept for one call.
#[derive(Debug)]
pub enum Held<'a> {
    /// A tensor.
    Array(Cow<'a, Tensor>),
    /// Any other parameter's word.
    Bits(u64),
}

/// A parameter as a Rust caller gives it.
pub trait Hold {
    /// Errors call it `name`.
    fn hold(&mut self, name: &str) -> Result<Held<'_>>;
}

impl Hold for &Tensor {
    /// Any copy is made now, so that `check` sees the strides that the body will get.
    #[inline]
    fn hold(&mut self, _: &str) -> Result<Held<'_>> {
        let tensor =
            if self.is_aligned() { Cow::Borrowed(*self) } else { Cow::Owned(self.aligned()?) };
        Ok(Held::Array(tensor))
    }
}

impl Hold for Option<&Tensor> {
    #[inline]
    fn hold(&mut self, name: &str) -> Result<Held<'_>> {
        self.as_mut().map_or(Ok(Held::Bits(0)), |tensor| tensor.hold(name))
    }
}

impl Hold for &mut Tensor {
    #[inline]
    fn hold(&mut self, name: &str) -> Result<Held<'_>> {
        Out::new(self).hold(name).map(Held::Array)
    }
}

impl<T: RustArgument + ?Sized> Hold for &T {
    #[inline]
    fn hold(&mut self, _: &str) -> Result<Held<'_>> {
        Ok(Held::Bits(ptr::from_ref(self).expose_provenance() as u64))
    }
}

macro_rules! scalars {
    ($($scalar:ty),*) => {$(
        impl Hold for $scalar {
            #[inline]
            fn hold(&mut self, _: &str) -> Result<Held<'_>> {
                Ok(Held::Bits(self.word()))
            }
        }
    )*};
}

scalars!(bool, i32, i64, f32, f64);

/// # Safety
///
/// As for [`run_to`], but there may be no outputs.
unsafe fn call<'t>(
    op: &'static Definition,
    arguments: &mut [&mut dyn Hold],
    outs: impl IntoIterator<Item = Out<'t>>,
) -> Result<Vec<Tensor>> {
    let (held, outs): (Few<_>, Few<_>) = named(op.name.get(), || {
        let mut names = op.operands().map(|(name, _)| name);
        let held = arguments.iter_mut().zip(&mut names).map(|(given, name)| given.hold(name));
        let held = held.collect::<Result<_>>()?;
        Ok((
            held,
            outs.into_iter().zip(names).map(|(out, name)| out.hold(name)).collect::<Result<_>>()?,
        ))
    })?;
    let arguments = Few::from_iter(held.iter().map(|held| match held {
        Held::Array(tensor) => Argument::Array(tensor.view()),
        Held::Bits(bits) => Argument::Bits(*bits),
    }));
    let given = Few::from_iter(outs.iter().map(|out| out.view()));
    // SAFETY: the caller's promise. `hold` has aligned what is read, and has seen that nothing else holds
    // what is written.
    unsafe { Call::checked(op, &arguments)?.verify(&given)?.run() }
}

/// Runs the op, with new tensors for its `N` results.
///
/// # Safety
///
/// `custom_op!` has made `op`, and the arguments have the types of its parameters.
pub unsafe fn run<const N: usize>(
    op: &'static Definition,
    arguments: &mut [&mut dyn Hold],
) -> Result<[Tensor; N]> {
    // SAFETY: the caller's promise.
    let results = unsafe { call(op, arguments, []) }?;
    results.try_into().map_err(|_| Error::new(ErrorKind::Kernel, "the results were miscounted"))
}

/// Runs the op, writing its results to `outs`.
///
/// # Safety
///
/// `custom_op!` has made `op`, the arguments have the types of its parameters, and it has `N` results.
pub unsafe fn run_to<const N: usize>(
    op: &'static Definition,
    arguments: &mut [&mut dyn Hold],
    outs: [Out<'_>; N],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { call(op, arguments, outs) }.map(drop)
}
