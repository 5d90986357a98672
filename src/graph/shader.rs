//! Handing a declared op's WGSL body to wgpu.

use smallvec::SmallVec;

use super::argument::{Argument, with_words};
use super::builder::Graph;
use super::node::Slot;
use crate::abi::Reporter;
use crate::abi::definition::{Definition, Kind, Text};
use crate::backend::wgpu::custom::{self, Array, Operand};
use crate::{Device, Result};

/// `None` for what a shader cannot see.
fn operand(kind: Kind, argument: Argument<'_>) -> Option<Operand<'_>> {
    Some(match (argument, kind) {
        (Argument::Array(view), _) => {
            let array = Array {
                location: view.location,
                shape: view.shape(),
                strides: view.strides(),
                dtype: view.dtype(),
                bytes: (view.numel() > 0).then(|| view.byte_range()),
            };
            if kind == Kind::Written { Operand::Written(array) } else { Operand::Read(Some(array)) }
        }
        (Argument::Bits(_), Kind::Read | Kind::Optional | Kind::Written) => Operand::Read(None),
        (Argument::Bits(bits), Kind::Bool) => Operand::Bool(bits != 0),
        (Argument::Bits(bits), Kind::I32) => Operand::Integer((bits as i32).into()),
        (Argument::Bits(bits), Kind::I64) => Operand::Integer(bits.cast_signed()),
        (Argument::Bits(bits), Kind::F32) => Operand::Real(f32::from_bits(bits as u32)),
        (Argument::Bits(bits), Kind::F64) => Operand::Real(f64::from_bits(bits) as f32),
        (Argument::Bits(_), Kind::Rust) => return None,
    })
}

/// Queues the shader of a graph's one node.
pub(super) fn run_node(graph: &Graph<'_>, op: &'static Definition) -> Result<()> {
    let argument = |slot: &Slot| match *slot {
        Slot::Bits(bits) => Argument::Bits(bits),
        Slot::Read(value) | Slot::Written(value) => {
            let array = graph.values.view(&graph.values.entries[value.0]);
            Argument::Array(array.expect("the executor has made each tensor"))
        }
    };
    run(graph.device(), op, &SmallVec::<[_; 8]>::from_iter(graph.slots.iter().map(argument)))
}

/// Queues the op's shader. The arguments are those of a node that the op's call has made.
pub(super) fn run(
    device: Device,
    op: &'static Definition,
    arguments: &[Argument<'_>],
) -> Result<()> {
    let mut groups = 0;
    with_words(arguments, |words| {
        // SAFETY: the node has a slot for each of the op's operands.
        Reporter::collect(|reporter| unsafe { (op.groups)(words, &mut groups, reporter) })
    })?;
    let named = |((name, kind), &given)| Some((name, operand(kind, given)?));
    let operands: SmallVec<[_; 8]> = op.operands().zip(arguments).filter_map(named).collect();
    let source = op.wgsl.map_or("", Text::get);
    custom::run(device, std::ptr::from_ref(op).addr(), source, &operands, groups)
}
