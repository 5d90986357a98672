//! The elementwise ops that are made of others.

use super::compare::run_comparison;
use super::dtypes::check_takes;
use super::elementwise::run_binary;
use super::operand::{Operand, Resolved};
use super::promotion::of_operands;
use crate::bridge::Op;
use crate::error::named;
use crate::{DType, Device, Result, Tensor};

ops! {
    /// `x * x`.
    ///
    /// ```
    /// assert_eq!(anydevice::Tensor::new([2, -3], "cpu")?.square()?.to_vec::<i32>()?, [4, 9]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn square(x: Operand) = |out| run_square(x.as_operand(), out);
    /// `1 / x`.
    ///
    /// ```
    /// assert_eq!(anydevice::Tensor::new([4.0], "cpu")?.reciprocal()?.to_vec::<f64>()?, [0.25]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "recip")]
    fn reciprocal(x: Operand) = |out| run_reciprocal(x.as_operand(), out);
    /// Whether each element has its sign bit set, as -0 does.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([-0.0, 0.0], "cpu")?;
    /// assert_eq!(x.signbit()?.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn signbit(x: Operand) = |out| run_signbit(x.as_operand(), out);
    /// The float next to `a` on the side of `b`, broadcast.
    ///
    /// ```
    /// let x = anydevice::Tensor::new(1.0, "cpu")?;
    /// assert_eq!(x.nextafter(2)?.item::<f64>()?, 1.0 + f64::EPSILON);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn nextafter(a: Operand, b: Operand) = |out| run_nextafter(a.as_operand(), b.as_operand(), out);
}

pub(crate) fn run_square(x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named("square", || run_binary(Op::Multiply, x, x, out))
}

pub(crate) fn run_reciprocal(x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named("reciprocal", || run_binary(Op::Divide, 1.into(), x, out))
}

/// A float's bits as a signed integer.
fn bits_of(x: &Tensor) -> Tensor {
    x.bitcast(match x.dtype().itemsize() {
        1 => DType::Int8,
        2 => DType::Int16,
        4 => DType::Int32,
        _ => DType::Int64,
    })
}

pub(crate) fn run_signbit(x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named("signbit", || {
        let x = x.resolve(out)?;
        let x = x.to_tensor(x.tensor().map_or(DType::Float64, Tensor::dtype), Device::CPU)?;
        let x = if x.dtype().has_fractions() { bits_of(&x) } else { x };
        run_comparison(Op::Less, (&x).into(), 0.into(), out)
    })
}

pub(crate) fn run_nextafter(
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let op = Op::NextAfter;
    let (sides, dtype) = named(op.name(), || {
        let sides = [a.resolve(out)?, b.resolve(out)?];
        let dtype = of_operands(op, &sides)?.as_float();
        check_takes(Op::Divide, dtype).and(Ok((sides, dtype)))
    })?;
    match dtype.itemsize() {
        2 => named(op.name(), || next_half(sides, dtype)?.copy_as(dtype, out)),
        _ => run_binary(op, a, b, out),
    }
}

/// Kernels compute halves in float32, whose neighbours are nearer, so this steps their bits.
fn next_half(sides: [Resolved<'_>; 2], dtype: DType) -> Result<Tensor> {
    let device = sides.iter().find_map(|side| side.tensor()).map_or(Device::CPU, Tensor::device);
    let (a, b) = (sides[0].to_tensor(dtype, device)?, sides[1].to_tensor(dtype, device)?);
    let grows = a.less(&b)?.equal(a.greater(0)?)?;
    let moved = grows.r#where((bits_of(&a) + 1)?, (bits_of(&a) - 1)?)?;
    let moved = a.equal(0)?.r#where(((bits_of(&b) & i16::MIN)? | 1)?, moved)?.bitcast(dtype);
    let moved = (a.equal(&b)? | b.isnan()?)?.r#where(&b, moved)?;
    a.isnan()?.r#where(&a, moved)
}
