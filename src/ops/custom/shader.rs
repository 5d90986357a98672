//! Handing a declared op's WGSL body to wgpu.

use smallvec::SmallVec;

use super::definition::Definition;
use super::parameters::{Argument, Kind};
use crate::backend::wgpu::custom::{self, Array, Operand};
use crate::tensor::View;
use crate::{Device, Result};

fn operand(kind: Kind, argument: Argument<'_>) -> Operand<'_> {
    match (argument, kind) {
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
    }
}

/// Queues `groups` workgroups of `source`, on the op's arguments and results.
pub(super) fn run(
    device: Device,
    op: &'static Definition,
    source: &str,
    arguments: &[Argument<'_>],
    results: &[View<'_>],
    groups: usize,
) -> Result<()> {
    let all = arguments.iter().copied().chain(results.iter().copied().map(Argument::Array));
    let operands = op.operands().zip(all).map(|((name, kind), given)| (name, operand(kind, given)));
    let operands: SmallVec<[_; 8]> = operands.collect();
    custom::run(device, std::ptr::from_ref(op).addr(), source, &operands, groups)
}
