//! The Python function of each op that `cpp/ops/ops.def` marks as `Handwritten`.

use std::borrow::Cow;

use pyo3::prelude::*;

use super::quantized::PyQuantizedTensor;
use crate::bridge::Op;
use crate::error::named;
use crate::ops::rows::Norm;
use crate::ops::{
    self, AttentionOptions, ClipOptions, CumulativeSumOptions, GeluOptions, LinearOptions,
    PutAlongAxisOptions, RopeOptions, SortOptions, TakeAlongAxisOptions, TakeOptions, TopKOptions,
};
use crate::python::Object;
use crate::python::arguments::{count, integer, is_sequence, wrong_type};
use crate::python::tensor::PyTensor;
use crate::python::tensor::indexing::try_indices;
use crate::python::tensor::operands::{
    self, Argument, Work, array, call, compute, optional_array, work_of,
};
use crate::tensor::WeightRef;
use crate::{DType, Tensor};

pub(super) type Optional<'a, 'py> = Option<&'a Object<'py>>;

/// ``x`` times the standard normal distribution function of ``x``.
///
/// ``approximate`` is ``"none"``, or ``"tanh"`` for the formula that GPT-2 uses.
#[pyfunction]
#[pyo3(signature = (x, *, approximate="none", out=None))]
fn gelu<'py>(x: &Object<'py>, approximate: &str, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
    let options = GeluOptions::default().approximate(named("gelu", || approximate.parse())?);
    operands::unary(options.op(), x, out)
}

/// An `axis` argument, or its absence. `None` is refused, since elsewhere that means every axis.
pub(super) struct Axis<'py>(pub Option<Object<'py>>);

impl<'py> FromPyObject<'_, 'py> for Axis<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(object.to_owned())))
    }
}

impl Axis<'_> {
    pub fn or(self, what: &str, default: isize) -> PyResult<isize> {
        self.0.map_or(Ok(default), |axis| integer(what, &axis))
    }

    /// The default options, with the axis if one was given.
    pub fn options<O: Default>(self, what: &str, with_axis: fn(O, isize) -> O) -> PyResult<O> {
        let axis = self.0.map(|axis| integer(what, &axis)).transpose()?;
        Ok(axis.into_iter().fold(O::default(), with_axis))
    }
}

fn norm_function<'py>(
    op: Op,
    x: &Object<'py>,
    [weight, bias]: [Optional<'_, 'py>; 2],
    eps: f64,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, name) = (x.py(), op.name());
    let x = array(name, "x", x)?;
    let (weight, bias) =
        (optional_array(name, "weight", weight)?, optional_array(name, "bias", bias)?);
    let norm = Norm { weight: weight.as_deref(), bias: bias.as_deref(), eps: Some(eps) };
    call(py, name, Work::of(&x), out, |out| ops::rows::run_norm(op, &x, norm, out))
}

/// ``(x - mean) / sqrt(variance + eps) * weight + bias``, along the last axis.
#[pyfunction]
#[pyo3(signature = (x, weight=None, bias=None, *, eps=1e-5, out=None))]
fn layer_norm<'py>(
    x: &Object<'py>,
    weight: Optional<'_, 'py>,
    bias: Optional<'_, 'py>,
    eps: f64,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    norm_function(Op::LayerNorm, x, [weight, bias], eps, out)
}

/// ``x / sqrt(mean(x * x) + eps) * weight``, along the last axis.
#[pyfunction]
#[pyo3(signature = (x, weight=None, *, eps=1e-6, out=None))]
fn rms_norm<'py>(
    x: &Object<'py>,
    weight: Optional<'_, 'py>,
    eps: f64,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    norm_function(Op::RmsNorm, x, [weight, None], eps, out)
}

fn indices_for<'a>(op: &str, indices: &'a Object<'_>) -> PyResult<Cow<'a, Tensor>> {
    let wanted = "a list, a Tensor or another DLPack array";
    try_indices(op, indices)?.ok_or_else(|| wrong_type(&format!("{op}: indices"), wanted, indices))
}

/// The slices of ``x`` at ``indices`` along ``axis``, as NumPy's ``take`` gives them.
///
/// The indices are an array or list of integers, and negative ones count from the end. With indices
/// on a GPU it waits, to report a bad one. They may be on the CPU instead, and then it does not wait.
/// From a ``QuantizedTensor`` it gives float32 rows.
#[pyfunction]
#[pyo3(signature = (x, indices, *, axis=Axis(None), out=None), text_signature = "(x, indices, *, axis=0, out=None)")]
fn take<'py>(
    x: &Object<'py>,
    indices: &Object<'py>,
    axis: Axis<'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    // The standard's None is for a vector.
    let is_vector = || x.getattr("ndim").and_then(|ndim| ndim.eq(1)).unwrap_or(false);
    let axis = Axis(axis.0.filter(|axis| !(axis.is_none() && is_vector())));
    let (py, options) = (x.py(), axis.options("take: axis", TakeOptions::axis)?);
    if let Some(weight) = PyQuantizedTensor::within(x) {
        let indices = indices_for("take", indices)?;
        return call(py, "take", Work::Long, out, |out| {
            ops::quantized::run_take_rows(weight, &indices, options, out)
        });
    }
    let (x, indices) = (array("take", "x", x)?, indices_for("take", indices)?);
    let work = Work::on(x.device(), work_of(&[x.shape(), indices.shape()]));
    call(py, "take", work, out, |out| ops::index::run_take(&x, &indices, options, out))
}

/// Each line of ``x`` along ``axis`` at its own line of ``indices``, as NumPy's function gives them.
///
/// The indices have as many axes as ``x``, and the two broadcast on the others. They are as for ``take``.
#[pyfunction]
#[pyo3(signature = (x, indices, /, *, axis=Axis(None), out=None), text_signature = "(x, indices, /, *, axis=-1, out=None)")]
fn take_along_axis<'py>(
    x: &Object<'py>,
    indices: &Object<'py>,
    axis: Axis<'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, name) = (x.py(), "take_along_axis");
    let options = axis.options("take_along_axis: axis", TakeAlongAxisOptions::axis)?;
    let (x, indices) = (array(name, "x", x)?, indices_for(name, indices)?);
    let work = Work::on(x.device(), work_of(&[x.shape(), indices.shape()]));
    call(py, name, work, out, |out| ops::index::run_take_along_axis(&x, &indices, options, out))
}

/// Write ``values`` to the elements of ``x`` that ``take_along_axis`` would read, in place.
///
/// The indices broadcast to ``x`` on the other axes. The values are a number or an array that broadcasts,
/// and are cast as by ``astype``. Where an index repeats, the last value counts.
#[pyfunction]
#[pyo3(signature = (x, indices, values, /, *, axis=Axis(None)), text_signature = "(x, indices, values, /, *, axis=-1)")]
fn put_along_axis<'py>(
    x: &Object<'py>,
    indices: &Object<'py>,
    values: &Object<'py>,
    axis: Axis<'py>,
) -> PyResult<()> {
    let (py, name) = (x.py(), "put_along_axis");
    let options = axis.options("put_along_axis: axis", PutAlongAxisOptions::axis)?;
    let (target, indices) = (array(name, "x", x)?, indices_for(name, indices)?);
    let values = Argument::beside(name, values, Some(&target))?;
    let work = Work::on(target.device(), work_of(&[target.shape(), indices.shape()]));
    compute(py, work, || ops::put::put_along_axis(&target, &indices, values.operand(), options))?;
    operands::finish_write(x, target.device())
}

/// The ``k`` largest values along ``axis``, largest first, and their int64 positions.
///
/// NaN is the largest of all, and equal values come in the order of their positions.
#[pyfunction]
#[pyo3(signature = (x, k, *, axis=Axis(None)), text_signature = "(x, k, *, axis=-1)")]
fn top_k(x: &Object<'_>, k: &Object<'_>, axis: Axis<'_>) -> PyResult<(PyTensor, PyTensor)> {
    let (py, k, options) =
        (x.py(), count("top_k: k", k)?, axis.options("top_k: axis", TopKOptions::axis)?);
    let x = array("top_k", "x", x)?;
    let (values, indices) = compute(py, Work::of(&x), || ops::top_k(&x, k, options))?;
    Ok((values.into(), indices.into()))
}

fn sort_function<'py>(
    name: &str,
    x: &Object<'py>,
    axis: Axis<'py>,
    descending: bool,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let options = axis.options(&format!("{name}: axis"), SortOptions::axis)?.descending(descending);
    let (py, x) = (x.py(), array(name, "x", x)?);
    let work = Work::on(x.device(), x.numel().saturating_mul(16));
    call(py, name, work, out, |out| ops::sort::run_sort(&x, options, name == "argsort", out))
}

/// The values in order along ``axis``, with NaN as the largest. It is always stable.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=Axis(None), descending=false, stable=true, out=None))]
#[pyo3(text_signature = "(x, /, *, axis=-1, descending=False, stable=True, out=None)")]
fn sort<'py>(
    x: &Object<'py>,
    axis: Axis<'py>,
    descending: bool,
    #[allow(unused_variables, reason = "a stable sort serves either value")] stable: bool,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    sort_function("sort", x, axis, descending, out)
}

/// The int64 positions that ``sort`` takes its values from.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=Axis(None), descending=false, stable=true, out=None))]
#[pyo3(text_signature = "(x, /, *, axis=-1, descending=False, stable=True, out=None)")]
fn argsort<'py>(
    x: &Object<'py>,
    axis: Axis<'py>,
    descending: bool,
    #[allow(unused_variables, reason = "a stable sort serves either value")] stable: bool,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    sort_function("argsort", x, axis, descending, out)
}

macro_rules! scans {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// The result has the dtype that ``sum`` gives, or else ``dtype``, to which ``x`` is first cast.
        /// With ``include_initial`` it starts with the result of no elements.
        #[pyfunction]
        #[pyo3(signature = (x, /, *, axis=None, dtype=None, include_initial=false, out=None))]
        fn $name<'py>(
            x: &Object<'py>,
            axis: Optional<'_, 'py>,
            dtype: Option<DType>,
            include_initial: bool,
            out: Optional<'_, 'py>,
        ) -> PyResult<Object<'py>> {
            let (py, name) = (x.py(), stringify!($name));
            let axis = axis.map(|axis| integer(concat!(stringify!($name), ": axis"), axis)).transpose()?;
            let (x, options) = (array(name, "x", x)?, CumulativeSumOptions { axis, dtype, include_initial });
            call(py, name, Work::of(&x), out, |out| ops::scan::run_scan(Op::$op, &x, options, out))
        }
    )*};
}

scans! {
    /// The sum of the elements up to each one along ``axis``, which only a vector can leave out.
    cumulative_sum = CumulativeSum;
    /// The product of the elements up to each one along ``axis``, which only a vector can leave out.
    cumulative_prod = CumulativeProd;
}

/// ``a`` where ``condition`` is true and ``b`` elsewhere, all broadcast.
///
/// Either may be a number. If both are, the result is bool, int64 or float32. With neither, this
/// is ``nonzero``, as in NumPy.
#[pyfunction(name = "where")]
#[pyo3(signature = (condition, a=None, b=None, /, *, out=None))]
fn choose<'py>(
    condition: &Object<'py>,
    a: Optional<'_, 'py>,
    b: Optional<'_, 'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (a, b) = match (a, b, out) {
        (Some(a), Some(b), _) => (a, b),
        (None, None, None) => return Ok(super::search::nonzero(condition)?.into_any()),
        _ => return Err(pyo3::exceptions::PyTypeError::new_err("where: give both a and b")),
    };
    let (py, name) = (a.py(), Op::Where.name());
    let condition = array(name, "the condition", condition)?;
    let (a, b) = Argument::pair(name, a, b)?;
    let work = Work::of_broadcast([Some(&condition), a.tensor(), b.tensor()]);
    call(py, name, work, out, |out| {
        ops::ternary::run_where(&condition, a.operand(), b.operand(), out)
    })
}

/// ``x`` within the bounds, which are numbers or arrays that broadcast; NaN if it or a bound is.
#[pyfunction]
#[pyo3(signature = (x, /, min=None, max=None, *, out=None))]
fn clip<'py>(
    x: &Object<'py>,
    min: Optional<'_, 'py>,
    max: Optional<'_, 'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, name) = (x.py(), Op::Clip.name());
    let x = Argument::new(name, x)?;
    let [min, max] = [min, max]
        .map(|bound| bound.map(|bound| Argument::beside(name, bound, x.tensor())).transpose());
    let bounds = [min?, max?];
    let [low, high] = bounds.each_ref().map(|bound| bound.as_ref()?.tensor());
    let [min, max] = bounds.each_ref().map(|bound| bound.as_ref().map(Argument::operand));
    let work = Work::of_broadcast([x.tensor(), low, high]);
    call(py, name, work, out, |out| {
        ops::ternary::run_clip(x.operand(), ClipOptions { min, max }, out)
    })
}

/// The matrix product, with NumPy's rules for batches and vectors.
#[pyfunction]
#[pyo3(signature = (a, b, *, out=None))]
fn matmul<'py>(a: &Object<'py>, b: &Object<'py>, out: Optional<'_, 'py>) -> PyResult<Object<'py>> {
    operands::matmul(a.py(), &*array("matmul", "a", a)?, &*array("matmul", "b", b)?, out)
}

/// ``activation(x @ weight.T + bias)`` in one pass, for a weight of shape (out, in) or (in,).
///
/// ``activation`` is None, ``"relu"``, ``"gelu"`` or ``"silu"``. Beside a float32 ``x`` the weight
/// may be half, or a ``QuantizedTensor``. For that, most devices round ``x`` to blocks of 8 bits.
///
/// With integer ``experts`` of (..., S), the weight is (E, out, in), a bias is (E, out), ``x`` is
/// (..., 1 or S, in), and the result is (..., S, out).
#[pyfunction]
#[pyo3(signature = (x, weight, bias=None, *, activation=None, experts=None, out=None))]
fn linear<'py>(
    x: &Object<'py>,
    weight: &Object<'py>,
    bias: Optional<'_, 'py>,
    activation: Option<&str>,
    experts: Optional<'_, 'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, activation) = (x.py(), named("linear", || activation.map(str::parse).transpose())?);
    let (x, bias) = (array("linear", "x", x)?, optional_array("linear", "bias", bias)?);
    let options = LinearOptions { bias: bias.as_deref(), activation };
    let dense;
    let (weight, shape) = if let Some(weight) = PyQuantizedTensor::within(weight) {
        (WeightRef::Quantized(weight), weight.shape())
    } else {
        dense = array("linear", "weight", weight)?;
        (WeightRef::Dense(&dense), dense.shape())
    };
    let experts = experts.map(|experts| indices_for("linear", experts)).transpose()?;
    let work = Work::on(x.device(), work_of(&[x.shape(), shape]));
    call(py, "linear", work, out, |out| match (weight, &experts) {
        (weight, Some(chosen)) => ops::experts::run_experts(&x, weight, chosen, options, out),
        (WeightRef::Quantized(weight), None) => {
            ops::quantized::run_linear(&x, weight, options, out)
        }
        (WeightRef::Dense(weight), None) => ops::matrix::run_linear(&x, weight, options, out),
    })
}

/// Linear attention by the gated delta rule, which updates the float32 ``state`` in place.
///
/// ``q`` and ``k`` are (batch, key heads, length, dk), and ``v`` and the result (batch, heads, length, dv).
/// ``decay``, a logarithm, and ``beta`` are (batch, heads, length), and ``state`` is (batch, heads, dk, dv).
/// ``scale`` defaults to ``dk ** -0.5``.
#[pyfunction]
#[pyo3(signature = (q, k, v, decay, beta, state, *, scale=None))]
fn gated_delta_rule(
    q: &Object<'_>,
    k: &Object<'_>,
    v: &Object<'_>,
    decay: &Object<'_>,
    beta: &Object<'_>,
    state: &Object<'_>,
    scale: Option<f64>,
) -> PyResult<PyTensor> {
    let (py, op) = (q.py(), Op::DeltaRule.name());
    let (q, k, v) = (array(op, "q", q)?, array(op, "k", k)?, array(op, "v", v)?);
    let (decay, beta) = (array(op, "decay", decay)?, array(op, "beta", beta)?);
    let (target, options) = (array(op, "state", state)?, ops::DeltaRuleOptions { scale });
    let work = Work::on(target.device(), work_of(&[target.shape(), beta.shape()]));
    let result = compute(py, work, || {
        ops::delta_rule::run_delta_rule([&q, &k, &v, &decay, &beta], &target, options)
    })?;
    operands::finish_write(state, target.device()).map(|()| result.into())
}

fn bounds_of_window(window: &Object<'_>) -> PyResult<[Option<usize>; 2]> {
    if !is_sequence(window) || window.len()? != 2 {
        return Err(wrong_type(
            "attention: window",
            "a pair (left, right) of counts or None",
            window,
        ));
    }
    let [left, right] = [0, 1].map(|side| {
        let bound = window.get_item(side)?;
        (!bound.is_none()).then(|| count("attention: a side of the window", &bound)).transpose()
    });
    Ok([left?, right?])
}

/// ``softmax(q @ k.T * scale + mask) @ v`` on arrays of (batch, heads, length, dim).
///
/// The scores are never held in full, so memory is linear in the length. ``mask`` broadcasts to
/// (batch, heads, queries, keys); it is bool, with True to attend, or is float32 or of the dtype of
/// ``q`` and is added. ``causal`` aligns the last query with the last key. ``k`` and ``v`` may have
/// fewer heads, each shared by neighbouring query heads. ``scale`` defaults to ``1 / sqrt(dim)``.
/// A masked key has no effect, and a query with no key to attend to gives zeros. Beside a
/// float32 ``q``, ``k`` and ``v`` may both have one half type.
///
/// ``lengths`` has the number of keys in each sequence, so that a cache can keep one shape. It is
/// checked as ``take``'s indices are. The later keys have no effect, and ``causal`` ignores them.
/// With ``window=(left, right)`` a query attends only to the keys within those distances of its own
/// position, and None is no bound. Scaled scores become ``softcap * tanh(scores / softcap)`` before the
/// mask. ``sinks`` has a float32 score for each head, which joins each softmax and has no value.
#[pyfunction]
#[pyo3(signature = (q, k, v, mask=None, *, lengths=None, causal=false, scale=None, window=None, softcap=None, sinks=None, out=None))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn attention<'py>(
    q: &Object<'py>,
    k: &Object<'py>,
    v: &Object<'py>,
    mask: Optional<'_, 'py>,
    lengths: Optional<'_, 'py>,
    causal: bool,
    scale: Option<f64>,
    window: Optional<'_, 'py>,
    softcap: Option<f64>,
    sinks: Optional<'_, 'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, name) = (q.py(), "attention");
    let (q, k, v) = (array(name, "q", q)?, array(name, "k", k)?, array(name, "v", v)?);
    let mask = optional_array(name, "mask", mask)?;
    let wanted = "a list, a Tensor or another DLPack array";
    let lengths = lengths.map(|given| {
        try_indices(name, given)?.ok_or_else(|| wrong_type("attention: lengths", wanted, given))
    });
    let (lengths, sinks) = (lengths.transpose()?, optional_array(name, "sinks", sinks)?);
    let window = window.map_or(Ok([None; 2]), bounds_of_window)?;
    let options = AttentionOptions {
        mask: mask.as_deref(),
        lengths: lengths.as_deref(),
        causal,
        scale,
        window,
        softcap,
        sinks: sinks.as_deref(),
    };
    let work = Work::on(q.device(), work_of(&[q.shape(), v.shape()]));
    call(py, name, work, out, |out| ops::attention::run_attention([&q, &k, &v], options, out))
}

/// Rotary position embedding: turns each pair of features by its position times its frequency.
///
/// ``x`` is (batch, heads, length, dim), and the integer ``positions`` are (length,) or (batch, length).
/// ``frequencies`` is a float32 vector. Twice that many features are turned, and the rest are copied.
/// Each of the first half pairs with one of the second, or with ``interleaved`` neighbours do.
#[pyfunction]
#[pyo3(signature = (x, positions, frequencies, *, interleaved=false, out=None))]
fn rope<'py>(
    x: &Object<'py>,
    positions: &Object<'py>,
    frequencies: &Object<'py>,
    interleaved: bool,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (py, name) = (x.py(), Op::Rope.name());
    let (x, positions) = (array(name, "x", x)?, array(name, "positions", positions)?);
    let frequencies = array(name, "frequencies", frequencies)?;
    let options = RopeOptions::default().interleaved(interleaved);
    call(py, name, Work::of(&x), out, |out| {
        ops::rope::run_rope([&x, &positions, &frequencies], options, out)
    })
}

add_functions! {
    gelu layer_norm rms_norm take take_along_axis put_along_axis top_k sort argsort cumulative_sum
    cumulative_prod choose clip matmul linear attention gated_delta_rule rope
}
