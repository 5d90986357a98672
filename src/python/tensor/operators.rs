//! The operators of the `Tensor` class, and what they do with the object on their other side.

use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySequence, PyString};

use super::PyTensor;
use super::numbers::number;
use super::operands::{self, Argument, Work, array, call};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::ops::matrix::run_matmul;
use crate::python::Object;
use crate::python::arguments::wrong_type;
use crate::{DType, Error, ErrorKind};

/// Gives the class the methods of an `impl` block, and its operators. PyO3 takes only one such block.
macro_rules! with_operators {
    (#[$pymethods:ident] impl $class:ident { $($methods:tt)* }) => {
        with_operators! {
            $pymethods $class { $($methods)* }
            Add: __add__ __radd__ __iadd__,
            Subtract: __sub__ __rsub__ __isub__,
            Multiply: __mul__ __rmul__ __imul__,
            Divide: __truediv__ __rtruediv__ __itruediv__,
            FloorDivide: __floordiv__ __rfloordiv__ __ifloordiv__,
            Remainder: __mod__ __rmod__ __imod__,
            LogicalAnd: __and__ __rand__ __iand__,
            LogicalOr: __or__ __ror__ __ior__,
        }
    };
    ($pymethods:ident $class:ident { $($methods:tt)* } $($op:ident: $forward:ident $reflected:ident $in_place:ident,)*) => {
        use pyo3::basic::CompareOp;
        use $crate::bridge::Op;
        use $crate::python::tensor::operands::{self, try_array};
        use $crate::python::tensor::operators::*;

        #[$pymethods]
        impl $class {
            $($methods)*

            $(
                fn $forward<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    binary(Op::$op, this, other)
                }

                fn $reflected<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    reflected(Op::$op, this, other)
                }

                fn $in_place<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<()> {
                    in_place(Op::$op, this, other)
                }
            )*

            fn __richcmp__<'py>(
                this: &Bound<'py, Self>,
                other: &Object<'py>,
                operator: CompareOp,
            ) -> PyResult<Object<'py>> {
                compare(this, other, operator)
            }

            fn __neg__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                operands::unary(Op::Negative, this, None)
            }

            fn __abs__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                operands::unary(Op::Abs, this, None)
            }

            fn __invert__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                operands::unary(Op::LogicalNot, this, None)
            }

            fn __pow__<'py>(
                this: &Bound<'py, Self>,
                other: &Object<'py>,
                modulus: Option<&Object<'py>>,
            ) -> PyResult<Object<'py>> {
                without_modulus(modulus)?;
                binary(Op::Pow, this, other)
            }

            fn __rpow__<'py>(
                this: &Bound<'py, Self>,
                other: &Object<'py>,
                modulus: Option<&Object<'py>>,
            ) -> PyResult<Object<'py>> {
                without_modulus(modulus)?;
                reflected(Op::Pow, this, other)
            }

            fn __ipow__<'py>(
                this: &Bound<'py, Self>,
                other: &Object<'py>,
                modulus: Option<&Object<'py>>,
            ) -> PyResult<()> {
                without_modulus(modulus)?;
                in_place(Op::Pow, this, other)
            }

            fn __xor__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                binary(exclusive_or(this, other)?, this, other)
            }

            fn __rxor__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                reflected(exclusive_or(this, other)?, this, other)
            }

            fn __ixor__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<()> {
                in_place(exclusive_or(this, other)?, this, other)
            }

            fn __lshift__(&self, _other: &Object<'_>) -> PyResult<()> {
                Err(no_shifts())
            }

            fn __rshift__(&self, _other: &Object<'_>) -> PyResult<()> {
                Err(no_shifts())
            }

            fn __divmod__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                (this.floor_div(other)?, this.rem(other)?).into_bound_py_any(this.py())
            }

            fn __imatmul__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<()> {
                matmul_in_place(this, other)
            }

            fn __matmul__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                match try_array("matmul", other)? {
                    Some(right) => operands::matmul(other.py(), &self.0, &right, None),
                    None => not_implemented(other.py()),
                }
            }
        }
    };
}
pub(super) use with_operators;

pub(super) fn not_implemented(py: Python<'_>) -> PyResult<Object<'_>> {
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

pub(super) fn binary<'py>(op: Op, a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
    match (Argument::try_new(op.name(), a)?, Argument::try_new(op.name(), b)?) {
        (Some(left), Some(right)) => operands::binary(a.py(), op, &left, &right, None),
        _ => decline(op, b),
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
        None => decline(op, left),
    }
}

pub(super) fn in_place<'py>(op: Op, this: &Object<'py>, other: &Object<'py>) -> PyResult<()> {
    let (left, right) = (Argument::new(op.name(), this)?, Argument::new(op.name(), other)?);
    operands::binary(this.py(), op, &left, &right, Some(this)).map(drop)
}

/// `this @= other`. A product cannot overwrite its input, so it is computed apart and copied back.
pub(super) fn matmul_in_place(this: &Bound<'_, PyTensor>, other: &Object<'_>) -> PyResult<()> {
    let (left, right) = (&this.get().0, array("matmul", "b", other)?);
    let work = Work::on(left.device(), operands::work_of(&[left.shape(), right.shape()]));
    let product = call(this.py(), "matmul", work, Some(this), |out| {
        let product = run_matmul(left, &right, None)?;
        named("matmul", || product.copy_as(product.dtype(), out))
    });
    product.map(drop)
}

/// The op that `^` is between this tensor and `other`.
pub(super) fn exclusive_or(this: &Bound<'_, PyTensor>, other: &Object<'_>) -> PyResult<Op> {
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
pub(super) fn no_shifts() -> PyErr {
    Error::new(ErrorKind::DType, "tensors have no shifts; multiply or divide by a power of two")
        .into()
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
