//! The public function of each op that `cpp/ops/ops.def` marks as `Generated`.

use super::{ReduceOptions, SoftmaxOptions, compare, elementwise, reduce, rows};
use crate::bridge::{Op, with_declared_ops};

/// One rule for each family whose ops all have the same arguments.
macro_rules! function {
    (Generated Unary, $(#[$doc:meta])* $name:ident, $op:ident) => {
        ops! {
            $(#[$doc])*
            fn $name(x: Operand) = |out| elementwise::run_unary(Op::$op, x.as_operand(), out);
        }
    };
    (Generated Binary, $(#[$doc:meta])* $name:ident, $op:ident) => {
        ops! {
            $(#[$doc])*
            fn $name(a: Operand, b: Operand) =
                |out| elementwise::run_binary(Op::$op, a.as_operand(), b.as_operand(), out);
        }
    };
    (Generated Compare, $(#[$doc:meta])* $name:ident, $op:ident) => {
        ops! {
            $(#[$doc])*
            fn $name(a: Operand, b: Operand) =
                |out| compare::run_comparison(Op::$op, a.as_operand(), b.as_operand(), out);
        }
    };
    (Generated Classify, $(#[$doc:meta])* $name:ident, $op:ident) => {
        ops! {
            $(#[$doc])*
            fn $name(x: Operand) = |out| compare::run_classification(Op::$op, x.as_operand(), out);
        }
    };
    (Generated Reduce, $(#[$doc:meta])* $name:ident, $op:ident) => {
        ops! {
            $(#[$doc])*
            fn $name(x: Tensor; options: ReduceOptions) = |out| reduce::run_reduction(Op::$op, x, &options, out);
        }
    };
    (Generated Rows, $(#[$doc:meta])* $name:ident, $op:ident) => {
        ops! {
            $(#[$doc])*
            fn $name(x: Tensor; options: SoftmaxOptions) = |out| rows::run_softmax(Op::$op, x, options, out);
        }
    };
    (Handwritten $($rest:tt)*) => {};
}

macro_rules! functions {
    ($($(#[$doc:meta])* ANYDEVICE_OP($op:ident, $name:ident, $family:ident, $dtypes:ident, $function:ident))*) => {
        $(function!($function $family, $(#[$doc])* #[doc = example!($name)] $name, $op);)*
    };
}

with_declared_ops!(functions);
