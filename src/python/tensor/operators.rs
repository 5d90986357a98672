//! What the operators of the `Tensor` class do with the object on their other side.

use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySequence, PyString};

use crate::python::Object;
use crate::python::arguments::wrong_type;
use super::numbers::number;
use super::operands::{self, Argument, Work, array, call};
use super::PyTensor;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::ops::matrix::run_matmul;
use crate::{DType, Error, ErrorKind};

pub(crate) fn not_implemented(py: Python<'_>) -> PyResult<Object<'_>> {
    Ok(py.NotImplemented().into_bound(py))
}

/// The answer to an operand that is neither an array nor a number. Its own class may know the
/// operator, but Python would repeat a sequence by an integer tensor.
fn decline<'py>(op: Op, operand: &Object<'py>) -> PyResult<Object<'py>> {
    if op == Op::Multiply && operand.cast::<PySequence>().is_ok() {
        let wanted = "a number or an array (see asarray)";
        return Err(wrong_type("multiply: an operand", wanted, operand));
    }
    not_implemented(operand.py())
}

pub(crate) fn binary<'py>(op: Op, a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
    match (Argument::try_new(op.name(), a)?, Argument::try_new(op.name(), b)?) {
        (Some(left), Some(right)) => operands::binary(a.py(), op, &left, &right, None),
        _ => decline(op, b),
    }
}

/// `number op tensor`. An array on the left is its own library's business: if we took it,
/// `array += tensor` would leave the array as it was.
pub(crate) fn reflected<'py>(
    op: Op,
    this: &Object<'py>,
    left: &Object<'py>,
) -> PyResult<Object<'py>> {
    match number(op.name(), left)? {
        Some(_) => binary(op, left, this),
        None => decline(op, left),
    }
}

pub(crate) fn in_place<'py>(op: Op, this: &Object<'py>, other: &Object<'py>) -> PyResult<()> {
    let (left, right) = (Argument::new(op.name(), this)?, Argument::new(op.name(), other)?);
    operands::binary(this.py(), op, &left, &right, Some(this)).map(drop)
}

/// `this @= other`. A product cannot overwrite its input, so it is computed apart and copied back.
pub(crate) fn matmul_in_place(this: &Bound<'_, PyTensor>, other: &Object<'_>) -> PyResult<()> {
    let (left, right) = (&this.get().0, array("matmul", "b", other)?);
    let work = Work::on(left.device(), operands::work_of(&[left.shape(), right.shape()]));
    let product = call(this.py(), "matmul", work, Some(this), |out| {
        let product = run_matmul(left, &right, None)?;
        named("matmul", || product.copy_as(product.dtype(), out))
    });
    product.map(drop)
}

/// The op that `^` is between this tensor and `other`.
pub(crate) fn exclusive_or(this: &Bound<'_, PyTensor>, other: &Object<'_>) -> PyResult<Op> {
    let dtype = this.get().0.dtype();
    if dtype != DType::Bool {
        bail!(DType, "^ needs bool, not {dtype}; convert it with astype");
    }
    if let Some(number) = number("^", other)? {
        named("^", || number.integer_for(dtype))?;
    }
    Ok(Op::NotEqual)
}

/// The error of `<<` and `>>`. Were they left undefined, NumPy would answer for its array on the
/// right, and `<<=` would leave the tensor as it was.
pub(crate) fn no_shifts() -> PyErr {
    Error::new(ErrorKind::DType, "tensors have no shifts; multiply or divide by a power of two")
        .into()
}

/// Refuses the third argument of `pow()`.
pub(crate) fn without_modulus(modulus: Option<&Object<'_>>) -> PyResult<()> {
    match modulus {
        Some(_) => bail!(DType, "pow: tensors take no modulus; use remainder"),
        None => Ok(()),
    }
}

pub(crate) fn compare<'py>(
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
    // Python would compare identities, and quietly find `t == [2]` false.
    let result = binary(op, this, other)?;
    if result.is(not_implemented(this.py())?) {
        let is_text = other.is_instance_of::<PyString>() || other.is_instance_of::<PyBytes>();
        if other.cast::<PySequence>().is_ok() && !is_text {
            let op = op.name();
            bail!(DType, "{op}: cannot compare a tensor with a list; use asarray or tolist");
        }
        if other.hasattr(name!(this.py(), "__complex__"))? {
            let wanted = "a bool, an int, a float or an array";
            return Err(wrong_type(&format!("{}: an operand", op.name()), wanted, other));
        }
    }
    Ok(result)
}
