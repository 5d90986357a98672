//! Test tensors with chosen strides, and guard values all around their elements.

use super::reference::{Array, offsets};
use crate::error::bail;
use crate::tensor::layout::Layout;
use crate::tensor::{Storage, Terms};
use crate::{DType, Device, Result, Tensor};

/// Elements before and after each tensor: a multiple of any vector's length.
const MARGIN: usize = 64;
/// Every dtype holds it exactly, and no case computes it.
const GUARD: f64 = 112.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strides {
    Contiguous,
    /// Starts one element past an aligned address, with a gap after each row.
    Shifted,
    /// The last two axes change places in memory.
    Transposed,
    /// Every second element.
    Stepped,
    /// Every stride is negative.
    Reversed,
    /// The first axis has stride zero.
    Repeated,
    /// Contiguous, but it starts one byte past an aligned address.
    Misaligned,
}

impl Strides {
    /// The layouts that give each element its own memory.
    pub const DISTINCT: [Self; 5] =
        [Self::Contiguous, Self::Shifted, Self::Transposed, Self::Stepped, Self::Reversed];

    /// The layout, and the length of the buffer that it lies in.
    fn layout(self, shape: &[usize]) -> (Layout, usize) {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if self == Self::Transposed && order.len() > 1 {
            order.swap(0, 1);
        }
        let mut strides = vec![0; shape.len()];
        let mut length = if self == Self::Stepped { 2 } else { 1 };
        let mut offset = MARGIN + usize::from(self == Self::Shifted);
        for axis in order {
            strides[axis] = match self {
                Self::Reversed => -(length as isize),
                Self::Repeated if axis == 0 => 0,
                _ => length as isize,
            };
            if self == Self::Reversed {
                offset += shape[axis].saturating_sub(1) * length;
            }
            let gap = if self == Self::Shifted && axis + 1 == shape.len() { 3 } else { 0 };
            length *= shape[axis].max(1) + gap;
        }
        let layout =
            Layout { shape: shape.into(), strides: strides.into(), offset: offset as isize };
        (layout, length + 2 * MARGIN)
    }
}

/// The values of a tensor on any device. Any cast is done on the CPU.
pub(super) fn download(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to(Device::CPU)?.astype(DType::Float64)?.to_vec()
}

/// A copy of a vector, on `device`, that starts one byte past an aligned address.
fn misaligned_copy(vector: &Tensor, device: Device) -> Result<Tensor> {
    let bytes = [vec![0], vector.as_bytes().to_vec::<u8>()?].concat();
    let length = bytes.len();
    let owner = Tensor::from_vec(bytes, [length])?.to(device)?;
    let storage = Storage::borrowed(owner.location().moved_by(1), device, Terms::default(), owner);
    // SAFETY: the owner holds the vector's bytes after its first.
    Ok(unsafe { Tensor::from_parts(storage, vector.layout().clone(), vector.dtype()) })
}

pub(super) struct Placed {
    buffer: Tensor,
    view: Tensor,
}

impl Placed {
    pub fn new(array: &Array, dtype: DType, strides: Strides, device: Device) -> Result<Self> {
        let (layout, length) = strides.layout(&array.shape);
        let mut values = vec![GUARD; length];
        for (offset, &value) in
            offsets(&layout.shape, &layout.strides).into_iter().zip(&array.values)
        {
            values[(layout.offset + offset) as usize] = value;
        }
        let buffer = Tensor::from_vec(values, [length])?.astype(dtype)?;
        let buffer = match strides {
            Strides::Misaligned => misaligned_copy(&buffer, device)?,
            _ => buffer.to(device)?,
        };
        Ok(Self { view: buffer.with_layout(layout), buffer })
    }

    /// An output, all of whose elements are guard values too.
    pub fn blank(shape: &[usize], dtype: DType, strides: Strides, device: Device) -> Result<Self> {
        Self::new(&Array { shape: shape.to_vec(), values: Vec::new() }, dtype, strides, device)
    }

    pub fn view(&self) -> &Tensor {
        &self.view
    }

    pub fn into_view(self) -> Tensor {
        self.view
    }

    /// The view's values, if nothing around them was written.
    pub fn read(&self) -> Result<Array> {
        let layout = self.view.layout();
        let guard = if self.view.dtype() == DType::Bool { 1.0 } else { GUARD };
        let mut buffer = download(&self.buffer)?;
        let take =
            |offset| std::mem::replace(&mut buffer[(layout.offset + offset) as usize], guard);
        let values = offsets(&layout.shape, &layout.strides).into_iter().map(take).collect();
        if let Some(stray) = buffer.iter().position(|&value| value != guard) {
            bail!(
                Kernel,
                "a write went outside the output, to offset {}",
                stray as isize - layout.offset
            );
        }
        Ok(Array { shape: layout.shape.to_vec(), values })
    }
}
