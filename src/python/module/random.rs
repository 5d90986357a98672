//! `Generator`.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

use crate::python::Object;
use crate::python::arguments::{sizes, wrong_type};
use crate::python::tensor::PyTensor;
use crate::{DType, Device, Generator, Result, Tensor};

/// A seeded source of random tensors on one device. It is not for cryptography.
///
/// A seed gives the same uniform values on every device. The state is on the device, so each replay
/// of a recorded function draws new ones.
#[pyclass(name = "Generator", module = "anydevice", frozen)]
pub(super) struct PyGenerator {
    generator: Mutex<Generator>,
    /// Where its tensors are made.
    #[pyo3(get)]
    device: Device,
}

impl PyGenerator {
    /// The lock is taken without the GIL, so a thread that waits for it stops no other.
    fn draw(
        &self,
        py: Python<'_>,
        draw: impl FnOnce(&mut Generator) -> Result<Tensor> + Send,
    ) -> PyResult<PyTensor> {
        let locked = || draw(&mut self.generator.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(py.detach(locked)?.into())
    }
}

#[pymethods]
impl PyGenerator {
    #[new]
    #[pyo3(signature = (seed, device=None), text_signature = "(seed, device='cpu')")]
    fn new(py: Python<'_>, seed: &Object<'_>, device: Option<Device>) -> PyResult<Self> {
        let wrong = |_| wrong_type("Generator: seed", "an integer from 0 to 2**64 - 1", seed);
        let seed = seed.extract().map_err(wrong)?;
        let generator = py.detach(|| Generator::new(seed, device.unwrap_or(Device::CPU)))?;
        Ok(Self { device: generator.device(), generator: Mutex::new(generator) })
    }

    /// Floats from 0 to below 1.
    #[pyo3(signature = (shape, dtype=None), text_signature = "($self, shape, dtype='float32')")]
    fn uniform(&self, shape: &Object<'_>, dtype: Option<DType>) -> PyResult<PyTensor> {
        let (sizes, dtype) = (sizes("uniform", shape)?, dtype.unwrap_or(DType::Float32));
        self.draw(shape.py(), |generator| generator.uniform(sizes, dtype))
    }

    /// Floats of mean 0 and variance 1.
    #[pyo3(signature = (shape, dtype=None), text_signature = "($self, shape, dtype='float32')")]
    fn normal(&self, shape: &Object<'_>, dtype: Option<DType>) -> PyResult<PyTensor> {
        let (sizes, dtype) = (sizes("normal", shape)?, dtype.unwrap_or(DType::Float32));
        self.draw(shape.py(), |generator| generator.normal(sizes, dtype))
    }
}
