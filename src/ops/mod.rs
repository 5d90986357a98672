//! The ops. Each checks its arguments, runs on their device and returns a new tensor. Each is also a
//! method of [`Tensor`](crate::Tensor), and one of [`Out`] that writes to a tensor which you give.
//!
//! A function takes its options as a struct. A tensor's method also takes their commonest values
//! bare; each struct's page shows which. But for reductions and `clip`, `()` is the defaults.
//!
//! ```
//! use anydevice::Tensor;
//! use anydevice::ops::{self, ReduceOptions};
//!
//! let x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
//! assert_eq!((&x * &x)?.sum(-1)?.to_vec::<i64>()?, [5, 25]);
//! let options = ReduceOptions::default().axis(-1).keepdims(true);
//! assert_eq!(ops::sum(&ops::multiply(&x, &x)?, options)?.shape(), [2, 1]);
//! # Ok::<(), anydevice::Error>(())
//! ```
//!
//! # Errors
//!
//! Any op fails, naming itself and the values at fault, for mixed devices (nothing is moved), dtypes
//! that it does not take or cannot [promote](crate::DType::result_type), shapes that don't fit, an axis out of range,
//! or too little memory.

#[macro_use]
mod declare;
#[macro_use]
mod examples;

pub(crate) mod assign;
pub(crate) mod attention;
pub(crate) mod compare;
mod contract;
pub(crate) mod conv;
mod convert;
mod create;
pub(crate) mod delta_rule;
pub(crate) mod derived;
mod display;
mod dtypes;
pub(crate) mod elementwise;
pub(crate) mod experts;
mod generated;
mod grids;
pub(crate) mod group_norm;
pub(crate) mod index;
#[cfg(feature = "python")]
pub(crate) mod indexed;
mod indices;
pub(crate) mod join;
pub(crate) mod matrix;
#[cfg(feature = "ndarray")]
mod ndarray;
mod nested;
pub(crate) mod number;
mod operand;
mod operators;
mod out;
mod pad;
mod panels;
pub(crate) mod pool;
mod promotion;
pub(crate) mod put;
mod quantize;
pub(crate) mod quantized;
pub(crate) mod random;
mod rearrange;
pub(crate) mod reduce;
mod resize;
pub(crate) mod rope;
pub(crate) mod rows;
pub(crate) mod scan;
mod search;
pub(crate) mod sort;
mod statistics;
pub(crate) mod ternary;
mod unique;
mod unpack;
mod window;

pub use crate::abi::{Context, Output, TensorView};
pub use crate::custom::View;
pub use crate::custom::parameters::RustArgument;
pub use attention::{AttentionOptions, attention};
pub use conv::{ConvOptions, conv};
pub use delta_rule::DeltaRuleOptions;
pub use derived::{nextafter, reciprocal, signbit, square};
pub use elementwise::{Approximation, GeluOptions, gelu};
pub use generated::*;
pub use index::{TakeAlongAxisOptions, TakeOptions, take, take_along_axis};
pub use join::{ConcatOptions, StackOptions, concat, stack};
pub use matrix::{Activation, LinearOptions, linear, linear_experts, matmul};
pub use nested::{FromNested, Nested};
pub use operand::{AsOperand, Operand};
pub use out::Out;
pub use pool::{PoolOptions, avg_pool, max_pool};
pub use put::{PutAlongAxisOptions, PutOptions};
pub use quantize::quantize;
pub use rearrange::DiffOptions;
pub use reduce::{KeepDims, ReduceOptions};
pub use resize::Interpolation;
pub use rope::{RopeOptions, rope};
pub use rows::{LayerNormOptions, RmsNormOptions, SoftmaxOptions, layer_norm, rms_norm};
pub use scan::{CumulativeProdOptions, CumulativeSumOptions, cumulative_prod, cumulative_sum};
pub use search::Side;
pub use sort::{SortOptions, TopKOptions, argsort, sort, top_k};
pub use ternary::{ClipOptions, clip, r#where};
pub use unique::Unique;
pub use window::PerAxis;
