//! The functions that make tensors.

use pyo3::prelude::*;
use pyo3::types::PyFloat;

use crate::error::{bail, named};
use crate::python::Object;
use crate::python::arguments::{integers, is_bool, is_sequence, wrong_type};
use crate::python::operands::{Argument, lasting_array};
use crate::python::tensor::PyTensor;
use crate::tensor::layout::{Layout, MAX_DIMS, Tuple};
use crate::{DType, Device, Result, Tensor};

/// A tensor on the memory of any DLPack array. It never copies.
#[pyfunction]
#[pyo3(signature = (array, /))]
pub(super) fn from_dlpack(array: &Object<'_>) -> PyResult<PyTensor> {
    let wanted = || wrong_type("from_dlpack: the argument", "a DLPack array (see asarray)", array);
    lasting_array("from_dlpack", array)?.map(PyTensor).ok_or_else(wanted)
}

/// A tensor from a DLPack array, a number or nested lists of numbers.
///
/// An array is copied only to change its dtype or device. Without ``dtype``, numbers give
/// bool, int64 or float64, as do NumPy's scalars of any width.
#[pyfunction]
#[pyo3(signature = (obj, dtype=None, device=None))]
pub(super) fn asarray(
    obj: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    let tensor = match lasting_array("asarray", obj)? {
        Some(tensor) => tensor,
        None => from_numbers(obj, dtype)?,
    };
    let (dtype, device) = (dtype.unwrap_or(tensor.dtype()), device.unwrap_or(tensor.device()));
    Ok(PyTensor(obj.py().detach(|| tensor.astype(dtype)?.to(device))?))
}

/// The numbers of nested sequences, as both integers and floats.
#[derive(Default)]
struct Numbers {
    wanted: Option<DType>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    any_real: bool,
    any_integer: bool,
    any_past_64_bits: bool,
}

/// The values of an integer dtype. Others get int64's.
fn range_of(dtype: Option<DType>) -> (i64, i64) {
    match dtype {
        Some(DType::UInt8) => (0, u8::MAX.into()),
        Some(DType::Int8) => (i8::MIN.into(), i8::MAX.into()),
        Some(DType::Int32) => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    }
}

impl Numbers {
    fn collect(&mut self, object: &Object<'_>, shape: &[usize]) -> PyResult<()> {
        let length = is_sequence(object).then(|| object.len()).transpose()?;
        if length != shape.first().copied() {
            bail!(
                Shape,
                "asarray: the lists are ragged; one item does not have shape {}",
                Tuple(shape)
            );
        }
        if let Some(length) = length {
            return (0..length).try_for_each(|i| self.collect(&object.get_item(i)?, &shape[1..]));
        }
        object.py().check_signals()?;
        let (least, most) = range_of(self.wanted);
        match Argument::number("asarray", object)? {
            Some(Argument::Integer(value)) => {
                if let Some(dtype) = self.wanted.filter(|_| !(least..=most).contains(&value)) {
                    bail!(Overflow, "asarray: {value} is out of range for {dtype}");
                }
                self.any_integer = self.any_integer || !is_bool(object)?;
                self.integers.push(value);
                self.reals.push(self.wanted.unwrap_or(DType::Float64).on_the_way_from(value));
            }
            Some(Argument::Real(value)) => {
                let whole = !object.is_instance_of::<PyFloat>() && object.hasattr("__index__")?;
                *if whole { &mut self.any_past_64_bits } else { &mut self.any_real } = true;
                self.integers.push((value as i64).clamp(least, most));
                self.reals.push(value);
            }
            _ => return Err(wrong_type("asarray: each value", "a number", object)),
        }
        Ok(())
    }
}

fn from_numbers(object: &Object<'_>, dtype: Option<DType>) -> PyResult<Tensor> {
    let (mut shape, mut first) = (Vec::new(), object.clone());
    while is_sequence(&first) && shape.len() <= MAX_DIMS {
        shape.push(first.len()?);
        if shape.last() == Some(&0) {
            break;
        }
        first = first.get_item(0)?;
    }
    let count = named("asarray", || Layout::contiguous(&shape, 8))?.numel();
    let mut numbers = Numbers { wanted: dtype, ..Numbers::default() };
    if numbers
        .integers
        .try_reserve_exact(count)
        .and(numbers.reals.try_reserve_exact(count))
        .is_err()
    {
        bail!(OutOfMemory, "asarray: out of memory on cpu for shape {}", Tuple(&shape));
    }
    numbers.collect(object, &shape)?;
    let dtype = dtype.unwrap_or(match () {
        () if numbers.any_real || count == 0 => DType::Float64,
        () if numbers.any_integer || numbers.any_past_64_bits => DType::Int64,
        () => DType::Bool,
    });
    if dtype.is_float() || dtype == DType::Bool {
        return Ok(Tensor::from_vec(numbers.reals, &shape)?.astype(dtype)?);
    }
    if numbers.any_past_64_bits {
        bail!(Overflow, "asarray: an integer does not fit in 64 bits");
    }
    Ok(Tensor::from_vec(numbers.integers, &shape)?.astype(dtype)?)
}

fn sizes(op: &str, shape: &Object<'_>) -> PyResult<Vec<usize>> {
    let shape = integers(&format!("{op}: a size"), shape)?;
    match shape.iter().map(|&size| usize::try_from(size)).collect() {
        Ok(sizes) => Ok(sizes),
        Err(_) => bail!(Shape, "{op}: shape {} has a negative size", Tuple(&shape)),
    }
}

/// A tensor of zeros.
#[pyfunction]
#[pyo3(signature = (shape, dtype=DType::Float32, device=Device::CPU))]
#[pyo3(text_signature = "(shape, dtype='float32', device='cpu')")]
pub(super) fn zeros(shape: &Object<'_>, dtype: DType, device: Device) -> PyResult<PyTensor> {
    let sizes = sizes("zeros", shape)?;
    Ok(PyTensor(shape.py().detach(|| Tensor::zeros(&sizes, dtype, device))?))
}

/// Pickles name this function, so its name and arguments never change.
#[pyfunction]
pub(super) fn _tensor_v1(
    data: &[u8],
    dtype: DType,
    shape: &Object<'_>,
    device: Device,
) -> PyResult<PyTensor> {
    let sizes = sizes("unpickling", shape)?;
    let restore = || -> Result<Tensor> {
        if Layout::contiguous(&sizes, dtype.itemsize())?.numel() * dtype.itemsize() != data.len() {
            bail!(
                Format,
                "{} bytes are not a {dtype} tensor of shape {}",
                data.len(),
                Tuple(&sizes)
            );
        }
        let fill = |bytes: &mut [u8]| {
            bytes.copy_from_slice(data);
            Ok(())
        };
        Tensor::filled_by(&sizes, dtype, fill)?.to(device)
    };
    Ok(PyTensor(shape.py().detach(|| named("unpickling", restore))?))
}
