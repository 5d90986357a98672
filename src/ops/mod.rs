//! The ops. Each checks its arguments, runs on their device and returns a new tensor; [`Out`] has
//! the same ops, writing to a tensor that you give.
//!
//! ```
//! use anydevice::Tensor;
//! use anydevice::ops::{self, ReduceOptions};
//!
//! let x = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let squares = ops::multiply(&x, &x)?;
//! let sums = ops::sum(&squares, ReduceOptions::default().axis(-1))?;
//! assert_eq!(sums.to_vec::<f32>()?, [5.0, 25.0]);
//! # Ok::<(), anydevice::Error>(())
//! ```
//!
//! # Errors
//!
//! Any op fails, naming itself and the values at fault, for mixed devices or dtypes (nothing is
//! moved or promoted), a dtype that it does not take, shapes that don't fit, an axis out of range,
//! or too little memory.

/// Defines each op as a function, and as a method of [`Out`]. The body gets the output, if any.
macro_rules! ops {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) = $body:expr;)*) => {
        $(
            $(#[$doc])*
            pub fn $name<'a>($($argument: $kind),*) -> $crate::Result<$crate::Tensor> {
                $body(None)
            }
        )*

        impl $crate::ops::Out<'_> {$(
            #[doc = concat!("[`", stringify!($name), "`](fn@super::", stringify!($name), "), to this output.")]
            pub fn $name<'a>(self, $($argument: $kind),*) -> $crate::Result<()> {
                $body(Some(&*self.claim(stringify!($name))?)).map(drop)
            }
        )*}
    };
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
    };
}

pub(crate) mod assign;
pub(crate) mod attention;
pub(crate) mod compare;
mod convert;
mod create;
pub(crate) mod custom;
mod display;
mod dtypes;
pub(crate) mod elementwise;
mod generated;
pub(crate) mod index;
#[cfg(feature = "python")]
pub(crate) mod indexed;
pub(crate) mod join;
pub(crate) mod matrix;
pub(crate) mod number;
mod operand;
mod out;
mod panels;
mod quantize;
pub(crate) mod quantized;
pub(crate) mod reduce;
pub(crate) mod rope;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod ternary;

pub use crate::bridge::{Context, TensorView};
pub use crate::tensor::View;
pub use assign::PutOptions;
pub use attention::{AttentionOptions, attention};
pub use custom::{Body, CustomOp, Output, custom};
pub use elementwise::{Approximation, GeluOptions, gelu};
pub use generated::*;
pub use index::{TakeOptions, take};
pub use join::{ConcatOptions, StackOptions, concat, stack};
pub use matrix::{Activation, LinearOptions, linear, matmul};
pub use operand::Operand;
pub use out::Out;
pub use quantize::quantize;
pub use quantized::{linear_quantized, take_quantized};
pub use reduce::ReduceOptions;
pub use rope::{RopeOptions, rope};
pub use rows::{LayerNormOptions, RmsNormOptions, SoftmaxOptions, layer_norm, rms_norm};
pub use scan::{CumulativeSumOptions, cumulative_sum};
pub use sort::{SortOptions, TopKOptions, argsort, sort, top_k};
pub use ternary::{ClipOptions, clip, r#where};
