//! What a NumPy array needs beyond DLPack: a mask must not be lost, and NumPy will not lend the
//! dtypes of the ml_dtypes package under their own names. NumPy's functions also need arrays of our tensors.

use pyo3::prelude::*;
#[cfg(feature = "runtime")]
use pyo3::types::{PyDict, PyTuple};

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

/// `__array_function__`. NumPy's `sum` and its kin would otherwise call our methods of those names,
/// and give a tensor by our rules.
#[cfg(feature = "runtime")]
pub(crate) fn call_on_arrays<'py>(
    function: &Object<'py>,
    types: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<Object<'py>> {
    use crate::python::tensor::PyTensor;

    let (py, protocol) = (function.py(), "__array_function__");
    let numpy = py.import("numpy")?;
    let plain = numpy.getattr("ndarray")?.getattr(protocol)?;
    for class in types.try_iter()? {
        let class = class?;
        // Another library's array decides for itself.
        if !class.hasattr("_torch_source")? && !class.getattr(protocol)?.is(&plain) {
            return Ok(py.NotImplemented().into_bound(py));
        }
    }
    let reads_values =
        !matches!(&*text_of(&function.getattr("__name__")?)?, "shape" | "ndim" | "size");
    let converted = |value: Object<'py>| match reads_values && value.is_instance_of::<PyTensor>() {
        true => numpy.call_method1("asarray", (value,)),
        false => Ok(value),
    };
    let (given, named) =
        (args.iter().map(converted).collect::<PyResult<Vec<_>>>()?, PyDict::new(py));
    kwargs.iter().try_for_each(|(name, value)| named.set_item(name, converted(value)?))?;
    let implementation = function.getattr_opt("_implementation")?;
    implementation.as_ref().unwrap_or(function).call(PyTuple::new(py, given)?, Some(&named))
}
