//! The operators of the `Tensor` class, and what they do with the object on their other side.

use std::borrow::Cow;

use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySequence, PyString};

use super::PyTensor;
use super::numbers::number;
use super::operands::{self, Argument, Work, array, call};
use crate::Tensor;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::ops::elementwise::run_binary;
use crate::ops::matrix::run_matmul;
use crate::python::Object;
use crate::python::arguments::{is_sequence, wrong_type};

/// Gives the class the methods of an `impl` block, and its operators and reductions. PyO3 takes only one such block.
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
            BitwiseAnd: __and__ __rand__ __iand__,
            BitwiseOr: __or__ __ror__ __ior__,
            BitwiseXor: __xor__ __rxor__ __ixor__,
            LeftShift: __lshift__ __rlshift__ __ilshift__,
            RightShift: __rshift__ __rrshift__ __irshift__,
            ; Sum sum, Prod prod, Mean mean, Max max, Min min, Argmax argmax, Argmin argmin, Any any, All all
        }
    };
    (
        $pymethods:ident $class:ident { $($methods:tt)* }
        $($op:ident: $forward:ident $reflected:ident $in_place:ident,)*
        ; $($reduction:ident $reduce:ident),*
    ) => {
        use pyo3::basic::CompareOp;
        use $crate::bridge::Op;
        use $crate::python::tensor::operands;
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

            $(
                /// The module's function of this name, with the tensor as its first argument.
                #[pyo3(signature = (axis=None, *, dtype=None, keepdims=false))]
                fn $reduce<'py>(
                    this: &Bound<'py, Self>,
                    axis: Option<&Object<'py>>,
                    dtype: Option<DType>,
                    keepdims: bool,
                ) -> PyResult<Object<'py>> {
                    let options = options_of(stringify!($reduce), axis, keepdims)?;
                    reduce(Op::$reduction, this, &options.dtype(dtype), None)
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
                operands::unary(Op::BitwiseInvert, this, None)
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

            fn __divmod__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                (this.floor_div(other)?, this.rem(other)?).into_bound_py_any(this.py())
            }

            fn __imatmul__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<()> {
                matmul_in_place(this, other)
            }

            fn __matmul__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                match operands::Argument::try_beside("matmul", other, Some(&self.0))? {
                    Some(operands::Argument::Array(right)) => operands::matmul(other.py(), &self.0, &right, None),
                    _ => not_implemented(other.py()),
                }
            }

            fn __rmatmul__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                match left_operand("matmul", &self.0, other)? {
                    Some(operands::Argument::Array(left)) => operands::matmul(other.py(), &left, &self.0, None),
                    _ => not_implemented(other.py()),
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

pub(super) fn binary<'py>(
    op: Op,
    this: &Bound<'py, PyTensor>,
    other: &Object<'py>,
) -> PyResult<Object<'py>> {
    let own = &this.get().0;
    match Argument::try_beside(op.name(), other, Some(own))? {
        Some(right) => {
            operands::binary(this.py(), op, &Argument::Array(Cow::Borrowed(own)), &right, None)
        }
        None => decline(op, other),
    }
}

/// A number or a list on the left of our tensor. An array there is its own library's business: if we
/// took it, `array += tensor` would leave the array as it was.
pub(super) fn left_operand<'a>(
    op: &str,
    own: &Tensor,
    left: &'a Object<'_>,
) -> PyResult<Option<Argument<'a>>> {
    match number(op, left)? {
        None if is_sequence(left) => Argument::try_beside(op, left, Some(own)),
        found => Ok(found.map(Argument::Number)),
    }
}

pub(super) fn reflected<'py>(
    op: Op,
    this: &Bound<'py, PyTensor>,
    left: &Object<'py>,
) -> PyResult<Object<'py>> {
    let own = &this.get().0;
    match left_operand(op.name(), own, left)? {
        Some(left) => {
            operands::binary(this.py(), op, &left, &Argument::Array(Cow::Borrowed(own)), None)
        }
        None => decline(op, left),
    }
}

/// As in NumPy and torch, a wider result of the tensor's own kind is cast back to its dtype.
pub(super) fn in_place<'py>(
    op: Op,
    this: &Bound<'py, PyTensor>,
    other: &Object<'py>,
) -> PyResult<()> {
    let (py, own) = (this.py(), &this.get().0);
    let (left, right) =
        (Argument::Array(Cow::Borrowed(own)), Argument::beside(op.name(), other, Some(own))?);
    let (dtype, theirs) = (own.dtype(), right.tensor().map_or(own.dtype(), Tensor::dtype));
    let are_alike = (dtype.is_float() && theirs.is_float())
        || (dtype.is_integer() && theirs.is_integer() && op != Op::Divide);
    if dtype == theirs || !are_alike || theirs.can_cast(dtype) {
        return operands::binary(py, op, &left, &right, Some(this)).map(drop);
    }
    let written =
        call(py, op.name(), Work::of_broadcast([Some(own), right.tensor()]), Some(this), |out| {
            let wide = run_binary(op, left.operand(), right.operand(), None)?;
            named(op.name(), || wide.copy_as(dtype, out))
        });
    written.map(drop)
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
    // Python would compare identities, and quietly find a tensor unequal to a sequence or a number.
    let result = binary(op, this, other)?;
    if result.is(not_implemented(this.py())?) {
        let is_text = other.is_instance_of::<PyString>() || other.is_instance_of::<PyBytes>();
        if other.cast::<PySequence>().is_ok() && !is_text {
            let op = op.name();
            bail!(DType, "{op}: cannot compare a tensor with this sequence; use asarray or tolist");
        }
        if other.hasattr(name!(this.py(), "__complex__"))? {
            let wanted = "a bool, an int, a float or an array";
            return Err(wrong_type(&format!("{}: an operand", op.name()), wanted, other));
        }
    }
    Ok(result)
}
