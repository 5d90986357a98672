//! The macros that give an op its function and its methods from one declaration.

/// Defines each op as a function, a method of `Tensor` and a method of `Out`. A parameter has one of
/// the kinds of `parameter!`, and any options come after a semicolon. The body gets the output, if any.
macro_rules! ops {
    ($(
        $(#[$doc:meta])*
        fn $name:ident(
            $first:ident: $first_kind:ident $(, $argument:ident: $kind:ident)*
            $(; $options:ident: $type:ty)?
        ) = $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[allow(clippy::extra_unused_lifetimes, reason = "only some options borrow")]
        pub fn $name<'a>(
            $first: parameter!($first_kind) $(, $argument: parameter!($kind))* $(, $options: $type)?
        ) -> $crate::Result<$crate::Tensor> {
            $body(None)
        }

        impl $crate::ops::Out<'_> {
            #[doc = concat!("[`", stringify!($name), "`](fn@super::", stringify!($name), "), to this output.")]
            #[allow(clippy::extra_unused_lifetimes, reason = "only some options borrow")]
            pub fn $name<'a>(
                self,
                $first: parameter!($first_kind) $(, $argument: parameter!($kind))* $(, $options: $type)?
            ) -> $crate::Result<()> {
                $body(Some(&*self.claim(stringify!($name))?)).map(drop)
            }
        }

        method! {
            $first_kind $(#[$doc])* $name($first $(, $argument: $kind)* $(; $options: $type)?)
        }
    )*};
}

macro_rules! parameter {
    (Tensor) => { &$crate::Tensor };
    (Tensors) => { impl IntoIterator<Item = impl AsRef<$crate::Tensor>> };
    (Operand) => { impl $crate::ops::AsOperand };
    (Weight) => { &impl $crate::AsWeight };
}

/// An op's method, on each type that its first parameter takes.
macro_rules! method {
    (Tensors $(#[$doc:meta])* $name:ident($first:ident; $options:ident: $type:ty)) => {
        impl $crate::Tensor {
            $(#[$doc])*
            pub fn $name($first: parameter!(Tensors), $options: impl Into<$type>) -> $crate::Result<Self> {
                $name($first, $options.into())
            }
        }
    };
    (Weight $($rest:tt)*) => {
        method!(on Tensor $($rest)*);
        method!(on QuantizedTensor $($rest)*);
        method!(on Weight $($rest)*);
    };
    (
        on $receiver:ident $(#[$doc:meta])*
        $name:ident($first:ident $(, $argument:ident: $kind:ident)* $(; $options:ident: $type:ty)?)
    ) => {
        impl $crate::$receiver {
            $(#[$doc])*
            #[doc = concat!(
                "\n This is [`ops::", stringify!($name), "`](fn@crate::ops::", stringify!($name),
                "), with `self` as `", stringify!($first), "`."
            )]
            #[inline]
            #[allow(clippy::extra_unused_lifetimes, reason = "only some options borrow")]
            pub fn $name<'a>(
                &self $(, $argument: parameter!($kind))* $(, $options: impl Into<$type>)?
            ) -> $crate::Result<$crate::Tensor> {
                $name(self $(, $argument)* $(, $options.into())?)
            }
        }
    };
    ($first_kind:ident $($rest:tt)*) => {
        method!(on Tensor $($rest)*);
    };
}

/// Lets a method take each of these values in place of an options struct. The expression gets the
/// default options, and the value.
macro_rules! bare_options {
    ($options:ty { $($value:ty => |$default:ident, $pattern:pat_param| $set:expr;)* }) => {$(
        #[allow(clippy::extra_unused_lifetimes, reason = "only some options borrow")]
        impl<'a> From<$value> for $options {
            #[inline]
            fn from($pattern: $value) -> Self {
                let $default = Self::default();
                $set
            }
        }
    )*};
}

/// Defines the options of an op that works along one axis. Each op has a type of its own, so that
/// it can gain options alone.
macro_rules! axis_options {
    ($(#[$doc:meta])* $name:ident, default $axis:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            axis: isize,
        }

        impl Default for $name {
            fn default() -> Self {
                Self { axis: $axis }
            }
        }

        impl $name {
            #[doc = concat!("Works along this axis, rather than ", $axis, ". A negative one counts from the end.")]
            #[must_use]
            pub fn axis(self, axis: isize) -> Self {
                Self { axis }
            }
        }

        bare_options!($name {
            () => |options, ()| options;
            isize => |options, axis| options.axis(axis);
        });
    };
}
