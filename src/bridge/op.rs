//! The ops of `cpp/ops/ops.def`.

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
    /// The floats of 16 to 64 bits, and the integers.
    Arithmetic,
    Floats,
    /// float32 and float64.
    WideFloats,
    /// float32 and the two halves.
    NarrowFloats,
    Integers,
    Bools,
    Float32,
}

macro_rules! op_enum {
    ($($(#[$doc:meta])* ANYDEVICE_OP($op:ident, $name:ident, $family:ident, $dtypes:ident, $function:ident))*) => {
        /// A built-in op. C++ makes its own enum from the same rows, so the numbers agree.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

            /// The name of its row of `cpp/ops/families.def`.
            pub fn family(self) -> &'static str {
                match self {
                    $(Self::$op => stringify!($family)),*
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
