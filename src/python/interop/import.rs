//! Making a tensor on the memory of another library's array.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::capsule;
use super::lender::{Lender, Library};
use super::numpy;
use super::table::Table;
use super::torch;
use super::torch::Memory;
use crate::error::bail;
use crate::python::Object;
use crate::python::errors::explain;
use crate::runtime::Observer;
use crate::tensor::{Access, Terms};
use crate::{Device, ErrorKind, Result, Tensor};

/// How long the tensor is to be used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    /// As an argument of one op, which then runs on the current stream of the array's framework.
    Argument,
    /// As such an argument, of which the tensor or a view may outlive the call.
    KeptArgument,
    /// For as long as the caller likes, with no say in the streams of later ops.
    #[cfg_attr(not(feature = "python-module"), allow(dead_code))]
    Lasting,
}

/// `None` if `object` is neither a DLPack array nor a capsule. `op` is for error messages.
pub(crate) fn import(op: &str, object: &Object<'_>, usage: Use) -> PyResult<Option<Tensor>> {
    // A recording holds whatever its ops are given.
    let is_recorded = Observer::Recorder.is_active();
    let usage = if is_recorded && usage == Use::Argument { Use::KeptArgument } else { usage };
    let Lender { table, library } = Lender::of(object)?;
    let terms = Terms { sets_stream: usage != Use::Lasting, ..Terms::default() };
    let tensor = match library {
        Library::Torch => from_torch(op, object, table, usage, terms)?,
        Library::Anydevice => from_extension(op, object, usage, terms)?,
        Library::Immutable => {
            from_other(op, object, table, Terms { access: Access::Immutable, ..terms })?
        }
        Library::NumPy => from_numpy(op, object, terms)?,
        Library::Masked => {
            numpy::check_mask(op, object).and_then(|()| from_numpy(op, object, terms))?
        }
        Library::NumPyScalar => None,
        Library::Other => from_other(op, object, table, terms)?,
    };
    let tensor = tensor.transpose().map_err(|error| error.within(op))?;
    if is_recorded && tensor.as_ref().is_some_and(|tensor| tensor.device() != Device::CPU) {
        bail!(
            InvalidArgument,
            "{op}: a recorded function cannot hold another library's array on a GPU, since its replays would not \
            follow that library's streams; pass it as an argument, or wrap it with asarray outside the function"
        );
    }
    if let (Some(tensor), Use::Lasting) = (&tensor, usage) {
        tensor.join_capture()?;
    }
    Ok(tensor)
}

type Imported = PyResult<Option<Result<Tensor>>>;

fn cannot_share(py: Python<'_>, op: &str, cause: PyErr) -> PyErr {
    explain(py, cause, ErrorKind::Exchange, &format!("{op}: the array cannot be shared"))
}

fn by_capsule(op: &str, object: &Object<'_>, terms: Terms) -> Imported {
    let py = object.py();
    let capsule = match object.getattr_opt(name!(py, "__dlpack__"))? {
        Some(method) => {
            capsule::request(object, &method).map_err(|cause| cannot_share(py, op, cause))?
        }
        None if object.is_instance_of::<PyCapsule>() => object.clone(),
        None => return Ok(None),
    };
    Ok(Some(capsule::consume(&capsule, terms)))
}

/// Takes another extension's `Tensor`, which may itself be a view of torch's memory.
fn from_extension(op: &str, object: &Object<'_>, usage: Use, terms: Terms) -> Imported {
    let source = object.getattr(name!(object.py(), "_torch_source"))?;
    if source.is_none() {
        return by_capsule(op, object, terms);
    }
    let memory = if usage == Use::Argument { None } else { Memory::of(&source)? };
    let watcher = Some(torch::watcher(source.clone(), memory.as_ref()));
    found_in(memory, by_capsule(op, object, Terms { watcher, ..terms })?, &source)
}

/// The tensor, if the memory of the torch tensor `source` holds its elements.
fn found_in(
    memory: Option<Memory<'_>>,
    tensor: Option<Result<Tensor>>,
    source: &Object<'_>,
) -> Imported {
    match (tensor, memory) {
        (Some(Ok(tensor)), Some(memory)) => {
            Ok(Some(memory.check(tensor.view(), source)?.map(|()| tensor)))
        }
        (tensor, _) => Ok(tensor),
    }
}

fn from_numpy(op: &str, array: &Object<'_>, terms: Terms) -> Imported {
    // The dtype is slow to look at, so that waits until NumPy has refused.
    match by_capsule(op, array, terms) {
        Err(refusal) if refusal.is_instance_of::<PyBufferError>(array.py()) => {
            let (bits, dtype) = numpy::as_bits(array)?.ok_or(refusal)?;
            let retype = |tensor: Tensor| {
                // A subclass could have lent anything.
                if tensor.dtype().itemsize() != dtype.itemsize() {
                    bail!(Exchange, "the {dtype} array lent its bits as {}", tensor.dtype());
                }
                Ok(tensor.bitcast(dtype))
            };
            Ok(by_capsule(op, &bits, Terms::default())?.map(|lent| lent.and_then(retype)))
        }
        imported => imported,
    }
}

/// `table` is that of the object's type.
fn from_other(op: &str, object: &Object<'_>, table: Option<&Table>, terms: Terms) -> Imported {
    // A table would lend an array that needs gradients, where `__dlpack__` says why it cannot.
    if let Some(table) = table
        && !torch::requires_grad(object)?
        // SAFETY: it is the table of the object's type.
        && let Some(owned) = unsafe { table.export(object) }?
        && let Ok(device) = owned.device()
        && let Some(stream) = table.stream(object.py(), device)?
    {
        return Ok(Some(owned.import(Terms { stream, ..terms })));
    }
    by_capsule(op, object, terms)
}

/// `table` is that of the object's type.
fn from_torch(
    op: &str,
    object: &Object<'_>,
    table: Option<&Table>,
    usage: Use,
    terms: Terms,
) -> Imported {
    let tracked = torch::requires_grad(object)?;
    if let Err(error) = torch::Gradients::default().check(object, tracked)? {
        return Ok(Some(Err(error)));
    }
    // Autograd counts the writes to a tensor and its detached twin together. A lasting view holds
    // the twin, so that it does not keep the tensor's graph alive.
    let watched = if usage == Use::Lasting { torch::detach(object)? } else { object.clone() };
    let memory = Memory::of(object)?;
    let watcher = torch::watcher(watched, memory.as_ref().filter(|_| usage != Use::Argument));
    let terms = Terms { watcher: Some(watcher), ..terms };

    // torch's managed export keeps the tensor but not its memory, which `x.data = y` then frees.
    // So we keep its storage, and a bare view will do.
    let tensor = if let Some((table, memory)) = table.zip(memory.as_ref())
        // SAFETY: it is the table of the object's type.
        && let Some(described) = unsafe { table.view(object) }?
        && let Ok(device) = described.device()
        && let Some(stream) = table.stream(object.py(), device)?
    {
        let terms = Terms { stream, stream_ordered: true, ..terms };
        // SAFETY: nothing reads the elements unless `found_in` finds them in the storage.
        Some(unsafe { described.borrow(device, terms, memory.storage.clone().unbind()) })
    } else if tracked {
        by_capsule(op, &torch::detach(object)?, terms)?
    } else {
        by_capsule(op, object, terms)?
    };
    found_in(memory, tensor, object)
}

/// A copy on the host, made by the array's own library, if the array is on a device whose memory we
/// cannot take. It is refused for what its values mean, as a shared array would be.
#[cfg(feature = "python-module")]
pub(crate) fn download(op: &str, object: &Object<'_>) -> PyResult<Option<Tensor>> {
    let py = object.py();
    let device = capsule::device_of(object).map_err(|cause| cannot_share(py, op, cause))?;
    let Some((number, index)) = device else { return Ok(None) };
    if py.detach(|| crate::tensor::dlpack::can_import_from(number, index)) {
        return Ok(None);
    }
    let mut array = object.clone();
    if Lender::of(object)?.library == Library::Torch {
        let gradients = torch::Gradients::default().check(object, torch::requires_grad(object)?)?;
        gradients.and(torch::check_sign(object)?).map_err(|error| error.within(op))?;
        array = torch::detach(object)?;
    }
    let copy = capsule::request_on_host(&array).map_err(|cause| {
        let context = format!("{op}: the array cannot be copied to the cpu");
        explain(py, cause, ErrorKind::Exchange, &context)
    })?;
    import(op, &copy, Use::Lasting)
}
