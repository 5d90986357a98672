//! Printing a tensor's values.

use std::fmt;

use crate::tensor::layout::Tuple;
use crate::{DType, Device, Element, Result, Tensor};

/// A tensor with more elements than this shows only the ends of each axis.
const FULL_ELEMENTS: usize = 200;
const EDGE: usize = 3;
/// One that would still show more than this shows no values.
const MOST_SHOWN: usize = 1296;
const PREFIX: &str = "Tensor(";

fn show<T: Element + fmt::Debug>(row: &Tensor) -> Result<Vec<String>> {
    Ok(row.astype(T::DTYPE)?.to_vec::<T>()?.iter().map(|value| format!("{value:?}")).collect())
}

/// The elements of a tensor with one axis or none.
fn elements(row: &Tensor) -> Result<Vec<String>> {
    let row = row.to(Device::CPU)?;
    match row.dtype() {
        DType::Bool => show::<bool>(&row),
        DType::Float64 => show::<f64>(&row),
        DType::UInt64 => show::<u64>(&row),
        dtype if dtype.has_fractions() => show::<f32>(&row),
        _ => show::<i64>(&row),
    }
}

fn nested(tensor: &Tensor, indent: usize, abridge: bool) -> Result<String> {
    let Some((&size, inner)) = tensor.shape().split_first() else {
        return Ok(elements(tensor)?.concat());
    };
    let items = |start: usize, end: usize| match inner {
        [] => elements(&tensor.slice(0, start..end, 1)?),
        _ => {
            (start..end).map(|i| nested(&tensor.at(0, i as isize)?, indent + 1, abridge)).collect()
        }
    };
    let items = match abridge && size > 2 * EDGE {
        true => [items(0, EDGE)?, vec!["...".into()], items(size - EDGE, size)?].concat(),
        false => items(0, size)?,
    };
    let gap = if inner.is_empty() { ", ".into() } else { format!(",\n{:indent$} ", "") };
    Ok(format!("[{}]", items.join(&gap)))
}

/// The values, abridged if there are many, then the shape, dtype and device. `Debug` leaves the
/// values out, and never waits for the device.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: usize = self.shape().iter().map(|&size| size.min(2 * EDGE)).product();
        let values = match shown {
            0 => "[]".into(),
            1..=MOST_SHOWN => nested(self, PREFIX.len(), self.numel() > FULL_ELEMENTS)
                .unwrap_or_else(|error| format!("<{error}>")),
            _ => "[...]".into(),
        };
        let (shape, dtype, device) = (Tuple(self.shape()), self.dtype(), self.device());
        write!(f, "{PREFIX}{values}, shape={shape}, dtype={dtype}, device={device})")
    }
}
