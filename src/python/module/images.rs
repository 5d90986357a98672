//! The ops on arrays of (batch, channels, ...), and padding.

use pyo3::prelude::*;

use super::ops::Optional;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::ops::rows::Norm;
use crate::ops::{self, ConvOptions, LinearOptions, PoolOptions};
use crate::python::Object;
use crate::python::arguments::{count, is_sequence, wrong_type};
use crate::python::tensor::operands::{Argument, Work, array, call, optional_array, work_of};
use crate::text::Quoted;

/// The items of a sequence, or else the one value.
fn items<'py>(value: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
    if is_sequence(value) { value.try_iter()?.collect() } else { Ok(vec![value.clone()]) }
}

fn counts(op: &str, name: &str, value: &Object<'_>) -> PyResult<Vec<usize>> {
    items(value)?.iter().map(|item| count(&format!("{op}: {name}"), item)).collect()
}

/// For each axis, a count for both sides or a pair (before, after).
fn sides(op: &str, name: &str, value: &Object<'_>) -> PyResult<Vec<(usize, usize)>> {
    let pair = |item: &Object<'_>| match *counts(op, name, item)? {
        [both] => Ok((both, both)),
        [before, after] => Ok((before, after)),
        _ => Err(wrong_type(
            &format!("{op}: an item of {name}"),
            "a count or a pair of counts",
            item,
        )),
    };
    items(value)?.iter().map(pair).collect()
}

fn padding_of(op: &str, padding: Optional<'_, '_>) -> PyResult<(Vec<usize>, Vec<usize>)> {
    Ok(padding.map_or(Ok(vec![(0, 0)]), |given| sides(op, "padding", given))?.into_iter().unzip())
}

/// Convolution along one or two axes, as torch's ``conv1d`` and ``conv2d``.
///
/// ``x`` is (batch, channels, length) or (batch, channels, height, width), and ``weight`` is (filters,
/// channels of a group, and the kernel's sizes). ``stride``, ``padding`` and ``dilation`` have one
/// count, or one for each axis; an axis's padding may be a pair (before, after).
#[pyfunction]
#[pyo3(
    signature = (x, weight, bias=None, *, stride=None, padding=None, dilation=None, groups=None, activation=None, out=None),
    text_signature = "(x, weight, bias=None, *, stride=1, padding=0, dilation=1, groups=1, activation=None, out=None)"
)]
#[allow(clippy::too_many_arguments, reason = "these are Python's keywords")]
pub(super) fn conv<'py>(
    x: &Object<'py>,
    weight: &Object<'py>,
    bias: Optional<'_, 'py>,
    stride: Optional<'_, 'py>,
    padding: Optional<'_, 'py>,
    dilation: Optional<'_, 'py>,
    groups: Optional<'_, 'py>,
    activation: Option<&str>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, op) = (x.py(), Op::Conv.name());
    let (x, weight) = (array(op, "x", x)?, array(op, "weight", weight)?);
    let (bias, (before, after)) = (optional_array(op, "bias", bias)?, padding_of(op, padding)?);
    let or_one =
        |name, given: Optional<'_, 'py>| given.map_or(Ok(vec![1]), |n| counts(op, name, n));
    let mut options = ConvOptions::default()
        .stride(or_one("stride", stride)?)
        .dilation(or_one("dilation", dilation)?)
        .uneven_padding(before, after)
        .groups(groups.map_or(Ok(1), |groups| count("conv: groups", groups))?);
    let activation = named(op, || activation.map(str::parse).transpose())?;
    options.last = LinearOptions { bias: bias.as_deref(), activation };
    let work = Work::on(x.device(), work_of(&[x.shape(), weight.shape()]));
    call(py, op, work, out, |out| ops::conv::run_conv(&x, &weight, options, out))
}

fn pool<'py>(
    op: Op,
    x: &Object<'py>,
    kernel: &Object<'py>,
    [stride, padding, out]: [Optional<'_, 'py>; 3],
) -> PyResult<Object<'py>> {
    let (py, name) = (x.py(), op.name());
    let (x, (before, after)) = (array(name, "x", x)?, padding_of(name, padding)?);
    let options = PoolOptions::new(counts(name, "kernel", kernel)?)
        .stride(counts(name, "stride", stride.unwrap_or(kernel))?)
        .uneven_padding(before, after);
    call(py, name, Work::of(&x), out, |out| ops::pool::run_pool(op, &x, &options, out))
}

/// The largest value of each window along the last one or two axes of (batch, channels, ...).
///
/// ``stride`` defaults to ``kernel``. The sizes are given as for ``conv``.
#[pyfunction]
#[pyo3(
    signature = (x, kernel, *, stride=None, padding=None, out=None),
    text_signature = "(x, kernel, *, stride=None, padding=0, out=None)"
)]
pub(super) fn max_pool<'py>(
    x: &Object<'py>,
    kernel: &Object<'py>,
    stride: Optional<'_, 'py>,
    padding: Optional<'_, 'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    pool(Op::MaxPool, x, kernel, [stride, padding, out])
}

/// The mean of each window, given as for ``max_pool``. Padding counts as zeros.
#[pyfunction]
#[pyo3(
    signature = (x, kernel, *, stride=None, padding=None, out=None),
    text_signature = "(x, kernel, *, stride=None, padding=0, out=None)"
)]
pub(super) fn avg_pool<'py>(
    x: &Object<'py>,
    kernel: &Object<'py>,
    stride: Optional<'_, 'py>,
    padding: Optional<'_, 'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    pool(Op::AvgPool, x, kernel, [stride, padding, out])
}

/// A copy of ``x`` with ``value`` around it, or with ``mode="reflect"`` its mirror image.
///
/// As in NumPy, ``widths`` is a count, a pair (before, after), or such a pair for each axis.
#[pyfunction]
#[pyo3(
    signature = (x, widths, *, mode="constant", value=None),
    text_signature = "(x, widths, *, mode='constant', value=0)"
)]
pub(super) fn pad<'py>(
    x: &Object<'py>,
    widths: &Object<'py>,
    mode: &str,
    value: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), array("pad", "x", x)?);
    let is_flat = !items(widths)?.iter().any(is_sequence);
    let widths = match *sides("pad", "widths", widths)? {
        [(before, _), (after, _)] if is_flat => vec![(before, after); x.ndim()],
        [_, _, _, ..] if is_flat => {
            return Err(wrong_type("pad: widths", "one pair, or a pair for each axis", widths));
        }
        [pair] => vec![pair; x.ndim()],
        ref pairs => pairs.to_vec(),
    };
    let value = value.map(|value| Argument::new("pad", value)).transpose()?;
    let value = value.as_ref().map(Argument::operand);
    call(py, "pad", Work::of(&x), None, |_| match (mode, value) {
        ("constant", Some(value)) => x.pad(&widths, value),
        ("constant", None) => x.pad(&widths, false),
        ("reflect", None) => x.pad_reflect(&widths),
        ("reflect", Some(_)) => bail!(InvalidArgument, "pad: a reflection takes no value"),
        _ => bail!(InvalidArgument, "pad: unknown mode {}; use constant or reflect", Quoted(mode)),
    })
}

/// ``x`` of (batch, channels, ...) with a new ``size`` for the other axes, as torch's ``interpolate``.
///
/// ``mode`` is ``"nearest"`` or ``"linear"``, which for two axes is torch's ``"bilinear"``.
#[pyfunction]
#[pyo3(signature = (x, size, *, mode="nearest"))]
pub(super) fn resize<'py>(
    x: &Object<'py>,
    size: &Object<'py>,
    mode: &str,
) -> PyResult<Object<'py>> {
    let (py, x, size) = (x.py(), array("resize", "x", x)?, counts("resize", "size", size)?);
    let mode = named("resize", || mode.parse())?;
    let work = Work::on(x.device(), work_of(&[x.shape(), &size]));
    call(py, "resize", work, None, |_| x.resize(size, mode))
}

/// Gives each of ``groups`` groups of channels mean 0 and variance 1, for ``x`` of (batch, channels, ...).
///
/// ``weight`` and ``bias`` have a value for each channel.
#[pyfunction]
#[pyo3(signature = (x, groups, weight=None, bias=None, *, eps=1e-5))]
pub(super) fn group_norm<'py>(
    x: &Object<'py>,
    groups: &Object<'py>,
    weight: Optional<'_, 'py>,
    bias: Optional<'_, 'py>,
    eps: f64,
) -> PyResult<Object<'py>> {
    let (py, op) = (x.py(), "group_norm");
    let (x, groups) = (array(op, "x", x)?, count("group_norm: groups", groups)?);
    let (weight, bias) = (optional_array(op, "weight", weight)?, optional_array(op, "bias", bias)?);
    let norm = Norm { weight: weight.as_deref(), bias: bias.as_deref(), eps: Some(eps) };
    call(py, op, Work::of(&x), None, |_| ops::group_norm::run_group_norm(&x, groups, norm))
}
