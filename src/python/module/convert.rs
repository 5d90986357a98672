//! The functions that make tensors of arrays and lists.

use pyo3::prelude::*;

use crate::error::bail;
use crate::python::Object;
use crate::python::arguments::{is_array, wrong_type};
use crate::python::interop::import::download;
use crate::python::tensor::PyTensor;
use crate::python::tensor::numbers::from_numbers;
use crate::python::tensor::operands::lasting_array;
use crate::{DType, Device, Error, ErrorKind, Tensor, runtime};

/// What a function's caller has asked for.
struct Wanted {
    op: &'static str,
    dtype: Option<DType>,
    device: Option<Device>,
    copy: Option<bool>,
    /// The kind of error that the standard gives for a copy that is needed but forbidden.
    refusal: ErrorKind,
}

impl Wanted {
    /// `object` as a tensor, if it is an array, and whether that is a copy.
    fn import(&self, object: &Object<'_>) -> PyResult<Option<(Tensor, bool)>> {
        let may_download = self.device.is_some_and(|device| device.canonical() == Device::CPU)
            && self.copy != Some(false)
            && !object.is_exact_instance_of::<PyTensor>()
            && is_array(object)?;
        if may_download && let Some(copy) = download(self.op, object)? {
            return Ok(Some((copy, true)));
        }
        Ok(lasting_array(self.op, object)?.map(|tensor| (tensor, false)))
    }

    fn convert(&self, py: Python<'_>, tensor: &Tensor, is_copy: bool) -> PyResult<PyTensor> {
        let converted = py.detach(|| {
            let dtype = self.dtype.unwrap_or(tensor.dtype());
            let device = self.device.map_or(Ok(tensor.device()), runtime::open)?;
            let changes = (dtype, device) != (tensor.dtype(), tensor.device());
            match self.copy {
                Some(false) if changes => {
                    let (op, own, place) = (self.op, tensor.dtype(), tensor.device());
                    let message = format!("{op}: copy is False, but {own} on {place} needs one to become {dtype} on {device}");
                    Err(Error::new(self.refusal, message))
                }
                Some(true) if !changes && !is_copy => tensor.copy(),
                _ => tensor.astype(dtype)?.to(device),
            }
        });
        Ok(converted?.into())
    }
}

/// A tensor on the memory of any DLPack array.
///
/// It is copied only to reach another ``device``, or if ``copy`` is True. If that is False, a copy
/// is an error.
#[pyfunction]
#[pyo3(signature = (array, /, *, device=None, copy=None))]
pub(super) fn from_dlpack(
    array: &Object<'_>,
    device: Option<Device>,
    copy: Option<bool>,
) -> PyResult<PyTensor> {
    let wanted =
        Wanted { op: "from_dlpack", dtype: None, device, copy, refusal: ErrorKind::Exchange };
    match wanted.import(array)? {
        Some((tensor, false)) if device.is_none() && copy != Some(true) => Ok(tensor.into()),
        Some((tensor, is_copy)) => wanted.convert(array.py(), &tensor, is_copy),
        None => Err(wrong_type("from_dlpack: the argument", "a DLPack array (see asarray)", array)),
    }
}

/// A tensor from a DLPack array, a number or nested lists of numbers.
///
/// An array is copied only to change its dtype or device, or if ``copy`` is True. If that is False,
/// a copy is an error. Without ``dtype``, numbers give bool, int64 or float64, as do NumPy's scalars
/// of any width.
#[pyfunction]
#[pyo3(signature = (obj, dtype=None, device=None, *, copy=None))]
pub(super) fn asarray(
    obj: &Object<'_>,
    dtype: Option<DType>,
    device: Option<Device>,
    copy: Option<bool>,
) -> PyResult<PyTensor> {
    let wanted = Wanted { op: "asarray", dtype, device, copy, refusal: ErrorKind::InvalidArgument };
    let (tensor, is_copy) = match wanted.import(obj)? {
        Some(imported) => imported,
        None if copy == Some(false) => {
            bail!(InvalidArgument, "asarray: copy is False, but only an array has memory to share")
        }
        None => (from_numbers("asarray", obj, dtype)?, true),
    };
    wanted.convert(obj.py(), &tensor, is_copy)
}

/// ``x`` as ``dtype``, and on ``device`` if that is given. It is a copy, unless nothing changes and
/// ``copy`` is False.
#[pyfunction]
#[pyo3(signature = (x, dtype, /, *, copy=true, device=None))]
pub(super) fn astype(
    x: &Object<'_>,
    dtype: DType,
    copy: bool,
    device: Option<Device>,
) -> PyResult<PyTensor> {
    let wanted = Wanted {
        op: "astype",
        dtype: Some(dtype),
        device,
        copy: copy.then_some(true),
        refusal: ErrorKind::InvalidArgument,
    };
    wanted.convert(x.py(), &super::shape::base("astype", x)?, false)
}
