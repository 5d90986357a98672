//! Refusing what torch lends as if it were plain memory, though it is not.

use pyo3::prelude::*;

use super::Object;
use crate::error::bail;
use crate::{Result, Tensor};

/// The storage of a torch tensor.
pub(super) fn storage_of<'py>(object: &Object<'py>) -> Option<Object<'py>> {
    object.call_method0(name!(object.py(), "untyped_storage")).ok()
}

/// `tensor`, which `object` lent, if its elements are in `storage` and mean what they say.
pub(super) fn check(tensor: Tensor, object: &Object<'_>, storage: &Object<'_>) -> Result<Tensor> {
    if tensor.numel() == 0 {
        return Ok(tensor);
    }
    let py = object.py();
    let number = |owner: &Object<'_>, method| owner.call_method0(method)?.extract::<usize>();
    let start = number(storage, name!(py, "data_ptr")).unwrap_or(0);
    let end = start.saturating_add(number(storage, name!(py, "nbytes")).unwrap_or(0));
    let (first, last) = tensor.byte_range();
    if start == 0 || first < start || last >= end {
        bail!(
            Exchange,
            "the tensor's storage does not hold its elements; is it fake, traced or freed?"
        );
    }
    // Only the imaginary parts of a conjugate are negated lazily. Asking lets go of the GIL, which
    // is slow, and fatal to a daemon thread at exit.
    let imaginary = (first - start) & tensor.dtype().itemsize() != 0
        && tensor.layout().steps().all(|(_, stride)| stride % 2 == 0);
    if imaginary && number(object, name!(py, "is_neg")).is_ok_and(|flag| flag != 0) {
        bail!(Exchange, "the tensor is lazily negated; call resolve_neg() first");
    }
    Ok(tensor)
}
