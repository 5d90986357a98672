//! What a torch tensor needs beyond DLPack: autograd must not be misled, and some tensors are lent
//! as if they were plain memory though they are not.
//!
//! The outer result of a check is an exception from torch, and the inner one our refusal.

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use super::table::Table;
use crate::abi::Location;
use crate::error::bail;
use crate::python::Object;
use crate::python::errors::carry;
use crate::python::exit;
use crate::tensor::layout::Layout;
use crate::tensor::{TensorRef, Watcher};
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

pub(crate) fn requires_grad(object: &Object<'_>) -> PyResult<bool> {
    object
        .getattr_opt(name!(object.py(), "requires_grad"))?
        .map_or(Ok(false), |flag| flag.is_truthy())
}

pub(crate) fn detach<'py>(object: &Object<'py>) -> PyResult<Object<'py>> {
    let py = object.py();
    exit::call(&object.getattr(name!(py, "detach"))?, &PyTuple::empty(py), None)
}

/// What a method without arguments gives, or zero if the object has no such thing.
fn number(owner: &Object<'_>, method: &Bound<'_, PyString>) -> PyResult<usize> {
    unless_absent(owner.py(), owner.call_method0(method))?.map_or(Ok(0), |found| found.extract())
}

/// The addresses that a storage has now.
fn addresses_of(storage: &Object<'_>) -> PyResult<Range<usize>> {
    let py = storage.py();
    let start = number(storage, name!(py, "data_ptr"))?;
    // A traced tensor's size is a symbol, but it has no address either.
    let bytes = if start == 0 { 0 } else { number(storage, name!(py, "nbytes"))? };
    Ok(start..start.saturating_add(bytes))
}

/// A tensor's storage, and where its memory was when we asked.
pub(crate) struct Memory<'py> {
    pub storage: Object<'py>,
    addresses: Range<usize>,
}

impl<'py> Memory<'py> {
    /// `None` for a tensor without a storage, such as a sparse one.
    #[inline]
    pub fn of(object: &Object<'py>) -> PyResult<Option<Self>> {
        let py = object.py();
        let storage = unless_absent(py, object.call_method0(name!(py, "untyped_storage")))?;
        storage.map(|storage| Ok(Self { addresses: addresses_of(&storage)?, storage })).transpose()
    }

    /// Refuses `tensor`, which `object` lent, unless its elements are here and mean what they say.
    pub fn check(&self, tensor: TensorRef<'_>, object: &Object<'_>) -> PyResult<Result<()>> {
        if tensor.numel() == 0 {
            return Ok(Ok(()));
        }
        let (first, last) = tensor.byte_range();
        if !self.addresses.contains(&first) || !self.addresses.contains(&last) {
            return refusal(
                "the tensor's storage does not hold its elements; is it fake, traced or freed?",
            );
        }
        // Only the imaginary parts of a conjugate are negated lazily. Asking lets go of the GIL, which
        // is slow, and fatal to a daemon thread at exit.
        let imaginary = (first - self.addresses.start) & tensor.dtype().itemsize() != 0
            && tensor.layout.steps().all(|(_, stride)| stride % 2 == 0);
        if imaginary { check_sign(object) } else { Ok(Ok(())) }
    }
}

/// Refuses a tensor whose memory holds the negatives of its values.
pub(crate) fn check_sign(object: &Object<'_>) -> PyResult<Result<()>> {
    match number(object, name!(object.py(), "is_neg"))? {
        0 => Ok(Ok(())),
        _ => refusal("the tensor is lazily negated; call resolve_neg() first"),
    }
}

/// What autograd is doing, as far as one call has had to ask.
#[derive(Default)]
pub(crate) struct Gradients {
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
            return refusal(
                "the tensor requires gradients, and anydevice computes none; use torch.no_grad() \
                 or tensor.detach()",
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

/// A torch tensor on the CPU, borrowed for one call. It costs less than a [`Tensor`], which has to
/// be able to outlive the call.
pub(crate) struct Lent<'py> {
    layout: Layout,
    location: Location,
    dtype: DType,
    /// The tensor itself would not keep its memory, which `x.data = y` frees.
    memory: Memory<'py>,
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
        let Some(memory) = Memory::of(object)? else { return Ok(None) };
        // SAFETY: it is the table of the object's type.
        let Some(described) = unsafe { table.view(object) }? else { return Ok(None) };
        // SAFETY: no Python code has run since torch described the tensor.
        let Ok((layout, location, dtype)) = (unsafe { described.parts() }) else { return Ok(None) };
        let lent = Self { layout, location, dtype, memory };
        // Nothing reads the elements unless the check finds them in the storage.
        let usual = described.device().is_ok_and(|device| device == Device::CPU)
            && lent.view().is_aligned()
            && lent.memory.check(lent.view(), object)?.is_ok();
        Ok(usual.then_some(lent))
    }

    #[inline]
    pub fn view(&self) -> TensorRef<'_> {
        // SAFETY: `new` has found the elements in the storage, which this holds.
        unsafe { TensorRef::new(&self.layout, self.location, self.dtype, crate::Device::CPU) }
    }
}

/// Tells autograd that these tensors are about to be written. Any torch that has an exchange table
/// takes a tuple of them.
pub(crate) fn count_writes(tensors: &Bound<'_, PyTuple>) -> PyResult<()> {
    let py = tensors.py();
    let Autograd { increment_version, increment_versions, .. } = Autograd::get(py)?;
    let increment = increment_versions.as_ref().unwrap_or(increment_version).bind(py);
    exit::call(increment, &PyTuple::new(py, [tensors])?, None).map(drop)
}

/// A torch tensor that one of ours is a view of.
struct Source {
    tensor: Py<PyAny>,
    /// Its storage and the addresses that we rely on, if the view outlives the call that made it.
    memory: Option<(Py<PyAny>, Range<usize>)>,
}

impl Watcher for Source {
    /// `resize_` and `share_memory_` free a storage's memory, whoever holds the storage.
    fn check_present(&self) -> Result<()> {
        let Some((storage, viewed)) = &self.memory else { return Ok(()) };
        let now = Python::try_attach(|py| addresses_of(storage.bind(py)));
        match now.transpose().map_err(carry)? {
            None => bail!(Exchange, "Python is ending, so torch cannot say where its memory is"),
            Some(now) if now.start != viewed.start || now.end < viewed.end => bail!(
                Exchange,
                "torch has moved the memory that this tensor views, as resize_ and share_memory_ \
                 do; make a new view with asarray"
            ),
            _ => Ok(()),
        }
    }

    /// Counts the write in the tensor's version, as torch's own in-place ops do. Autograd then
    /// refuses a backward pass that needs the old values, rather than give a wrong gradient.
    fn before_write(&self) -> Result<()> {
        let count = |py: Python<'_>| {
            let increment = Autograd::get(py)?.increment_version.bind(py);
            exit::call(increment, &PyTuple::new(py, [&self.tensor])?, None).map(drop)
        };
        // Once the interpreter has ended, there is no autograd to tell.
        Python::try_attach(count).unwrap_or(Ok(())).map_err(carry)
    }
}

/// With `memory`, each use of the view first sees that torch has not moved it.
pub(crate) fn watcher(object: Object<'_>, memory: Option<&Memory<'_>>) -> Box<dyn Watcher> {
    let memory = memory.map(|memory| (memory.storage.clone().unbind(), memory.addresses.clone()));
    Box::new(Source { tensor: object.unbind(), memory })
}

/// The torch tensor that `tensor` is a view of, if any.
pub(crate) fn source_of<'py>(py: Python<'py>, tensor: &Tensor) -> Option<Object<'py>> {
    let watcher: &dyn Any = tensor.storage().watcher()?;
    Some(watcher.downcast_ref::<Source>()?.tensor.bind(py).clone())
}
