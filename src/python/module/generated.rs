//! The Python function of each op that `cpp/ops/ops.def` marks as `Generated`.
//! `scripts/stubs.py` has the same signatures, with their types.

use pyo3::prelude::*;

use super::ops::{Axis, Optional};
use crate::DType;
use crate::bridge::{Op, with_declared_ops};
use crate::ops::{self, SoftmaxOptions};
use crate::python::Object;
use crate::python::tensor::operands::{self, Argument, Work, array, call};
use crate::python::tensor::reductions::{options_of, reduce};

/// One rule for each family whose ops all have the same arguments.
macro_rules! function {
    (Generated Unary, $(#[$doc:meta])* $name:ident, $op:ident) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, *, out=None))]
        fn $name<'py>(x: &Object<'py>, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
            operands::unary(Op::$op, x, out)
        }
    };
    (Generated Binary, $(#[$doc:meta])* $name:ident, $op:ident) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (a, b, *, out=None))]
        fn $name<'py>(a: &Object<'py>, b: &Object<'py>, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
            let (left, right) = Argument::pair(stringify!($name), a, b)?;
            operands::binary(a.py(), Op::$op, &left, &right, out)
        }
    };
    (Generated Compare, $($rest:tt)*) => {
        function!(Generated Binary, $($rest)*);
    };
    (Generated Classify, $($rest:tt)*) => {
        function!(Generated Unary, $($rest)*);
    };
    (Generated Reduce, $(#[$doc:meta])* $name:ident, Sum) => { function!(Typed, $(#[$doc])* $name, Sum); };
    (Generated Reduce, $(#[$doc:meta])* $name:ident, Prod) => { function!(Typed, $(#[$doc])* $name, Prod); };
    (Generated Reduce, $(#[$doc:meta])* $name:ident, Mean) => { function!(Typed, $(#[$doc])* $name, Mean); };
    (Typed, $(#[$doc:meta])* $name:ident, $op:ident) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, *, axis=None, dtype=None, keepdims=false, out=None))]
        fn $name<'py>(
            x: &Object<'py>,
            axis: Optional<'_, 'py>,
            dtype: Option<DType>,
            keepdims: bool,
            out: Optional<'_, 'py>,
        ) -> PyResult<Object<'py>> {
            reduce(Op::$op, x, &options_of(stringify!($name), axis, keepdims)?.dtype(dtype), out)
        }
    };
    (Generated Reduce, $(#[$doc:meta])* $name:ident, $op:ident) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, *, axis=None, keepdims=false, out=None))]
        fn $name<'py>(x: &Object<'py>, axis: Optional<'_, 'py>, keepdims: bool, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
            reduce(Op::$op, x, &options_of(stringify!($name), axis, keepdims)?, out)
        }
    };
    (Generated Rows, $(#[$doc:meta])* $name:ident, $op:ident) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, *, axis=Axis(None), out=None), text_signature = "(x, *, axis=-1, out=None)")]
        fn $name<'py>(x: &Object<'py>, axis: Axis<'py>, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
            let (py, name) = (x.py(), stringify!($name));
            let options = axis.options(concat!(stringify!($name), ": axis"), SoftmaxOptions::axis)?;
            let x = array(name, "x", x)?;
            call(py, name, Work::of(&x), out, |out| ops::rows::run_softmax(Op::$op, &x, options, out))
        }
    };
    (Handwritten $($rest:tt)*) => {};
}

macro_rules! add_function {
    (Generated, $module:ident, $name:ident) => {
        $module.add_function(wrap_pyfunction!(self::$name, $module)?)?
    };
    (Handwritten $($rest:tt)*) => {};
}

macro_rules! functions {
    ($($(#[$doc:meta])* ANYDEVICE_OP($op:ident, $name:ident, $family:ident, $dtypes:ident, $function:ident))*) => {
        $(function!($function $family, $(#[$doc])* $name, $op);)*

        pub(super) fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(add_function!($function, module, $name);)*
            Ok(())
        }
    };
}

with_declared_ops!(functions);
