//! The attributes and methods of the `Tensor` class.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::operands::{Work, compute};
use super::operators::with_operators;
use super::reductions::{options_of, reduce, summarise};
use super::{PyTensor, indexing, lists, own_value};
use crate::error::{bail, named};
use crate::python::Object;
use crate::python::arguments::integers;
use crate::python::interop::{export, numpy, torch};
use crate::tensor::dlpack;
use crate::tensor::layout::Tuple;
use crate::text::Quoted;
use crate::{DType, Device, Tensor};

/// Both `f((2, 3))` and `f(2, 3)`.
fn spread(what: &str, arguments: &Bound<'_, PyTuple>) -> PyResult<Vec<isize>> {
    match arguments.len() {
        1 => integers(what, &arguments.get_item(0)?),
        _ => integers(what, arguments),
    }
}

/// The function that restores a pickled tensor, and its bytes. Another crate's extension may be built
/// for a Python whose stable interface has no buffers.
#[cfg_attr(not(feature = "python-module"), allow(unused_variables))]
fn pickled_bytes<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    protocol: i64,
) -> PyResult<(&'static str, Object<'py>)> {
    #[cfg(feature = "python-module")]
    if let Some(found) = crate::python::module::pickles::as_buffer(py, tensor, protocol)? {
        return Ok(found);
    }
    let bytes = PyBytes::new_with(py, tensor.nbytes(), |bytes| {
        // SAFETY: the slice is ours alone, and has room for every element.
        Ok(py.detach(|| unsafe { tensor.copy_to_host(bytes.as_mut_ptr()) })?)
    })?;
    Ok(("_tensor_v1", bytes.into_any()))
}

impl PyTensor {
    fn derive(
        &self,
        py: Python<'_>,
        body: impl FnOnce(&Tensor) -> crate::Result<Tensor> + Send,
    ) -> PyResult<Self> {
        compute(py, Work::of(&self.0), || body(&self.0)).map(Self::from)
    }

    /// The tensor's one element, which `function` needs.
    fn element<'py>(&self, py: Python<'py>, function: &str) -> PyResult<Object<'py>> {
        if self.0.numel() != 1 {
            bail!(
                Shape,
                "{function}() needs one element, but the shape is {}",
                Tuple(self.0.shape())
            );
        }
        lists::tolist(py, &self.0.reshape([])?)
    }

    /// Python's built-in `conversion` of the tensor's one element.
    fn convert<'py>(&self, py: Python<'py>, conversion: &str) -> PyResult<Object<'py>> {
        py.import("builtins")?.call_method1(conversion, (self.element(py, conversion)?,))
    }
}

with_operators!(
    #[pymethods]
    impl PyTensor {
        /// The size of each axis.
        #[getter]
        fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
            PyTuple::new(py, self.0.shape())
        }

        /// The number of axes.
        #[getter]
        fn ndim(&self) -> usize {
            self.0.ndim()
        }

        /// The number of elements.
        #[getter]
        fn size(&self) -> usize {
            self.0.numel()
        }

        /// The bytes that a contiguous copy would have.
        #[getter]
        fn nbytes(&self) -> usize {
            self.0.nbytes()
        }

        /// For each axis, how many elements apart its neighbouring positions lie in memory.
        #[getter]
        fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
            PyTuple::new(py, self.0.strides())
        }

        /// The transpose of a matrix, as a view.
        #[getter(T)]
        fn transposed(&self) -> PyResult<Self> {
            if self.0.ndim() != 2 {
                bail!(
                    Shape,
                    "T needs two axes, but the shape is {}; use mT or permute",
                    Tuple(self.0.shape())
                );
            }
            self.matrices_transposed()
        }

        /// A view in which the last two axes have changed places.
        #[getter(mT)]
        fn matrices_transposed(&self) -> PyResult<Self> {
            if self.0.ndim() < 2 {
                bail!(
                    Shape,
                    "mT needs at least two axes, but the shape is {}",
                    Tuple(self.0.shape())
                );
            }
            Ok(self.0.transpose(-2, -1)?.into())
        }

        /// The type of the elements, which equals its name.
        #[getter]
        fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            own_value(py, "DType", self.0.dtype().name())
        }

        /// Where the elements are.
        #[getter]
        fn device<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            own_value(py, "Device", &self.0.device().to_string())
        }

        /// This tensor on ``device``: a copy, unless it is there already.
        fn to(&self, py: Python<'_>, device: Device) -> PyResult<Self> {
            Ok(py.detach(|| self.0.to(device))?.into())
        }

        /// The array API's name for ``to``.
        #[pyo3(signature = (device, /, *, stream=None))]
        fn to_device(
            &self,
            py: Python<'_>,
            device: Device,
            stream: Option<&Object<'_>>,
        ) -> PyResult<Self> {
            match stream {
                Some(_) => bail!(
                    InvalidArgument,
                    "to_device: takes no stream, since it waits for the copy"
                ),
                None => self.to(py, device),
            }
        }

        /// This tensor as ``dtype``: a copy, unless it has that dtype already and ``copy`` is False.
        ///
        /// Floats become integers by dropping the fraction and saturating, with NaN as 0.
        #[pyo3(signature = (dtype, *, copy=false))]
        fn astype(&self, py: Python<'_>, dtype: DType, copy: bool) -> PyResult<Self> {
            self.derive(py, |x| if copy && x.dtype() == dtype { x.copy() } else { x.astype(dtype) })
        }

        /// This tensor in row-major order: a copy, unless it is in that order already.
        fn contiguous(&self, py: Python<'_>) -> PyResult<Self> {
            self.derive(py, Tensor::contiguous)
        }

        /// A contiguous copy on the same device, which shares no memory with this tensor.
        fn copy(&self, py: Python<'_>) -> PyResult<Self> {
            self.derive(py, Tensor::copy)
        }

        /// This tensor's elements in another shape, in which one size may be -1.
        ///
        /// The result is a view where strides allow one, and otherwise a copy.
        #[pyo3(signature = (*shape))]
        fn reshape(&self, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
            let sizes = spread("reshape: a size", shape)?;
            self.derive(shape.py(), |tensor| tensor.reshape(&sizes))
        }

        /// A view with its axes in the given order.
        #[pyo3(signature = (*axes))]
        fn permute(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
            Ok(self.0.permute(&spread("permute: an axis", axes)?)?.into())
        }

        /// As ``permute``, but with no axes it reverses them all. That is NumPy's meaning, not torch's.
        #[pyo3(signature = (*axes))]
        fn transpose(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
            let order = match axes.is_empty() {
                true => (0..self.0.ndim() as isize).rev().collect(),
                false => spread("transpose: an axis", axes)?,
            };
            Ok(self.0.with_layout(named("transpose", || self.0.layout().permute(&order))?).into())
        }

        /// A view without these axes of size one, or without all such axes.
        #[pyo3(signature = (axis=None))]
        fn squeeze(&self, axis: Option<&Object<'_>>) -> PyResult<Self> {
            let ones =
                (0..).zip(self.0.shape()).filter(|(_, size)| **size == 1).map(|(axis, _)| axis);
            let axes =
                axis.map_or_else(|| Ok(ones.collect()), |axis| integers("squeeze: axis", axis))?;
            Ok(self.0.squeeze(&axes)?.into())
        }

        /// A copy of the elements as a vector. ``reshape(-1)`` gives a view where it can.
        fn flatten(&self, py: Python<'_>) -> PyResult<Self> {
            self.derive(py, |tensor| tensor.copy()?.reshape(-1))
        }

        /// The variance, with NumPy's name for the module's ``correction``.
        #[pyo3(signature = (axis=None, *, ddof=0.0, keepdims=false))]
        fn var(
            this: &Bound<'_, Self>,
            axis: Option<&Object<'_>>,
            ddof: f64,
            keepdims: bool,
        ) -> PyResult<Self> {
            summarise("var", Tensor::var, this, options_of("var", axis, keepdims)?.correction(ddof))
        }

        /// The standard deviation, with NumPy's name for the module's ``correction``.
        #[pyo3(signature = (axis=None, *, ddof=0.0, keepdims=false))]
        fn std(
            this: &Bound<'_, Self>,
            axis: Option<&Object<'_>>,
            ddof: f64,
            keepdims: bool,
        ) -> PyResult<Self> {
            summarise("std", Tensor::std, this, options_of("std", axis, keepdims)?.correction(ddof))
        }

        /// A NumPy array on the same memory. The tensor must be on the CPU, and of a dtype that NumPy has.
        fn numpy<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
            export::to_numpy(this, &this.get().0)
        }

        /// The values as nested lists of Python numbers, copied from any device.
        fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            lists::tolist(py, &self.0)
        }

        /// The one element as a Python number, from any device.
        fn item<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.element(py, "item")
        }

        /// Above NumPy's scalars and below its arrays: ``scalar * tensor`` is our op, and
        /// ``array += tensor`` is NumPy's.
        #[classattr]
        fn __array_priority__() -> f64 {
            -1.0
        }

        #[pyo3(signature = (dtype=None, copy=None))]
        fn __array__<'py>(
            this: &Bound<'py, Self>,
            dtype: Option<&Object<'py>>,
            copy: Option<bool>,
        ) -> PyResult<Object<'py>> {
            export::to_numpy_as(this, &this.get().0, dtype, copy)
        }

        #[pyo3(signature = (function, types, args, kwargs, /))]
        fn __array_function__<'py>(
            &self,
            function: &Object<'py>,
            types: &Object<'py>,
            args: &Bound<'py, PyTuple>,
            kwargs: &Bound<'py, PyDict>,
        ) -> PyResult<Object<'py>> {
            numpy::call_on_arrays(function, types, args, kwargs)
        }

        #[pyo3(signature = (*, api_version=None))]
        fn __array_namespace__<'py>(
            &self,
            py: Python<'py>,
            api_version: Option<&str>,
        ) -> PyResult<Bound<'py, PyModule>> {
            match api_version {
                None | Some("2021.12" | "2022.12" | "2023.12" | "2024.12" | "2025.12") => {
                    py.import("anydevice")
                }
                Some(other) => bail!(
                    InvalidArgument,
                    "anydevice has the array API up to 2025.12, not {}",
                    Quoted(other)
                ),
            }
        }

        #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
        fn __dlpack__<'py>(
            &self,
            py: Python<'py>,
            stream: Option<isize>,
            max_version: Option<(u32, u32)>,
            dl_device: Option<(i32, i32)>,
            copy: Option<bool>,
        ) -> PyResult<Object<'py>> {
            export::to_capsule(py, &self.0, stream, max_version, dl_device, copy)
        }

        /// The torch tensor whose memory this is, if any. Another extension that writes the memory must
        /// tell autograd, and DLPack has no way to pass that on.
        #[getter]
        fn _torch_source<'py>(&self, py: Python<'py>) -> Option<Object<'py>> {
            torch::source_of(py, &self.0)
        }

        fn __dlpack_device__(&self) -> (i32, i32) {
            dlpack::export_device(self.0.device())
        }

        #[pyo3(signature = (protocol, /))]
        fn __reduce_ex__<'py>(&self, py: Python<'py>, protocol: i64) -> PyResult<Object<'py>> {
            let (restore, data) = pickled_bytes(py, &self.0, protocol)?;
            let arguments = (data, self.0.dtype().name(), self.shape(py)?, self.0.device());
            (py.import("anydevice._native")?.getattr(restore)?, arguments).into_bound_py_any(py)
        }

        fn __repr__(&self, py: Python<'_>) -> String {
            py.detach(|| self.0.to_string())
        }

        fn __format__<'py>(&self, py: Python<'py>, format_spec: &str) -> PyResult<Object<'py>> {
            match format_spec {
                "" => self.__repr__(py).into_bound_py_any(py),
                _ => self.element(py, "format")?.call_method1("__format__", (format_spec,)),
            }
        }

        fn __len__(&self) -> PyResult<usize> {
            match self.0.shape().first() {
                Some(&size) => Ok(size),
                None => bail!(DType, "a tensor with no axes has no length"),
            }
        }

        fn __getitem__(&self, key: &Object<'_>) -> PyResult<Self> {
            indexing::get(&self.0, key).map(Self::from)
        }

        fn __setitem__(&self, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
            indexing::set(&self.0, key, value)
        }

        fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
            let builtins = this.py().import("builtins")?;
            let positions = builtins.call_method1("range", (this.get().__len__()?,))?;
            builtins.call_method1("map", (this.getattr("__getitem__")?, positions))
        }

        fn __contains__(this: &Bound<'_, Self>, value: &Object<'_>) -> PyResult<bool> {
            let equal = compare(this, value, CompareOp::Eq)?;
            Ok(equal.is_instance_of::<Self>() && equal.call_method0("any")?.is_truthy()?)
        }

        fn __pos__(&self, py: Python<'_>) -> PyResult<Self> {
            self.copy(py)
        }

        fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.convert(py, "complex")
        }

        fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
            self.element(py, "bool")?.is_truthy()
        }

        fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.convert(py, "int")
        }

        fn __float__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.convert(py, "float")
        }

        fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            if self.0.ndim() != 0 || !self.0.dtype().is_integer() {
                bail!(DType, "only an integer tensor with no axes is an index, not {:?}", self.0);
            }
            self.element(py, "index")
        }

        fn __hash__(this: &Bound<'_, Self>) -> usize {
            this.as_ptr().addr() >> 4
        }
    }
);
