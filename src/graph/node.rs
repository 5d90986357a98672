//! Nodes, and the struct with named fields by which an op makes a built-in one.

use std::hash::{Hash, Hasher};

use super::value::Value;
use crate::QuantizedFormat;
use crate::abi::definition::{Body, Definition};
use crate::bridge::{Op, RawNode};

/// One call of one kernel.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub kernel: Kernel,
    /// Where its slots begin among the graph's. It has one for each field of the op's family, or for each
    /// parameter of a custom op's body.
    pub first_slot: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Kernel {
    Builtin(Op),
    /// A custom op's code on the host.
    Body(&'static Definition, &'static Body),
    /// The WGSL body of a custom op. Its arrays must not be parts of others.
    #[cfg(feature = "wgpu")]
    Shader(&'static Definition),
}

impl Kernel {
    pub fn definition(self) -> Option<&'static Definition> {
        match self {
            Self::Builtin(_) => None,
            Self::Body(op, _) => Some(op),
            #[cfg(feature = "wgpu")]
            Self::Shader(op) => Some(op),
        }
    }

    pub fn builtin(self) -> Option<Op> {
        if let Self::Builtin(op) = self { Some(op) } else { None }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin(op) => op.name(),
            _ => self.definition().map_or("", |op| op.name.get()),
        }
    }

    /// The program of a custom op's CUDA kernels.
    #[inline]
    pub fn image(self) -> &'static [u8] {
        if let Self::Body(op, _) = self { op.cuda_image.get() } else { &[] }
    }

    /// The node for C++, which a shader does not go to.
    #[inline]
    pub fn raw(self, words: &[u64]) -> RawNode {
        let op = self.builtin().unwrap_or(Op::Copy);
        let body = if let Self::Body(_, body) = self { body.function as usize } else { 0 };
        RawNode { words: words.as_ptr(), body, op }
    }

    fn identity(self) -> (Option<Op>, Option<*const Definition>) {
        (self.builtin(), self.definition().map(std::ptr::from_ref))
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Slot {
    Read(Value),
    Written(Value),
    /// A parameter, in the low bits; or 0 for a tensor that is absent.
    Bits(u64),
}

impl Slot {
    #[inline]
    pub(super) fn value(self) -> Option<Value> {
        match self {
            Self::Read(value) | Self::Written(value) => Some(value),
            Self::Bits(_) => None,
        }
    }
}

/// The fields of a built-in node.
pub(crate) trait Family {
    const NAME: &'static str;

    fn slots(self) -> impl AsRef<[Slot]>;
}

// The types of cpp/ops/families.def, beside bool and `QuantizedFormat`.

type Axis = usize;
/// One bit for each axis.
type AxisMask = u32;
type Count = usize;
type Float64 = f64;
type Packed = u64;

/// What follows a matrix product. `Activation` of `cpp/ops/op.h` has the same values.
#[derive(Clone, Copy)]
pub(crate) enum Activation {
    Identity,
    Relu,
    Gelu,
    Silu,
}

macro_rules! field_type {
    (INPUT) => { Value };
    (OUTPUT) => { Value };
    (OPTIONAL_INPUT) => { Option<Value> };
    (OPTIONAL_OUTPUT) => { Option<Value> };
    (PARAMETER $type:ident) => { $type };
}

#[rustfmt::skip]
macro_rules! slot {
    ($field:expr, INPUT) => { Slot::Read($field) };
    ($field:expr, OUTPUT) => { Slot::Written($field) };
    ($field:expr, OPTIONAL_INPUT) => { $field.map_or(Slot::Bits(0), Slot::Read) };
    ($field:expr, OPTIONAL_OUTPUT) => { $field.map_or(Slot::Bits(0), Slot::Written) };
    ($field:expr, PARAMETER Float64) => { Slot::Bits($field.to_bits()) };
    ($field:expr, $($whole_number:tt)*) => { Slot::Bits($field as u64) };
}

macro_rules! families {
    ($(ANYDEVICE_FAMILY($family:ident, $($kind:ident($field:ident $(, $type:ident)?))*))*) => {$(
        #[allow(dead_code, reason = "no op makes a node of a fused family")]
        pub(crate) struct $family {
            $(pub $field: field_type!($kind $($type)?)),*
        }

        impl Family for $family {
            const NAME: &'static str = stringify!($family);

            #[inline]
            fn slots(self) -> impl AsRef<[Slot]> {
                [$(slot!(self.$field, $kind $($type)?)),*]
            }
        }
    )*};
}

// build.rs wraps the rows of cpp/ops/families.def, which describes each, in this macro.
include!(concat!(env!("OUT_DIR"), "/families.rs"));
with_declared_families!(families);
