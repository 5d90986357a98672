//! The sums of products over chosen axes.

use pyo3::prelude::*;

use super::ops::{Axis, Optional};
use crate::error::bail;
use crate::python::Object;
use crate::python::arguments::{count, integers, is_sequence, wrong_type};
use crate::python::tensor::PyTensor;
use crate::python::tensor::operands::array;

/// The sums of products over the last ``axes`` axes of ``x1`` and the first of ``x2``, or over a pair
/// of lists of axes.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, axes=None), text_signature = "(x1, x2, /, *, axes=2)")]
fn tensordot(x1: &Object<'_>, x2: &Object<'_>, axes: Optional<'_, '_>) -> PyResult<PyTensor> {
    let (a, b, what) =
        (array("tensordot", "x1", x1)?, array("tensordot", "x2", x2)?, "tensordot: axes");
    let (own, others) = match axes {
        Some(pair) if is_sequence(pair) && pair.len()? == 2 => {
            (integers(what, &pair.get_item(0)?)?, integers(what, &pair.get_item(1)?)?)
        }
        Some(other) if is_sequence(other) => {
            return Err(wrong_type(what, "a count or a pair", other));
        }
        _ => match axes.map_or(Ok(2), |axes| count(what, axes))? {
            last if last <= a.ndim().min(b.ndim()) => {
                (Vec::from_iter(-(last as isize)..0), Vec::from_iter(0..last as isize))
            }
            last => bail!(Shape, "tensordot: both arrays need at least {last} axes"),
        },
    };
    Ok(x1.py().detach(|| a.tensordot(&b, &own, &others))?.into())
}

/// The dot products of the vectors along ``axis``. The other axes broadcast.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, axis=Axis(None)), text_signature = "(x1, x2, /, *, axis=-1)")]
fn vecdot(x1: &Object<'_>, x2: &Object<'_>, axis: Axis<'_>) -> PyResult<PyTensor> {
    let (a, b, axis) =
        (array("vecdot", "x1", x1)?, array("vecdot", "x2", x2)?, axis.or("vecdot: axis", -1)?);
    Ok(x1.py().detach(|| a.vecdot(&b, axis))?.into())
}

add_functions! { tensordot vecdot }
