//! Making a tensor on the memory of another library's array.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::errors::explain;
use super::lender::{Lender, Library};
use super::table::Table;
use super::{Object, capsule, numpy, torch};
use crate::error::bail;
use crate::tensor::{Access, Terms};
use crate::{ErrorKind, Result, Tensor};

/// How long the tensor is to be used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// As an argument of one op, which then runs on the current stream of the array's framework.
    Argument,
    /// For as long as the caller likes, with no say in the streams of later ops.
    #[cfg_attr(not(feature = "python-module"), allow(dead_code))]
    Lasting,
}

/// `None` if `object` is neither a DLPack array nor a capsule. `op` is for error messages.
pub(super) fn import(op: &str, object: &Object<'_>, usage: Use) -> PyResult<Option<Tensor>> {
    let Lender { table, library } = Lender::of(object)?;
    let terms = Terms { sets_stream: usage == Use::Argument, ..Terms::default() };
    let tensor = match library {
        Library::Torch => from_torch(op, object, table, usage, terms)?,
        Library::Anydevice => {
            let source = object.getattr(name!(object.py(), "_torch_source"))?;
            let watcher = (!source.is_none()).then(|| torch::watcher(source));
            by_capsule(op, object, Terms { watcher, ..terms })?
        }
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
    if let (Some(tensor), Use::Lasting) = (&tensor, usage) {
        tensor.join_capture()?;
    }
    Ok(tensor)
}

type Imported = PyResult<Option<Result<Tensor>>>;

fn by_capsule(op: &str, object: &Object<'_>, terms: Terms) -> Imported {
    let py = object.py();
    let capsule = match object.getattr_opt(name!(py, "__dlpack__"))? {
        Some(method) => capsule::request(object, &method).map_err(|cause| {
            explain(py, cause, ErrorKind::Exchange, &format!("{op}: the array cannot be shared"))
        })?,
        None if object.is_instance_of::<PyCapsule>() => object.clone(),
        None => return Ok(None),
    };
    Ok(Some(capsule::consume(&capsule, terms)))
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
    let terms = Terms { watcher: Some(torch::watcher(watched)), ..terms };
    let storage = torch::storage_of(object)?;

    // torch's managed export keeps the tensor but not its memory, which `x.data = y` then frees.
    // So we keep its storage, and a bare view will do.
    let tensor = if let Some((table, storage)) = table.zip(storage.as_ref())
        // SAFETY: it is the table of the object's type.
        && let Some(described) = unsafe { table.view(object) }?
        && let Ok(device) = described.device()
        && let Some(stream) = table.stream(object.py(), device)?
    {
        let terms = Terms { stream, stream_ordered: true, ..terms };
        // SAFETY: nothing reads the elements unless `check_memory` finds them in the storage.
        Some(unsafe { described.borrow(device, terms, storage.clone().unbind()) })
    } else if tracked {
        by_capsule(op, &torch::detach(object)?, terms)?
    } else {
        by_capsule(op, object, terms)?
    };
    match (tensor, storage) {
        (Some(Ok(tensor)), Some(storage)) => {
            Ok(Some(torch::check_memory(tensor.view(), object, &storage)?.map(|()| tensor)))
        }
        (tensor, _) => Ok(tensor),
    }
}
