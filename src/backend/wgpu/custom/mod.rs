//! Running a custom op's WGSL body. Its text is followed by `common.wgsl`, and by functions for each
//! of its operands.

use std::ptr;

use smallvec::SmallVec;

use super::adapter::MOST_BINDINGS;
use super::batch::PARAMS_BYTES;
use super::bridge::Binding;
use super::gpu;
use crate::error::bail;
use crate::ops::custom::definition::Definition;
use crate::ops::custom::parameters::{Argument, Kind};
use crate::tensor::{self, View};
use crate::text::ExactAmount;
use crate::{DType, Device, Result};

/// Every device allows a binding to start at a multiple of this.
const BINDING_ALIGNMENT: usize = 256;
/// `kWorkPerElement` of cpp/backend/wgpu/launch.h.
const WORK_PER_ELEMENT: i64 = 256;

/// What the text of a shader depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    /// The address of its definition.
    op: usize,
    /// For each operand that is a tensor, its dtype and its number of axes.
    tensors: SmallVec<[Option<(DType, usize)>; 12]>,
}

/// The arguments of one dispatch.
#[derive(Default)]
struct Dispatch {
    bindings: SmallVec<[Binding; MOST_BINDINGS]>,
    /// The number of workgroups, and then the words of each operand.
    words: Vec<u32>,
    /// Where each operand's words start.
    starts: SmallVec<[usize; 12]>,
    elements: i64,
}

impl Dispatch {
    /// A tensor's words are the index of its first element, and the size and stride of each axis.
    fn add_tensor(&mut self, name: &str, view: View<'_>, binding_bytes: usize) -> Result<()> {
        if view.dtype() == DType::Float64 || view.dtype().kind() == tensor::Kind::Float8 {
            bail!(DType, "{name} is {}, which a WGSL body cannot take", view.dtype());
        }
        let (mut binding, mut first) = (Binding::default(), 0);
        if view.numel() > 0 {
            let ((low, high), location) = (view.byte_range(), view.for_kernel().location);
            // Bindings that start at 0 are the same from call to call, and so are reused.
            let start = if high < binding_bytes { 0 } else { low - low % BINDING_ALIGNMENT };
            if high - start >= binding_bytes {
                let [span, most] = [high + 1 - start, binding_bytes].map(ExactAmount);
                bail!(InvalidArgument, "{name} spans {span}, but the device binds only {most}");
            }
            binding = Binding { buffer: location.buffer, offset: start as u64 };
            first = (location.offset - start) / view.dtype().itemsize();
        }
        self.bindings.push(binding);
        self.words.push(first as u32);
        for (&size, &stride) in view.shape().iter().zip(view.strides()) {
            let Ok(size) = i32::try_from(size) else {
                bail!(Overflow, "{name} has an axis of {size}, which is too long for WGSL");
            };
            // A stride that is ever taken lies within the binding.
            let stride = if size > 1 && view.numel() > 0 { stride as i32 } else { 0 };
            self.words.extend([size, stride].map(i32::cast_unsigned));
        }
        self.elements = self.elements.saturating_add(view.numel() as i64);
        Ok(())
    }

    fn add(&mut self, name: &str, kind: Kind, value: Argument<'_>, most: usize) -> Result<()> {
        self.starts.push(self.words.len());
        let word = match (value, kind) {
            (Argument::Array(view), _) => return self.add_tensor(name, view, most),
            (Argument::Bits(bits), Kind::F64) => (f64::from_bits(bits) as f32).to_bits(),
            (Argument::Bits(bits), Kind::I64) => match i32::try_from(bits.cast_signed()) {
                Ok(value) => value.cast_unsigned(),
                Err(_) => {
                    bail!(Overflow, "{name} is {}, but WGSL's integers have 32 bits", bits as i64)
                }
            },
            (Argument::Bits(bits), _) => bits as u32,
        };
        if kind == Kind::Optional {
            self.bindings.push(Binding::default());
        }
        self.words.push(word);
        Ok(())
    }
}

/// The functions of one tensor. An absent one is a float32 scalar in the placeholder buffer.
fn tensor_functions(view: Option<View<'_>>, kind: Kind) -> String {
    let dtype = view.map_or(DType::Float32, View::dtype);
    let (value, format) = match dtype.kind() {
        tensor::Kind::Float | tensor::Kind::Float8 => ("f32", dtype.name()),
        tensor::Kind::Signed => ("i32", "signed"),
        tensor::Kind::Unsigned => ("u32", "unsigned"),
        tensor::Kind::Bool => ("u32", "bool"),
    };
    let access = match kind {
        Kind::Written => include_str!("written.wgsl"),
        _ => include_str!("read.wgsl"),
    };
    [include_str!("tensor.wgsl"), access]
        .concat()
        .replace("$GIVEN", &view.is_some().to_string())
        .replace("$NDIM", &view.map_or(0, View::ndim).to_string())
        .replace("$SIZE", &dtype.itemsize().to_string())
        .replace("$VALUE", value)
        .replace("$FORMAT", format)
}

/// The author's text comes first, so that the compiler's messages have its line numbers.
fn shader(op: &Definition, body: &str, operands: &[Argument<'_>], starts: &[usize]) -> String {
    let (mut text, mut binding) = (format!("{body}\n{}", include_str!("common.wgsl")), 0);
    for (((name, kind), operand), start) in op.operands().zip(operands).zip(starts) {
        let scalar = |of, value| format!("fn $NAME_value() -> {of} {{ return {value}; }}\n");
        let functions = match kind {
            Kind::Read | Kind::Optional | Kind::Written => {
                binding += 1;
                tensor_functions(operand.array(), kind).replace("$BINDING", &binding.to_string())
            }
            Kind::Bool => scalar("bool", "anydevice_word($START) != 0u"),
            Kind::I32 | Kind::I64 => scalar("i32", "bitcast<i32>(anydevice_word($START))"),
            Kind::F32 | Kind::F64 => scalar("f32", "bitcast<f32>(anydevice_word($START))"),
        };
        text += &functions.replace("$START", &start.to_string()).replace("$NAME", name);
    }
    text
}

/// Queues `groups` workgroups of `body`. `operands` are the op's arguments and results, on `device`.
pub(crate) fn run_custom(
    device: Device,
    op: &'static Definition,
    body: &str,
    operands: &[Argument<'_>],
    groups: usize,
) -> Result<()> {
    let Ok(groups) = i32::try_from(groups).map(i32::cast_unsigned) else {
        bail!(Overflow, "cannot run {groups} workgroups; the limit is {}", i32::MAX);
    };
    gpu::with(device, |gpu| {
        let mut dispatch = Dispatch { words: vec![groups], ..Dispatch::default() };
        for ((name, kind), &operand) in op.operands().zip(operands) {
            dispatch.add(name, kind, operand, gpu.traits.binding_bytes as usize)?;
        }
        let Dispatch { bindings, words, starts, elements } = dispatch;
        if bindings.len() > MOST_BINDINGS {
            bail!(InvalidArgument, "a WGSL body takes at most {MOST_BINDINGS} tensors");
        }
        let params: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        if params.len() > PARAMS_BYTES as usize {
            bail!(InvalidArgument, "its tensors have too many axes in all for a WGSL body");
        }
        let of = |operand: &Argument<'_>| operand.array().map(|view| (view.dtype(), view.ndim()));
        let variant =
            Variant { op: ptr::from_ref(op).addr(), tensors: operands.iter().map(of).collect() };
        let key = gpu.state().pipelines.key_of(&variant);
        let work = elements.saturating_mul(WORK_PER_ELEMENT).min(gpu.traits.work);
        while !gpu.state().dispatch(gpu, key, &bindings, &params, groups, work)? {
            gpu.compile(key, "its shader", &shader(op, body, operands, &starts), bindings.len())?;
        }
        Ok(())
    })
}
