//! Rust's operators on tensors. There is no `%`, since `remainder` rounds otherwise than Rust's.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use super::AsOperand;
use crate::{Result, Tensor};

macro_rules! operator {
    ($trait:ident $method:ident = $op:ident, $($number:ty),*) => {
        operator!(Tensor: $trait $method = $op, $($number),*);
        operator!(&Tensor: $trait $method = $op, $($number),*);
    };
    ($tensor:ty: $trait:ident $method:ident = $op:ident, $($number:ty),*) => {
        impl<B: AsOperand> $trait<B> for $tensor {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self, b: B) -> Result<Tensor> {
                super::$op(self, b)
            }
        }

        impl $trait<Result<Tensor>> for $tensor {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self, b: Result<Tensor>) -> Result<Tensor> {
                super::$op(self, b?)
            }
        }

        impl $trait<$tensor> for Result<Tensor> {
            type Output = Self;

            #[inline]
            fn $method(self, b: $tensor) -> Self {
                super::$op(self?, b)
            }
        }

        $(impl $trait<$tensor> for $number {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self, b: $tensor) -> Result<Tensor> {
                super::$op(self, b)
            }
        })*
    };
}

// A second float or integer type on the left would leave a literal's type, and so the result's, unknown.
operator!(Add add = add, f64, i64);
operator!(Sub sub = subtract, f64, i64);
operator!(Mul mul = multiply, f64, i64);
operator!(Div div = divide, f64, i64);
operator!(BitAnd bitand = bitwise_and, bool, i64);
operator!(BitOr bitor = bitwise_or, bool, i64);
operator!(BitXor bitxor = bitwise_xor, bool, i64);
operator!(Shl shl = bitwise_left_shift, i64);
operator!(Shr shr = bitwise_right_shift, i64);

macro_rules! prefix_operators {
    ($($tensor:ty: $trait:ident $method:ident = $op:ident;)*) => {$(
        impl $trait for $tensor {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self) -> Result<Tensor> {
                super::$op(self)
            }
        }
    )*};
}

prefix_operators! {
    Tensor: Neg neg = negative;
    &Tensor: Neg neg = negative;
    Tensor: Not not = bitwise_invert;
    &Tensor: Not not = bitwise_invert;
}
