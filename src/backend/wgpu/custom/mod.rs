//! Running a custom op's WGSL body. Its text is followed by the library that built-in shaders have
//! too, by `common.wgsl`, and by functions for each of its operands.

mod bindings;

use smallvec::SmallVec;

use self::bindings::bind;
use super::command::{Binding, PARAMS_BYTES};
use super::gpu;
use super::pipelines::Key;
use crate::abi::Location;
use crate::error::bail;
use crate::types::Kind;
use crate::{DType, Device, Result};

/// `kWorkPerElement` of cpp/backend/wgpu/launch.h.
const WORK_PER_ELEMENT: i64 = 256;

const HALVES: &str = include_str!("../../../../cpp/backend/wgpu/kernels/library/halves.wgsl");
const STORE: &str = include_str!("../../../../cpp/backend/wgpu/kernels/library/store.wgsl");

/// A tensor on the op's device.
#[derive(Clone, Copy)]
pub(crate) struct Array<'a> {
    pub location: Location,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
    pub dtype: DType,
    /// The offsets of its first and last byte, unless it is empty.
    pub bytes: Option<(usize, usize)>,
}

/// An argument or a result of a body.
#[derive(Clone, Copy)]
pub(crate) enum Operand<'a> {
    /// `None` is an optional tensor that is absent.
    Read(Option<Array<'a>>),
    Written(Array<'a>),
    Bool(bool),
    Integer(i64),
    Real(f32),
}

impl<'a> Operand<'a> {
    fn array(self) -> Option<Array<'a>> {
        match self {
            Self::Read(array) => array,
            Self::Written(array) => Some(array),
            Self::Bool(_) | Self::Integer(_) | Self::Real(_) => None,
        }
    }
}

/// The parameters of one dispatch.
#[derive(Default)]
struct Dispatch {
    /// The number of workgroups, and then the words of each operand.
    words: Vec<u32>,
    /// Where each operand's words start.
    starts: SmallVec<[usize; 12]>,
    elements: i64,
}

impl Dispatch {
    /// A tensor's words are the index of its first element, and the size and stride of each axis.
    fn add_tensor(&mut self, name: &str, array: Array<'_>, binding: Binding) -> Result<()> {
        let Array { location, shape, strides, dtype, bytes } = array;
        if dtype == DType::Float64 || dtype.kind() == Kind::Float8 {
            bail!(DType, "{name} is {dtype}, which a WGSL body cannot take");
        }
        let first =
            bytes.map_or(0, |_| (location.offset - binding.offset as usize) / dtype.itemsize());
        self.words.push(first as u32);
        for (&size, &stride) in shape.iter().zip(strides) {
            let Ok(size) = i32::try_from(size) else {
                bail!(Overflow, "{name} has an axis of {size}, which is too long for WGSL");
            };
            // A stride that is ever taken lies within the binding.
            let stride = if size > 1 && bytes.is_some() { stride as i32 } else { 0 };
            self.words.extend([size, stride].map(i32::cast_unsigned));
        }
        self.elements = self.elements.saturating_add(shape.iter().product::<usize>() as i64);
        Ok(())
    }

    /// `bindings` has those of this tensor and the later ones.
    fn add(
        &mut self,
        name: &str,
        operand: Operand<'_>,
        bindings: &mut impl Iterator<Item = Binding>,
    ) -> Result<()> {
        self.starts.push(self.words.len());
        let word = match operand {
            Operand::Read(Some(array)) | Operand::Written(array) => {
                return self.add_tensor(name, array, bindings.next().unwrap_or_default());
            }
            Operand::Read(None) => {
                bindings.next();
                0
            }
            Operand::Bool(value) => value.into(),
            Operand::Real(value) => value.to_bits(),
            Operand::Integer(value) => match i32::try_from(value) {
                Ok(value) => value.cast_unsigned(),
                Err(_) => bail!(Overflow, "{name} is {value}, but WGSL's integers have 32 bits"),
            },
        };
        self.words.push(word);
        Ok(())
    }
}

/// The functions of one tensor, with `access` to its memory. An absent one is a float32 scalar in the
/// placeholder buffer.
fn tensor_functions(array: Option<Array<'_>>, access: &str, binding: usize) -> String {
    let dtype = array.map_or(DType::Float32, |array| array.dtype);
    let (value, format) = match dtype.kind() {
        Kind::Float | Kind::Float8 => ("f32", dtype.name()),
        Kind::Signed => ("i32", "signed"),
        Kind::Unsigned => ("u32", "unsigned"),
        Kind::Bool => ("u32", "bool"),
    };
    [include_str!("tensor.wgsl"), access]
        .concat()
        .replace("$GIVEN", &array.is_some().to_string())
        .replace("$NDIM", &array.map_or(0, |array| array.shape.len()).to_string())
        .replace("$SIZE", &dtype.itemsize().to_string())
        .replace("$VALUE", value)
        .replace("$FORMAT", format)
        .replace("$BINDING", &binding.to_string())
}

/// The author's text comes first, so that the compiler's messages have its line numbers.
fn shader(
    body: &str,
    operands: &[(&str, Operand<'_>)],
    starts: &[usize],
    bindings: &[Binding],
    numbers: &[u8],
) -> String {
    let mut text = format!("{body}\n{HALVES}{}", include_str!("common.wgsl"));
    for (number, binding) in (1..).zip(bindings) {
        let memory = if binding.is_written {
            include_str!("written.wgsl")
        } else {
            include_str!("read.wgsl")
        };
        text += &memory.replace("$BINDING", &format!("{number}"));
    }
    let mut numbers = numbers.iter();
    for (&(name, operand), start) in operands.iter().zip(starts) {
        let scalar = |of, value| format!("fn $NAME_value() -> {of} {{ return {value}; }}\n");
        let mut tensor = |access: &str| {
            tensor_functions(
                operand.array(),
                access,
                numbers.next().map_or(0, |&n| usize::from(n) + 1),
            )
        };
        let functions = match operand {
            Operand::Read(_) => tensor(""),
            Operand::Written(_) => tensor(&[STORE, include_str!("result.wgsl")].concat()),
            Operand::Bool(_) => scalar("bool", "anydevice_word($START) != 0u"),
            Operand::Integer(_) => scalar("i32", "bitcast<i32>(anydevice_word($START))"),
            Operand::Real(_) => scalar("f32", "bitcast<f32>(anydevice_word($START))"),
        };
        text += &functions.replace("$START", &start.to_string()).replace("$NAME", name);
    }
    text
}

/// Queues `groups` workgroups of `body`. `op` is a number that no other op has, and `operands` are the
/// op's arguments and results, with their names.
pub(crate) fn run(
    device: Device,
    op: usize,
    body: &str,
    operands: &[(&str, Operand<'_>)],
    groups: usize,
) -> Result<()> {
    let Ok(groups) = i32::try_from(groups).map(i32::cast_unsigned) else {
        bail!(Overflow, "cannot run {groups} workgroups; the limit is {}", i32::MAX);
    };
    gpu::with(device, |gpu| {
        let (bindings, numbers) = bind(operands, gpu.traits.binding_bytes as usize)?;
        let mut own_bindings = numbers.iter().map(|&number| bindings[usize::from(number)]);
        let mut dispatch = Dispatch { words: vec![groups], ..Dispatch::default() };
        for &(name, operand) in operands {
            dispatch.add(name, operand, &mut own_bindings)?;
        }
        let Dispatch { words, starts, elements } = dispatch;
        let params: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        if params.len() > PARAMS_BYTES as usize {
            bail!(InvalidArgument, "its tensors have too many axes in all for a WGSL body");
        }
        let arrays = operands.iter().map(|(_, operand)| operand.array());
        let tensors = arrays.map(|array| array.map(|array| (array.dtype, array.shape.len() as u8)));
        let key = Key::Custom { op, tensors: tensors.collect(), bindings: numbers.clone() };
        let text =
            || Ok(("its shader".into(), shader(body, operands, &starts, &bindings, &numbers)));
        let work = elements.saturating_mul(WORK_PER_ELEMENT).min(gpu.traits.work);
        gpu.dispatch(&key, text, &bindings, &params, groups, work)
    })
}
