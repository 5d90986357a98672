//! What the operators of the `Tensor` class do with the object on their other side.

use pyo3::IntoPyObjectExt;
use pyo3::basic::CompareOp;
use pyo3::prelude::*;

use super::Object;
use super::arguments::is_sequence;
use super::lender::{Lender, Library};
use super::numbers::number;
use super::operands::{self, Argument, Work, compute};
use super::tensor::PyTensor;
use crate::bridge::Op;
use crate::error::bail;
use crate::ops::compare::run_comparison;

pub(super) fn not_implemented(py: Python<'_>) -> PyResult<Object<'_>> {
    Ok(py.NotImplemented().into_bound(py))
}

fn is_numpy_array(object: &Object<'_>) -> PyResult<bool> {
    Ok(!object.is_exact_instance_of::<PyTensor>()
        && matches!(Lender::of(object)?.library, Library::NumPy | Library::Masked))
}

/// The right side of an operator that the first release lacked. NumPy ran it if one of its arrays
/// was there, and released programs count on that result. PyO3 answers `NotImplemented` for an
/// argument that it cannot extract, which leaves the operator to NumPy.
pub(super) struct NotNumPy<'py>(pub Object<'py>);

impl<'py> FromPyObject<'_, 'py> for NotNumPy<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match is_numpy_array(&object)? {
            true => bail!(DType, "the operator is NumPy's"),
            false => Ok(Self(object.to_owned())),
        }
    }
}

pub(super) fn binary<'py>(op: Op, a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
    match (Argument::try_new(op.name(), a)?, Argument::try_new(op.name(), b)?) {
        (Some(left), Some(right)) => operands::binary(a.py(), op, &left, &right, None),
        _ => not_implemented(a.py()),
    }
}

/// `number op tensor`. An array on the left is its own library's business: if we took it,
/// `array += tensor` would leave the array as it was.
pub(super) fn reflected<'py>(
    op: Op,
    this: &Object<'py>,
    left: &Object<'py>,
) -> PyResult<Object<'py>> {
    match number(op.name(), left)? {
        Some(_) => binary(op, left, this),
        None => not_implemented(this.py()),
    }
}

pub(super) fn in_place<'py>(op: Op, this: &Object<'py>, other: &Object<'py>) -> PyResult<()> {
    let (left, right) = (Argument::new(op.name(), this)?, Argument::new(op.name(), other)?);
    operands::binary(this.py(), op, &left, &right, Some(this)).map(drop)
}

/// Refuses the third argument of `pow()`.
pub(super) fn without_modulus(modulus: Option<&Object<'_>>) -> PyResult<()> {
    match modulus {
        Some(_) => bail!(DType, "pow: tensors take no modulus; use remainder"),
        None => Ok(()),
    }
}

pub(super) fn compare<'py>(
    this: &Bound<'py, PyTensor>,
    other: &Object<'py>,
    operator: CompareOp,
) -> PyResult<Object<'py>> {
    let op = match operator {
        CompareOp::Eq => Op::Equal,
        CompareOp::Ne => Op::NotEqual,
        CompareOp::Lt => Op::Less,
        CompareOp::Le => Op::LessEqual,
        CompareOp::Gt => Op::Greater,
        CompareOp::Ge => Op::GreaterEqual,
    };
    match op {
        Op::Equal | Op::NotEqual if this.is(other) => return compare_with_itself(this, op),
        Op::Equal | Op::NotEqual => {}
        // See `NotNumPy`.
        _ if is_numpy_array(other)? => return not_implemented(this.py()),
        _ => {}
    }
    // Python would compare identities, and quietly find `t == [2]` false.
    if is_sequence(other) {
        bail!(DType, "{}: cannot compare a tensor with a list; use asarray or tolist", op.name());
    }
    binary(op, this, other)
}

/// Weak containers find a key by `key == key`. So that is true as a whole, whatever its elements
/// are, and even where they cannot be computed. `!=` is the opposite, except that for one element
/// it is the usual test for NaN.
fn compare_with_itself<'py>(this: &Bound<'py, PyTensor>, op: Op) -> PyResult<Object<'py>> {
    let (py, x, truth) = (this.py(), &this.get().0, op == Op::Equal);
    match compute(py, Work::of(x), || Ok(run_comparison(op, x.into(), x.into(), None).ok()))? {
        Some(element) if !truth && x.numel() == 1 => PyTensor::from(element).into_bound_py_any(py),
        Some(elements) => PyTensor::with_truth(elements, truth).into_bound_py_any(py),
        None => truth.into_bound_py_any(py),
    }
}
