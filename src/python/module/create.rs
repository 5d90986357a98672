//! The functions that make tensors of a given shape.

use pyo3::prelude::*;

use crate::ops::Operand;
use crate::ops::number::Number;
use crate::python::Object;
use crate::python::arguments::{count, integer, sizes, wrong_type};
use crate::python::tensor::PyTensor;
use crate::python::tensor::numbers::number_for;
use crate::python::tensor::operands::{Work, array, compute};
use crate::{DType, Device, Result, Tensor};

/// What a new tensor is to be like.
struct Spec {
    shape: Vec<usize>,
    dtype: DType,
    device: Device,
}

impl Spec {
    fn new(op: &str, shape: &Object<'_>, dtype: DType, device: Option<Device>) -> PyResult<Self> {
        Ok(Self { shape: sizes(op, shape)?, dtype, device: device.unwrap_or(Device::CPU) })
    }

    fn like(
        op: &str,
        x: &Object<'_>,
        dtype: Option<DType>,
        device: Option<Device>,
    ) -> PyResult<Self> {
        let x = array(op, "x", x)?;
        Ok(Self {
            shape: x.shape().to_vec(),
            dtype: dtype.unwrap_or(x.dtype()),
            device: device.unwrap_or(x.device()),
        })
    }

    fn make<'a>(
        &'a self,
        py: Python<'_>,
        make: impl FnOnce(&'a [usize], DType, Device) -> Result<Tensor> + Send,
    ) -> PyResult<PyTensor> {
        let count = self.shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        let work = Work::on(self.device, count);
        compute(py, work, || make(&self.shape, self.dtype, self.device)).map(PyTensor::from)
    }

    fn full(&self, py: Python<'_>, value: Number) -> PyResult<PyTensor> {
        self.make(py, |shape, dtype, device| {
            Tensor::full(shape, Operand::number(value), dtype, device)
        })
    }
}

fn unwritten(shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
    // SAFETY: Python reads elements only through kernels and DLPack, to which the memory is just
    // bytes. Kernels stay in bounds whatever those are, and write a bool as 0 or 1.
    unsafe { Tensor::empty(shape, dtype, device) }
}

fn required_number(
    op: &str,
    name: &str,
    value: &Object<'_>,
    dtype: Option<DType>,
) -> PyResult<Number> {
    number_for(op, value, dtype)?
        .ok_or_else(|| wrong_type(&format!("{op}: {name}"), "a number", value))
}

/// A tensor of zeros.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, device=None))]
#[pyo3(text_signature = "(shape, dtype='float32', device='cpu')")]
pub(super) fn zeros(
    shape: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    Spec::new("zeros", shape, dtype.unwrap_or(DType::Float32), device)?
        .make(shape.py(), Tensor::zeros)
}

/// As ``zeros``, with the shape of ``x``, and by default its dtype and device.
#[pyfunction]
#[pyo3(signature = (x, /, dtype=None, device=None))]
pub(super) fn zeros_like(
    x: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    Spec::like("zeros_like", x, dtype, device)?.make(x.py(), Tensor::zeros)
}

/// A tensor of ones.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, device=None))]
#[pyo3(text_signature = "(shape, dtype='float32', device='cpu')")]
pub(super) fn ones(
    shape: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    Spec::new("ones", shape, dtype.unwrap_or(DType::Float32), device)?
        .make(shape.py(), Tensor::ones)
}

/// As ``ones``, with the shape of ``x``, and by default its dtype and device.
#[pyfunction]
#[pyo3(signature = (x, /, dtype=None, device=None))]
pub(super) fn ones_like(
    x: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    Spec::like("ones_like", x, dtype, device)?.make(x.py(), Tensor::ones)
}

/// A tensor whose elements are whatever its memory held.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, device=None))]
#[pyo3(text_signature = "(shape, dtype='float32', device='cpu')")]
pub(super) fn empty(
    shape: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    Spec::new("empty", shape, dtype.unwrap_or(DType::Float32), device)?.make(shape.py(), unwritten)
}

/// As ``empty``, with the shape of ``x``, and by default its dtype and device.
#[pyfunction]
#[pyo3(signature = (x, /, dtype=None, device=None))]
pub(super) fn empty_like(
    x: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    Spec::like("empty_like", x, dtype, device)?.make(x.py(), unwritten)
}

/// A tensor of one number. Without ``dtype``, that gives bool, int64 or float32.
#[pyfunction]
#[pyo3(signature = (shape, fill_value, dtype=None, device=None))]
pub(super) fn full(
    shape: &Object<'_>,
    fill_value: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    let value = required_number("full", "fill_value", fill_value, dtype)?;
    Spec::new("full", shape, dtype.unwrap_or(Number::default_dtype(&[value])), device)?
        .full(shape.py(), value)
}

/// As ``full``, with the shape of ``x``, and by default its dtype and device.
#[pyfunction]
#[pyo3(signature = (x, /, fill_value, dtype=None, device=None))]
pub(super) fn full_like(
    x: &Object<'_>,
    fill_value: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    let spec = Spec::like("full_like", x, dtype, device)?;
    spec.full(x.py(), required_number("full_like", "fill_value", fill_value, Some(spec.dtype))?)
}

/// The numbers from ``start`` to before ``stop``, ``step`` apart; or from 0 to before ``start``.
///
/// Without ``dtype``, integers give int64 and floats give float32.
#[pyfunction]
#[pyo3(signature = (start, /, stop=None, step=None, dtype=None, device=None))]
#[pyo3(text_signature = "(start, /, stop=None, step=1, dtype=None, device=None)")]
pub(super) fn arange(
    start: &Object<'_>,
    stop: Option<&Object<'_>>,
    step: Option<&Object<'_>>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    let read = |name, value: Option<&Object<'_>>, default| {
        value.map_or(Ok(Number::Integer(default)), |value| {
            required_number("arange", name, value, dtype)
        })
    };
    let (py, (start, stop)) =
        (start.py(), if stop.is_some() { (Some(start), stop) } else { (None, Some(start)) });
    let numbers = [read("start", start, 0)?, read("stop", stop, 0)?, read("step", step, 1)?];
    let (dtype, device) =
        (dtype.unwrap_or(Number::default_dtype(&numbers)), device.unwrap_or(Device::CPU));
    let [start, stop, step] = numbers.map(Operand::number);
    Ok(py.detach(|| Tensor::arange(start, stop, step, dtype, device))?.into())
}

/// A matrix of zeros with ones on its ``k``th diagonal, where 0 is the main one and 1 is above that.
#[pyfunction]
#[pyo3(signature = (n_rows, n_cols=None, /, *, k=None, dtype=None, device=None))]
#[pyo3(text_signature = "(n_rows, n_cols=None, /, *, k=0, dtype='float32', device='cpu')")]
pub(super) fn eye(
    n_rows: &Object<'_>,
    n_cols: Option<&Object<'_>>,
    k: Option<&Object<'_>>,
    dtype: Option<DType>,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    let shape = [count("eye: n_rows", n_rows)?, count("eye: n_cols", n_cols.unwrap_or(n_rows))?];
    let k = k.map_or(Ok(0), |k| integer("eye: k", k))?;
    let (dtype, device) = (dtype.unwrap_or(DType::Float32), device.unwrap_or(Device::CPU));
    Ok(n_rows.py().detach(|| Tensor::eye(shape, k, dtype, device))?.into())
}

/// ``num`` floats that are evenly spaced from ``start`` to ``stop``, or without ``endpoint`` to before it.
#[pyfunction]
#[pyo3(signature = (start, stop, /, num, *, dtype=None, device=None, endpoint=true))]
#[pyo3(text_signature = "(start, stop, /, num, *, dtype='float32', device='cpu', endpoint=True)")]
pub(super) fn linspace(
    start: f64,
    stop: f64,
    num: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
    endpoint: bool,
) -> PyResult<PyTensor> {
    let (py, num) = (num.py(), count("linspace: num", num)?);
    let (dtype, device) = (dtype.unwrap_or(DType::Float32), device.unwrap_or(Device::CPU));
    let with_stop = num + usize::from(!endpoint);
    Ok(py
        .detach(|| Tensor::linspace(start, stop, with_stop, dtype, device)?.narrow(0, 0, num))?
        .into())
}
