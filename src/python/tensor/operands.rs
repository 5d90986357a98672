//! Python objects as the arguments of ops, and ops' results as Python objects.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use super::PyTensor;
use super::numbers::{list_beside, number};
use crate::bridge::Op;
use crate::ops::number::Number;
use crate::ops::{Operand, compare, elementwise, matrix};
use crate::python::Object;
use crate::python::arguments::{is_sequence, wrong_type};
use crate::python::interop::import::{Use, import};
use crate::python::interop::lender::Lender;
use crate::{Device, Result, Tensor};

/// An op with less work than this ends in microseconds, sooner than the GIL could be won back.
const SHORT_WORK: usize = 1 << 14;

#[inline]
fn try_array_for<'a>(
    usage: Use,
    op: &str,
    object: &'a Object<'_>,
) -> PyResult<Option<Cow<'a, Tensor>>> {
    match object.cast_exact::<PyTensor>() {
        Ok(tensor) => Ok(Some(Cow::Borrowed(&tensor.get().0))),
        Err(_) => Ok(import(op, object, usage)?.map(Cow::Owned)),
    }
}

#[inline]
fn array_for<'a>(
    usage: Use,
    op: &str,
    name: &str,
    object: &'a Object<'_>,
) -> PyResult<Cow<'a, Tensor>> {
    let wanted = "a Tensor or another DLPack array (see asarray)";
    try_array_for(usage, op, object)?
        .ok_or_else(|| wrong_type(&format!("{op}: {name}"), wanted, object))
}

/// An array for one call. Neither it nor a view of it may outlive the call.
pub(crate) fn try_array<'a>(op: &str, object: &'a Object<'_>) -> PyResult<Option<Cow<'a, Tensor>>> {
    try_array_for(Use::Argument, op, object)
}

/// An array that outlives the call, and so has no say in the streams of later ops.
#[cfg(feature = "python-module")]
pub(crate) fn lasting_array(op: &str, object: &Object<'_>) -> PyResult<Option<Tensor>> {
    Ok(try_array_for(Use::Lasting, op, object)?.map(Cow::into_owned))
}

/// The argument `name` of `op`, which must be a DLPack array. It is for that call alone.
pub(crate) fn array<'a>(op: &str, name: &str, object: &'a Object<'_>) -> PyResult<Cow<'a, Tensor>> {
    array_for(Use::Argument, op, name, object)
}

#[cfg(feature = "python-module")]
pub(crate) fn optional_array<'a>(
    op: &str,
    name: &str,
    object: Option<&'a Object<'_>>,
) -> PyResult<Option<Cow<'a, Tensor>>> {
    object.map(|object| array(op, name, object)).transpose()
}

/// An argument of an elementwise op.
pub(crate) enum Argument<'a> {
    Array(Cow<'a, Tensor>),
    Number(Number),
}

impl<'a> Argument<'a> {
    /// `None` if `object` is no array, number or list. A list's numbers count as a lone number does,
    /// only by their kind, and go to the device of `other`.
    pub fn try_beside(
        op: &str,
        object: &'a Object<'_>,
        other: Option<&Tensor>,
    ) -> PyResult<Option<Self>> {
        let builtin = !object.is_exact_instance_of::<PyTensor>()
            && (object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>());
        if !builtin && is_sequence(object) {
            return Ok(Some(Self::Array(Cow::Owned(list_beside(op, object, other)?))));
        }
        if !builtin && let Some(tensor) = try_array(op, object)? {
            return Ok(Some(Self::Array(tensor)));
        }
        Ok(number(op, object)?.map(Self::Number))
    }

    #[inline(always)]
    pub fn new(op: &str, object: &'a Object<'_>) -> PyResult<Self> {
        Self::beside(op, object, None)
    }

    #[inline(always)]
    pub fn beside(op: &str, object: &'a Object<'_>, other: Option<&Tensor>) -> PyResult<Self> {
        match object.cast_exact::<PyTensor>() {
            Ok(tensor) => Ok(Self::Array(Cow::Borrowed(&tensor.get().0))),
            Err(_) => Self::foreign(op, object, other),
        }
    }

    fn foreign(op: &str, object: &'a Object<'_>, other: Option<&Tensor>) -> PyResult<Self> {
        let wanted = "a real number, a list, a Tensor or another DLPack array (see asarray)";
        Self::try_beside(op, object, other)?
            .ok_or_else(|| wrong_type(&format!("{op}: an argument"), wanted, object))
    }

    /// Two arguments, of which either may be a list.
    #[cfg(feature = "python-module")]
    #[inline(always)]
    pub fn pair(op: &str, a: &'a Object<'_>, b: &'a Object<'_>) -> PyResult<(Self, Self)> {
        if !a.is_exact_instance_of::<PyTensor>() && is_sequence(a) {
            let second = Self::new(op, b)?;
            return Ok((Self::foreign(op, a, second.tensor())?, second));
        }
        let first = Self::new(op, a)?;
        let second = Self::beside(op, b, first.tensor())?;
        Ok((first, second))
    }

    #[inline]
    pub fn operand(&self) -> Operand<'_> {
        match self {
            Self::Array(tensor) => Operand::from(&**tensor),
            Self::Number(number) => Operand::number(*number),
        }
    }

    /// The array, or the number as a tensor that can be used with `other`.
    #[cfg(feature = "python-module")]
    pub fn to_tensor_beside(&self, other: &Tensor) -> Result<Tensor> {
        match self {
            Self::Array(tensor) => Ok(tensor.as_ref().clone()),
            Self::Number(number) => {
                Tensor::full([], self.operand(), other.dtype().beside(*number), other.device())
            }
        }
    }

    #[inline]
    pub fn tensor(&self) -> Option<&Tensor> {
        if let Self::Array(tensor) = self { Some(tensor) } else { None }
    }
}

/// How long an op may take.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    Short,
    Long,
}

impl Work {
    /// `elements` is a bound on those that the op touches. On a GPU even the smallest op may have
    /// to compile its kernel, or wait for room in a queue.
    #[inline]
    pub fn on(device: Device, elements: usize) -> Self {
        if elements < SHORT_WORK && device == Device::CPU { Self::Short } else { Self::Long }
    }

    /// For an op that goes through `x` once.
    #[inline]
    pub fn of(x: &Tensor) -> Self {
        Self::on(x.device(), work_of(&[x.shape()]))
    }

    /// For an elementwise op.
    #[inline]
    pub fn of_broadcast<const N: usize>(arguments: [Option<&Tensor>; N]) -> Self {
        if arguments.iter().flatten().any(|tensor| tensor.device() != Device::CPU) {
            return Self::Long;
        }
        let shapes = arguments.map(|tensor| tensor.map_or(&[][..], Tensor::shape));
        Self::on(Device::CPU, work_of_broadcast(&shapes))
    }
}

/// Runs `body`, without the GIL if it may take long.
pub(crate) fn compute<T: Send>(
    py: Python<'_>,
    work: Work,
    body: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    Ok(match work {
        Work::Short => body(),
        Work::Long => py.detach(body),
    }?)
}

/// A bound on the size of anything that has these shapes, even once an empty axis is reduced away.
pub(crate) fn work_of(shapes: &[&[usize]]) -> usize {
    shapes.iter().copied().flatten().fold(1, |work, &size| work.saturating_mul(size.max(1)))
}

/// Runs an op that takes `out=`, and returns `out` itself if that is a `Tensor`.
pub(crate) fn call<'py>(
    py: Python<'py>,
    op: &str,
    work: Work,
    out: Option<&Object<'py>>,
    body: impl FnOnce(Option<&Tensor>) -> Result<Tensor> + Send,
) -> PyResult<Object<'py>> {
    // The result is a view of `out`, and the caller may keep it.
    let target = out.map(|out| array_for(Use::KeptArgument, op, "out", out)).transpose()?;
    let result = compute(py, work, || body(target.as_deref()))?;
    match (out, target) {
        (Some(out), Some(Cow::Borrowed(_))) => Ok(out.clone()),
        (Some(out), _) => {
            finish_write(out, result.device())?;
            Ok(Bound::new(py, PyTensor::from(result))?.into_any())
        }
        _ => Ok(Bound::new(py, PyTensor::from(result))?.into_any()),
    }
}

/// Waits for a GPU's write to another framework's array, unless that has said which stream will read it.
pub(crate) fn finish_write(array: &Object<'_>, device: Device) -> PyResult<()> {
    let is_foreign = device != Device::CPU && !array.is_exact_instance_of::<PyTensor>();
    if is_foreign && Lender::of(array)?.table.is_none() {
        array.py().detach(|| crate::synchronize(device))?;
    }
    Ok(())
}

pub(crate) fn unary<'py>(
    op: Op,
    x: &Object<'py>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), Argument::new(op.name(), x)?);
    let run = if op.is_comparison() { compare::run_classification } else { elementwise::run_unary };
    call(py, op.name(), Work::of_broadcast([x.tensor()]), out, |out| run(op, x.operand(), out))
}

/// A bound on the size of what these shapes broadcast to.
#[inline]
fn work_of_broadcast(shapes: &[&[usize]]) -> usize {
    if shapes.iter().all(|shape| shape.is_empty() || *shape == shapes[0]) {
        return work_of(&shapes[..1]);
    }
    let size = |back: usize| shapes.iter().filter_map(|shape| shape.iter().nth_back(back)).max();
    (0..).map_while(size).fold(1, |work: usize, &size| work.saturating_mul(size.max(1)))
}

/// A binary op or a comparison.
pub(crate) fn binary<'py>(
    py: Python<'py>,
    op: Op,
    a: &Argument<'_>,
    b: &Argument<'_>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let run = if op.is_comparison() { compare::run_comparison } else { elementwise::run_binary };
    let work = Work::of_broadcast([a.tensor(), b.tensor()]);
    call(py, op.name(), work, out, |out| run(op, a.operand(), b.operand(), out))
}

pub(crate) fn matmul<'py>(
    py: Python<'py>,
    a: &Tensor,
    b: &Tensor,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let work = Work::on(a.device(), work_of(&[a.shape(), b.shape()]));
    call(py, "matmul", work, out, |out| matrix::run_matmul(a, b, out))
}
