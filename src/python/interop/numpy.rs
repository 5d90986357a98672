//! What a NumPy array needs beyond DLPack: a mask must not be lost, and NumPy will not lend the
//! dtypes of the ml_dtypes package under their own names.

use pyo3::prelude::*;

use crate::DType;
use crate::error::bail;
use crate::python::Object;
use crate::python::errors::text_of;

/// Refuses a masked array in which anything is masked.
pub(crate) fn check_mask(op: &str, array: &Object<'_>) -> PyResult<()> {
    let py = array.py();
    if array.getattr(name!(py, "mask"))?.call_method0(name!(py, "any"))?.is_truthy()? {
        bail!(
            Exchange,
            "{op}: the array has masked elements, and tensors have no mask; use its filled() or compressed()"
        );
    }
    Ok(())
}

/// If the array is of bfloat16 or an 8-bit float: a view of its bits, and its dtype.
pub(crate) fn as_bits<'py>(array: &Object<'py>) -> PyResult<Option<(Object<'py>, DType)>> {
    let py = array.py();
    let own = array.getattr(name!(py, "dtype"))?;
    let (dtype, bits) = match text_of(&own)?.parse() {
        Ok(dtype @ DType::BFloat16) => (dtype, "uint16"),
        Ok(dtype @ (DType::Float8E4M3Fn | DType::Float8E5M2)) => (dtype, "uint8"),
        _ => return Ok(None),
    };
    if !own.getattr(name!(py, "isnative"))?.is_truthy()? {
        return Ok(None);
    }
    Ok(Some((array.call_method1(name!(py, "view"), (bits,))?, dtype)))
}
