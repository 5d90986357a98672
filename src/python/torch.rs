//! What a torch tensor needs beyond DLPack: autograd must not be misled, and some tensors are lent
//! as if they were plain memory though they are not.
//!
//! The outer result of a check is an exception from torch, and the inner one our refusal.

use std::any::Any;
use std::sync::OnceLock;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::errors::carry;
use super::table::Table;
use super::{Object, exit};
use crate::bridge::Location;
use crate::tensor::layout::Layout;
use crate::tensor::{View, Watcher};
use crate::{DType, Device, Error, ErrorKind, Result, Tensor};

/// The parts of torch that we call.
struct Autograd {
    is_grad_enabled: Py<PyAny>,
    increment_version: Py<PyAny>,
    /// What that calls with a tuple, if this torch has it. It costs less.
    increment_versions: Option<Py<PyAny>>,
    forward_ad: Py<PyAny>,
}

impl Autograd {
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static FOUND: OnceLock<Autograd> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Ok(found);
        }
        let torch = py.import("torch")?;
        let autograd = torch.getattr("autograd")?;
        let found = Self {
            is_grad_enabled: torch.getattr("is_grad_enabled")?.unbind(),
            increment_version: autograd.getattr("graph")?.getattr("increment_version")?.unbind(),
            increment_versions: match torch.getattr_opt("_C")? {
                Some(native) => native.getattr_opt("_increment_version")?.map(Bound::unbind),
                None => None,
            },
            forward_ad: autograd.getattr("forward_ad")?.unbind(),
        };
        Ok(FOUND.get_or_init(|| found))
    }
}

fn refusal(reason: &str) -> PyResult<Result<()>> {
    Ok(Err(Error::new(ErrorKind::Exchange, reason)))
}

/// `None` for the error that torch raises when a tensor has no such thing as was asked for.
fn unless_absent<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<Option<T>> {
    match result {
        Err(error) if error.is_instance_of::<PyRuntimeError>(py) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn requires_grad(object: &Object<'_>) -> PyResult<bool> {
    object
        .getattr_opt(name!(object.py(), "requires_grad"))?
        .map_or(Ok(false), |flag| flag.is_truthy())
}

pub(super) fn detach<'py>(object: &Object<'py>) -> PyResult<Object<'py>> {
    let py = object.py();
    exit::call(&object.getattr(name!(py, "detach"))?, &PyTuple::empty(py), None)
}

pub(super) fn storage_of<'py>(object: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    unless_absent(object.py(), object.call_method0(name!(object.py(), "untyped_storage")))
}

/// What autograd is doing, as far as one call has had to ask.
#[derive(Default)]
pub(super) struct Gradients {
    enabled: Option<bool>,
    forward: Option<bool>,
}

impl Gradients {
    /// Refuses a tensor whose derivative our result would silently lack. `tracked` is its
    /// `requires_grad`.
    #[inline]
    pub fn check(&mut self, object: &Object<'_>, tracked: bool) -> PyResult<Result<()>> {
        let py = object.py();
        let autograd = Autograd::get(py)?;
        if tracked && self.enabled.is_none() {
            self.enabled = Some(autograd.is_grad_enabled.bind(py).call0()?.is_truthy()?);
        }
        if tracked && self.enabled == Some(true) {
            // It starts as torch's own refusal does, which callers may be matching.
            return refusal(
                "the array cannot be shared: Can't export tensors that require gradient, as \
                 anydevice computes none; use torch.no_grad() or tensor.detach()",
            );
        }
        // Asking a tensor for its tangent is slow, and it has none outside `dual_level()`.
        let forward_ad = autograd.forward_ad.bind(py);
        if self.forward.is_none() {
            let level = forward_ad.getattr_opt(name!(py, "_current_level"))?;
            self.forward = Some(level.map_or(Ok(0), |level| level.extract::<isize>())? >= 0);
        }
        if self.forward == Some(true)
            && !forward_ad.call_method1("unpack_dual", (object,))?.get_item(1)?.is_none()
        {
            return refusal(
                "the tensor has a tangent, and anydevice computes none; use tensor.detach()",
            );
        }
        Ok(Ok(()))
    }
}

/// Refuses `tensor`, which `object` lent, unless its elements are in `storage` and mean what they say.
pub(super) fn check_memory(
    tensor: View<'_>,
    object: &Object<'_>,
    storage: &Object<'_>,
) -> PyResult<Result<()>> {
    if tensor.numel() == 0 {
        return Ok(Ok(()));
    }
    let py = object.py();
    let number = |owner: &Object<'_>, method| {
        unless_absent(py, owner.call_method0(method))?
            .map_or(Ok(0), |found| found.extract::<usize>())
    };
    let start = number(storage, name!(py, "data_ptr"))?;
    // A traced tensor's size is a symbol, but it has no address either.
    let end =
        if start == 0 { 0 } else { start.saturating_add(number(storage, name!(py, "nbytes"))?) };
    let (first, last) = tensor.byte_range();
    if first < start || last >= end {
        return refusal(
            "the tensor's storage does not hold its elements; is it fake, traced or freed?",
        );
    }
    // Only the imaginary parts of a conjugate are negated lazily. Asking lets go of the GIL, which
    // is slow, and fatal to a daemon thread at exit.
    let imaginary = (first - start) & tensor.dtype().itemsize() != 0
        && tensor.layout.steps().all(|(_, stride)| stride % 2 == 0);
    if imaginary && number(object, name!(py, "is_neg"))? != 0 {
        return refusal("the tensor is lazily negated; call resolve_neg() first");
    }
    Ok(Ok(()))
}

/// A torch tensor on the CPU, borrowed for one call. It costs less than a [`Tensor`], which has to
/// be able to outlive the call.
pub(super) struct Lent<'py> {
    layout: Layout,
    location: Location,
    dtype: DType,
    /// The tensor itself would not keep its memory, which `x.data = y` frees.
    storage: Object<'py>,
}

impl<'py> Lent<'py> {
    /// `None` for anything unusual, which `import` then takes or explains. `table` is that of the
    /// object's type.
    #[inline]
    pub fn new(
        object: &Object<'py>,
        table: &Table,
        gradients: &mut Gradients,
    ) -> PyResult<Option<Self>> {
        if gradients.check(object, requires_grad(object)?)?.is_err() {
            return Ok(None);
        }
        let Some(storage) = storage_of(object)? else { return Ok(None) };
        // SAFETY: it is the table of the object's type.
        let Some(described) = unsafe { table.view(object) }? else { return Ok(None) };
        // SAFETY: no Python code has run since torch described the tensor.
        let Ok((layout, location, dtype)) = (unsafe { described.parts() }) else { return Ok(None) };
        let lent = Self { layout, location, dtype, storage };
        // Nothing reads the elements unless `check_memory` finds them in the storage.
        let usual = described.device().is_ok_and(|device| device == Device::CPU)
            && lent.view().is_aligned()
            && check_memory(lent.view(), object, &lent.storage)?.is_ok();
        Ok(usual.then_some(lent))
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        // SAFETY: `new` has found the elements in the storage, which this holds.
        unsafe { View::on_host(&self.layout, self.location, self.dtype) }
    }
}

/// Tells autograd that these tensors are about to be written. Any torch that has an exchange table
/// takes a tuple of them.
pub(super) fn count_writes(tensors: &Bound<'_, PyTuple>) -> PyResult<()> {
    let py = tensors.py();
    let Autograd { increment_version, increment_versions, .. } = Autograd::get(py)?;
    let increment = increment_versions.as_ref().unwrap_or(increment_version).bind(py);
    exit::call(increment, &PyTuple::new(py, [tensors])?, None).map(drop)
}

/// Counts each of our writes in a torch tensor's version, as torch's own in-place ops do. Autograd
/// then refuses a backward pass that needs the old values, rather than give a wrong gradient.
struct Versions(Py<PyAny>);

impl Watcher for Versions {
    fn before_write(&self) -> Result<()> {
        let count = |py: Python<'_>| {
            let increment = Autograd::get(py)?.increment_version.bind(py);
            exit::call(increment, &PyTuple::new(py, [&self.0])?, None).map(drop)
        };
        // Once the interpreter has ended, there is no autograd to tell.
        Python::try_attach(count).unwrap_or(Ok(())).map_err(carry)
    }
}

pub(super) fn watcher(object: Object<'_>) -> Box<dyn Watcher> {
    Box::new(Versions(object.unbind()))
}

/// The torch tensor that `tensor` is a view of, if any.
pub(super) fn source_of<'py>(py: Python<'py>, tensor: &Tensor) -> Option<Object<'py>> {
    let watcher: &dyn Any = tensor.storage().watcher()?;
    Some(watcher.downcast_ref::<Versions>()?.0.bind(py).clone())
}
