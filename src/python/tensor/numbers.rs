//! Python's numbers, and nested lists of them.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyString};

use crate::error::{bail, named};
use crate::ops::number::Number;
use crate::python::Object;
use crate::python::arguments::{is_array, is_bool, is_sequence, wrong_type};
use crate::python::errors::Expected;
use crate::tensor::layout::{Layout, MAX_DIMS, Tuple};
use crate::{DType, Tensor};

/// A real number or a bool, Python's or NumPy's. An integer past 64 bits becomes a float.
pub(crate) fn number(op: &str, object: &Object<'_>) -> PyResult<Option<Number>> {
    let (py, is_float) = (object.py(), object.is_instance_of::<PyFloat>());
    if !(is_float || object.is_exact_instance_of::<PyInt>()) && is_bool(object)? {
        return Ok(Some(Number::Bool(object.is_truthy()?)));
    }
    // These have `__float__` too.
    if !(is_float || object.is_instance_of::<PyInt>())
        && (is_array(object)?
            || object.hasattr(name!(py, "__complex__"))?
            || object.is_instance_of::<PyString>())
    {
        return Ok(None);
    }
    if !is_float && let Some(value) = object.extract::<i64>().unless_refused(py)? {
        return Ok(Some(Number::Integer(value.into())));
    }
    if !is_float && let Some(value) = object.extract::<u64>().unless_refused(py)? {
        return Ok(Some(Number::Integer(value.into())));
    }
    match object.extract().unless_refused(py)? {
        Some(value) => Ok(Some(Number::Real(value))),
        None if object.is_instance_of::<PyInt>() => {
            bail!(Overflow, "{op}: an integer is too large for any dtype")
        }
        None => Ok(None),
    }
}

/// As [`number`], for one that is to be cast to `dtype`, or to its own if there is none.
pub(crate) fn number_for(
    op: &str,
    object: &Object<'_>,
    dtype: Option<DType>,
) -> PyResult<Option<Number>> {
    let found = number(op, object)?;
    if matches!(found, Some(Number::Real(_)))
        && is_whole(object)?
        && dtype.is_none_or(DType::is_integer)
    {
        bail!(Overflow, "{op}: an integer does not fit in 64 bits");
    }
    Ok(found)
}

fn is_whole(number: &Object<'_>) -> PyResult<bool> {
    Ok(!number.is_instance_of::<PyFloat>() && number.hasattr(name!(number.py(), "__index__"))?)
}

/// The numbers of nested sequences, as both integers and floats.
#[derive(Default)]
struct Numbers<'a> {
    op: &'a str,
    wanted: Option<DType>,
    /// A uint64 keeps its bits.
    integers: Vec<i64>,
    reals: Vec<f64>,
    any_real: bool,
    /// The least and the greatest of the integers, if there are any.
    extremes: Option<[i128; 2]>,
    any_past_64_bits: bool,
}

impl Numbers<'_> {
    fn collect(&mut self, object: &Object<'_>, shape: &[usize]) -> PyResult<()> {
        let op = self.op;
        let length = is_sequence(object).then(|| object.len()).transpose()?;
        if length != shape.first().copied() {
            bail!(
                Shape,
                "{op}: the lists are ragged; one item does not have shape {}",
                Tuple(shape)
            );
        }
        if let Some(length) = length {
            return (0..length).try_for_each(|i| self.collect(&object.get_item(i)?, &shape[1..]));
        }
        object.py().check_signals()?;
        let Some(found) = number(op, object)? else {
            return Err(wrong_type(&format!("{op}: each value"), "a number", object));
        };
        match found {
            Number::Bool(_) => {}
            Number::Integer(value) => {
                let [least, greatest] = self.extremes.unwrap_or([value; 2]);
                self.extremes = Some([least.min(value), greatest.max(value)]);
            }
            Number::Real(_) if is_whole(object)? => self.any_past_64_bits = true,
            Number::Real(_) => self.any_real = true,
        }
        let integer = match self.wanted.filter(|dtype| dtype.is_integer()) {
            Some(dtype) if !self.any_past_64_bits => named(op, || found.cast_to(dtype))?.integer(),
            _ => found.integer(),
        };
        self.integers.push(integer.unwrap_or_default() as i64);
        self.reals.push(found.real_for(self.wanted.unwrap_or(DType::Float64)));
        Ok(())
    }
}

/// A CPU tensor of a number, or of nested sequences of them. Without `dtype`, it is bool, int64 or
/// float64, or uint64 for integers that need it.
pub(crate) fn from_numbers(
    op: &str,
    object: &Object<'_>,
    dtype: Option<DType>,
) -> PyResult<Tensor> {
    let (mut shape, mut first) = (Vec::new(), object.clone());
    while is_sequence(&first) && shape.len() <= MAX_DIMS {
        shape.push(first.len()?);
        if shape.last() == Some(&0) {
            break;
        }
        first = first.get_item(0)?;
    }
    let count = named(op, || Layout::contiguous(&shape, 8))?.numel();
    let mut numbers = Numbers { op, wanted: dtype, ..Numbers::default() };
    if numbers
        .integers
        .try_reserve_exact(count)
        .and(numbers.reals.try_reserve_exact(count))
        .is_err()
    {
        bail!(OutOfMemory, "{op}: out of memory on cpu for shape {}", Tuple(&shape));
    }
    numbers.collect(object, &shape)?;
    let extremes = numbers.extremes.into_iter().flatten().map(Number::Integer);
    let dtype = dtype.unwrap_or(match () {
        () if numbers.any_real || count == 0 => DType::Float64,
        () if numbers.extremes.is_some() || numbers.any_past_64_bits => {
            Number::integer_dtype(extremes)
        }
        () => DType::Bool,
    });
    if dtype.has_fractions() || dtype == DType::Bool {
        return Ok(Tensor::from_vec(numbers.reals, &shape)?.astype(dtype)?);
    }
    if numbers.any_past_64_bits {
        bail!(Overflow, "{op}: an integer does not fit in 64 bits");
    }
    if let (Some([least @ ..0, greatest]), DType::UInt64) = (numbers.extremes, dtype) {
        bail!(Overflow, "{op}: no integer dtype holds both {least} and {greatest}");
    }
    Ok(Tensor::from_vec(numbers.integers, &shape)?.astype(dtype)?)
}

/// Nested sequences as an operand beside a tensor, if there is one.
pub(super) fn list_beside(op: &str, list: &Object<'_>, other: Option<&Tensor>) -> PyResult<Tensor> {
    let alone = from_numbers(op, list, None)?;
    let Some(other) = other else { return Ok(alone) };
    let dtype = match alone.dtype() {
        _ if alone.numel() == 0 => other.dtype(),
        DType::Float64 => other.dtype().beside(Number::Real(0.0)),
        own if other.dtype() == DType::Bool => own,
        _ => other.dtype(),
    };
    let values = if dtype == alone.dtype() { alone } else { from_numbers(op, list, Some(dtype))? };
    Ok(list.py().detach(|| values.to(other.device()))?)
}
