//! The `QuantizedTensor` class, and `quantize`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::error::named;
use crate::python::Object;
use crate::python::tensor::operands::array;
use crate::python::tensor::{PyTensor, own_value};
use crate::{Device, QuantizedTensor, ops};

/// Weights in one of ggml's block formats, on one device. They never change.
///
/// They come from ``load_gguf`` or ``quantize``, and go to ``linear`` and ``take``.
#[pyclass(name = "QuantizedTensor", module = "anydevice", frozen, weakref)]
pub(super) struct PyQuantizedTensor(pub QuantizedTensor);

impl PyQuantizedTensor {
    pub fn within<'a>(object: &'a Object<'_>) -> Option<&'a QuantizedTensor> {
        object.cast_exact::<Self>().ok().map(|own| &own.get().0)
    }
}

#[pymethods]
impl PyQuantizedTensor {
    /// The size of each axis. A weight is (out, in).
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The format's name in lower case, such as ``"q4_k"``.
    #[getter]
    fn format(&self) -> String {
        self.0.format().to_string()
    }

    /// Where the values are.
    #[getter]
    fn device<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        own_value(py, "Device", &self.0.device().to_string())
    }

    /// The bytes that a GGUF file has for it. In memory the rows are padded to a multiple of 32.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.nbytes()
    }

    /// These weights on ``device``, still quantized: a copy, unless they are there already.
    fn to(&self, py: Python<'_>, device: Device) -> PyResult<Self> {
        Ok(Self(py.detach(|| self.0.to(device))?))
    }

    /// The values, as a float32 tensor on the same device.
    fn dequantize(&self, py: Python<'_>) -> PyResult<PyTensor> {
        Ok(py.detach(|| self.0.dequantize())?.into())
    }

    /// A copy of the blocks, as a GGUF file has them.
    fn tobytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, self.0.nbytes(), |mut rest| {
            let mut fill = |piece: &[u8]| {
                rest.split_off_mut(..piece.len())
                    .into_iter()
                    .for_each(|part| part.copy_from_slice(piece));
                Ok(())
            };
            Ok(py.detach(|| named("tobytes", || self.0.for_each_piece(&mut fill)))?)
        })
    }

    #[pyo3(signature = (protocol, /))]
    fn __reduce_ex__<'py>(&self, py: Python<'py>, protocol: i64) -> PyResult<Object<'py>> {
        super::pickles::reduce_quantized(&self.0, self.tobytes(py)?, protocol)
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(this: Py<Self>, _memo: &Object<'_>) -> Py<Self> {
        this
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Float weights in ``"q8_0"`` or ``"q4_0"``, on the same device, rounded as ggml rounds them.
///
/// The last axis must be a multiple of 32 long.
#[pyfunction]
pub(super) fn quantize(weight: &Object<'_>, format: &str) -> PyResult<PyQuantizedTensor> {
    let (py, format) = (weight.py(), named("quantize", || format.parse())?);
    let weight = array("quantize", "weight", weight)?;
    Ok(PyQuantizedTensor(py.detach(|| ops::quantize(&weight, format))?))
}
