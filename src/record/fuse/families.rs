//! The fields of a built-in step, by the names that `cpp/ops/families.def` gives them.

use crate::Device;
use crate::bridge::Op;
use crate::graph::node::Kernel;
use crate::graph::step::{Action, Field, Step, View};

#[rustfmt::skip]
macro_rules! field_type {
    (INPUT) => { View };
    (OUTPUT) => { View };
    (PARAMETER) => { u64 };
    ($optional:ident) => { Option<View> };
}

#[rustfmt::skip]
macro_rules! from_field {
    ($field:expr, INPUT) => { $field.view()?.clone() };
    ($field:expr, OUTPUT) => { $field.view()?.clone() };
    ($field:expr, PARAMETER) => { if let Field::Bits(bits) = $field { *bits } else { return None } };
    ($field:expr, $optional:ident) => { $field.view().cloned() };
}

#[rustfmt::skip]
macro_rules! to_field {
    ($value:expr, INPUT) => { Field::Read($value) };
    ($value:expr, OUTPUT) => { Field::Written($value) };
    ($value:expr, OPTIONAL_INPUT) => { $value.map_or(Field::Bits(0), Field::Read) };
    ($value:expr, OPTIONAL_OUTPUT) => { $value.map_or(Field::Bits(0), Field::Written) };
    ($value:expr, PARAMETER) => { Field::Bits($value) };
}

macro_rules! families {
    ($(ANYDEVICE_FAMILY($family:ident, $($kind:ident($field:ident $(, $type:ident)?))*))*) => {$(
        #[derive(Clone)]
        #[allow(dead_code, reason = "the patterns have only some families")]
        pub(super) struct $family {
            $(pub $field: field_type!($kind)),*
        }

        #[allow(dead_code, reason = "the patterns have only some families")]
        impl $family {
            /// `None` for a step of another family, or with a number for an input.
            pub fn of(step: &Step) -> Option<Self> {
                step.op().filter(|op| op.family() == stringify!($family))?;
                let [$($field),*] = &step.fields[..] else { return None };
                Some(Self { $($field: from_field!($field, $kind)),* })
            }

            pub fn step(self, op: Op, device: Device) -> Step {
                let fields = vec![$(to_field!(self.$field, $kind)),*];
                Step { action: Action::Kernel(Kernel::Builtin(op)), device, fields }
            }
        }
    )*};
}

include!(concat!(env!("OUT_DIR"), "/families.rs"));
with_declared_families!(families);
