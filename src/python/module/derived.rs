//! The elementwise functions and the reductions that are made of other ops.

use pyo3::prelude::*;

use super::ops::Optional;
use super::shape::base;
use crate::Tensor;
use crate::error::bail;
use crate::ops::derived::{run_nextafter, run_reciprocal, run_signbit, run_square};
use crate::python::Object;
use crate::python::tensor::PyTensor;
use crate::python::tensor::operands::{Argument, Work, array, call, compute};
use crate::python::tensor::reductions::{options_of, summarise};

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident = $run:ident;)*) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, *, out=None))]
        fn $name<'py>(x: &Object<'py>, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
            let (py, x) = (x.py(), Argument::new(stringify!($name), x)?);
            call(py, stringify!($name), Work::of_broadcast([x.tensor()]), out, |out| $run(x.operand(), out))
        }
    )*};
}

unary! {
    /// ``x * x``.
    square = run_square;
    /// ``1 / x``.
    reciprocal = run_reciprocal;
    /// Whether each element has its sign bit set, as -0 does.
    signbit = run_signbit;
}

/// The float next to ``a`` on the side of ``b``, broadcast.
#[pyfunction]
#[pyo3(signature = (a, b, *, out=None))]
fn nextafter<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, (a, b)) = (a.py(), Argument::pair("nextafter", a, b)?);
    let work = Work::of_broadcast([a.tensor(), b.tensor()]);
    call(py, "nextafter", work, out, |out| run_nextafter(a.operand(), b.operand(), out))
}

/// ``+x``, which is a copy.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn positive(x: &Object<'_>) -> PyResult<PyTensor> {
    let (py, x) = (x.py(), array("positive", "x", x)?);
    compute(py, Work::of(&x), || x.copy()).map(PyTensor::from)
}

/// A view of ``x``, since every dtype is real.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn real(x: &Object<'_>) -> PyResult<PyTensor> {
    base("real", x).map(PyTensor::from)
}

/// A copy of ``x``, since every dtype is real.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn conj(x: &Object<'_>) -> PyResult<PyTensor> {
    positive(x)
}

/// An error, as the standard has it for the real dtypes.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn imag(x: &Object<'_>) -> PyResult<PyTensor> {
    bail!(
        DType,
        "imag: needs a complex dtype, not {}, and anydevice has none",
        base("imag", x)?.dtype()
    )
}

/// The variance over some axes, or all: the sum of squared deviations over the count less ``correction``.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=None, correction=0.0, keepdims=false))]
fn var(
    x: &Object<'_>,
    axis: Optional<'_, '_>,
    correction: f64,
    keepdims: bool,
) -> PyResult<PyTensor> {
    summarise("var", Tensor::var, x, options_of("var", axis, keepdims)?.correction(correction))
}

/// The standard deviation, which is the square root of ``var``.
#[pyfunction(name = "std")]
#[pyo3(signature = (x, /, *, axis=None, correction=0.0, keepdims=false))]
fn deviation(
    x: &Object<'_>,
    axis: Optional<'_, '_>,
    correction: f64,
    keepdims: bool,
) -> PyResult<PyTensor> {
    summarise("std", Tensor::std, x, options_of("std", axis, keepdims)?.correction(correction))
}

/// How many elements over some axes, or all, are not zero.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=None, keepdims=false))]
fn count_nonzero(x: &Object<'_>, axis: Optional<'_, '_>, keepdims: bool) -> PyResult<PyTensor> {
    summarise(
        "count_nonzero",
        Tensor::count_nonzero,
        x,
        options_of("count_nonzero", axis, keepdims)?,
    )
}

add_functions! { square reciprocal signbit nextafter positive real conj imag var deviation count_nonzero }
