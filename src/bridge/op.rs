//! The ops of `cpp/ops/ops.def`, and their arguments that are not tensors.

use crate::layout_checks::assert_layout;

// build.rs wraps the rows of ops.def in a macro. `with_declared_ops!(name)` calls the macro `name`
// with all the rows, each with its doc comment.
include!(concat!(env!("OUT_DIR"), "/ops.rs"));
pub(crate) use with_declared_ops;

/// A group of dtypes that an op takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DTypes {
    Any,
    /// All but the 8-bit floats.
    Ordered,
    /// Those but bool.
    Arithmetic,
    Floats,
    Bools,
    Float32,
}

macro_rules! op_enum {
    ($($(#[$doc:meta])* ANYDEVICE_OP($op:ident, $name:ident, $family:ident, $dtypes:ident, $function:ident))*) => {
        /// A built-in op. C++ makes its own enum from the same rows, so the numbers agree.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[repr(u8)]
        pub(crate) enum Op {
            $($op),*
        }

        impl Op {
            #[cfg(all(test, feature = "cli"))]
            pub const ALL: &[Self] = &[$(Self::$op),*];

            /// The name of the op's public function.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$op => stringify!($name)),*
                }
            }

            /// Whether it is a comparison, or a test for NaN or infinity.
            #[cfg(feature = "python")]
            pub fn is_comparison(self) -> bool {
                match self {
                    $(Self::$op => const { matches!(stringify!($family).as_bytes(), b"Compare" | b"Classify") }),*
                }
            }

            pub fn dtypes(self) -> DTypes {
                match self {
                    $(Self::$op => DTypes::$dtypes),*
                }
            }
        }
    };
}

with_declared_ops!(op_enum);

/// What follows a matrix product. `Activation` of `cpp/ops/op.h` has the same values.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Activation {
    Identity,
    Relu,
    Gelu,
    Silu,
}

/// The arguments of a built-in op that are not tensors.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Options {
    /// A norm's epsilon, attention's scale, or the number in a binary op on floats.
    pub real: f64,
    /// The number in a binary op on integers. A uint64 keeps its bits.
    pub integer: i64,
    /// One bit for each axis that the op works along.
    pub axes: u32,
    /// Which side of a binary op is a number: 0, 1, or -1 for neither.
    pub number_side: i8,
    /// Whether a norm's second input is a weight, rather than a bias.
    pub has_weight: bool,
    pub activation: Activation,
    /// Whether a query attends only to the keys up to its own position, with the last query at
    /// the position of the last key.
    pub causal: bool,
    /// Whether every index is known to be in range, so that a GPU need not wait to find out.
    pub indices_checked: bool,
    /// Whether a sort puts the largest first. It is set for `top_k`.
    pub descending: bool,
    /// Whether a sort's output is the positions, rather than the values.
    pub positions: bool,
    /// Whether `rope` turns neighbouring features, rather than the two halves.
    pub interleaved: bool,
    /// A `QuantizedFormat`.
    pub format: u8,
    /// Whether quantized weights are rows as a GGUF file has them, rather than panels. Only the
    /// CPU's `linear` takes those.
    pub as_in_file: bool,
}

assert_layout!(Options = "anydevice::Options", size 32, {
    real = "real" at 0,
    integer = "integer" at 8,
    axes = "axes" at 16,
    number_side = "number_side" at 20,
    has_weight = "has_weight" at 21,
    activation = "activation" at 22,
    causal = "causal" at 23,
    indices_checked = "indices_checked" at 24,
    descending = "descending" at 25,
    positions = "positions" at 26,
    interleaved = "interleaved" at 27,
    format = "format" at 28,
    as_in_file = "as_in_file" at 29,
});

impl Options {
    pub const NONE: Self = Self {
        real: 0.0,
        integer: 0,
        axes: 0,
        number_side: -1,
        has_weight: false,
        activation: Activation::Identity,
        causal: false,
        indices_checked: false,
        descending: false,
        positions: false,
        interleaved: false,
        format: 0,
        as_in_file: false,
    };

    pub fn along(axis: usize) -> Self {
        Self { axes: 1 << axis, ..Self::NONE }
    }
}
