//! Pickling tensors and quantized tensors. Pickles name the functions that restore them, so the
//! names and arguments of those never change.

use std::ffi::c_int;

use pyo3::IntoPyObjectExt;
use pyo3::buffer::PyBuffer;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView, PyTuple};

use super::quantized::PyQuantizedTensor;
use crate::abi::Location;
use crate::error::{bail, named};
use crate::python::Object;
use crate::python::arguments::sizes;
use crate::python::tensor::PyTensor;
use crate::tensor::layout::{Layout, Tuple};
use crate::tensor::{Access, Storage, Terms, dlpack};
use crate::{DType, Device, QuantizedTensor, Result, Tensor, runtime};

/// The first protocol whose pickles can leave their buffers outside.
const OUT_OF_BAND: i64 = 5;

/// The bytes of a contiguous CPU tensor that can be written, as a Python buffer.
#[pyclass(module = "anydevice", frozen)]
struct Memory(Option<Tensor>);

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let (data, length) = match &this.get().0 {
            Some(tensor) if tensor.numel() > 0 => (tensor.location().address(), tensor.nbytes()),
            _ => (std::ptr::dangling_mut(), 0),
        };
        // SAFETY: Python gives a view to fill. That holds this object, and so the tensor's bytes.
        match unsafe {
            ffi::PyBuffer_FillInfo(view, this.as_ptr(), data.cast(), length as isize, 0, flags)
        } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(tensor) = self.0.take() {
            dlpack::release(tensor);
        }
    }
}

fn pickle_buffer(data: Object<'_>) -> PyResult<Object<'_>> {
    data.py().import("pickle")?.call_method1("PickleBuffer", (data,))
}

/// The tensor's own memory, if that is ours to lend as one run of bytes, and otherwise a copy.
fn on_host(tensor: &Tensor) -> Result<Tensor> {
    runtime::check_can_read()?;
    // torch may move its memory while a buffer is alive.
    let storage = tensor.storage();
    let is_ours = storage.access() == Access::Writable && storage.watcher().is_none();
    let is_one_run = tensor.layout().is_contiguous() && !tensor.is_broadcast();
    match tensor.device() {
        Device::CPU if is_ours && is_one_run => storage.expose().map(|()| tensor.clone()),
        // SAFETY: the slice is ours alone, and has room for every element.
        _ => Tensor::filled_by(tensor.shape(), tensor.dtype(), |bytes| unsafe {
            tensor.copy_to_host(bytes.as_mut_ptr())
        }),
    }
}

/// The restoring function and the bytes, if `protocol` lets a tensor be pickled as a buffer.
pub(crate) fn as_buffer<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    protocol: i64,
) -> PyResult<Option<(&'static str, Object<'py>)>> {
    if protocol < OUT_OF_BAND {
        return Ok(None);
    }
    let memory = Memory(Some(py.detach(|| named("pickling", || on_host(tensor)))?));
    Ok(Some(("_tensor_v2", pickle_buffer(memory.into_bound_py_any(py)?)?)))
}

/// What `QuantizedTensor.__reduce_ex__` gives for `blocks`, which are as a GGUF file has them. The
/// layout in memory is not stored, since a later release may have another.
pub(super) fn reduce_quantized<'py>(
    weight: &QuantizedTensor,
    blocks: Bound<'py, PyBytes>,
    protocol: i64,
) -> PyResult<Object<'py>> {
    let (py, blocks) = (blocks.py(), blocks.into_any());
    let data = if protocol >= OUT_OF_BAND { pickle_buffer(blocks)? } else { blocks };
    let arguments =
        (data, weight.format().to_string(), PyTuple::new(py, weight.shape())?, weight.device());
    (py.import("anydevice._native")?.getattr("_quantized_v1")?, arguments).into_bound_py_any(py)
}

/// A tensor on a buffer's memory, which is read-only if that is. `layout` is given its length.
fn borrow(
    data: &Object<'_>,
    dtype: DType,
    layout: impl FnOnce(usize) -> Result<Layout>,
) -> PyResult<Tensor> {
    let view = PyMemoryView::from(data)?.into_any();
    // Python refuses to cast a view that is not contiguous, or is empty.
    let view = if view.getattr("nbytes")?.is_truthy()? {
        view.call_method1("cast", ("B",))?
    } else {
        PyMemoryView::from(&pyo3::types::PyByteArray::new(data.py(), &[]))?.into_any()
    };
    let buffer = PyBuffer::<u8>::get(&view)?;
    let layout = named("unpickling", || layout(buffer.len_bytes()))?;
    let access = if buffer.readonly() { Access::ReadOnly } else { Access::Writable };
    let (location, terms) =
        (Location::at(buffer.buf_ptr().cast()), Terms { access, ..Terms::default() });
    // Unlike a `PyBuffer`, a plain reference can be dropped on any thread without waiting for the GIL.
    let storage = Storage::borrowed(location, Device::CPU, terms, view.unbind());
    // SAFETY: the layout has just the buffer's bytes. The view, which no other code has, keeps them in place.
    Ok(unsafe { Tensor::from_parts(storage, layout, dtype) })
}

fn layout_of(length: usize, dtype: DType, sizes: &[usize]) -> Result<Layout> {
    let layout = Layout::contiguous(sizes, dtype.itemsize())?;
    if layout.numel() * dtype.itemsize() != length {
        bail!(Format, "{length} bytes are not a {dtype} tensor of shape {}", Tuple(sizes));
    }
    Ok(layout)
}

/// A tensor with a copy of the bytes.
#[pyfunction]
pub(super) fn _tensor_v1(
    data: &[u8],
    dtype: DType,
    shape: &Object<'_>,
    device: Device,
) -> PyResult<PyTensor> {
    let sizes = sizes("unpickling", shape)?;
    let restore = || {
        layout_of(data.len(), dtype, &sizes)?;
        Tensor::from_bytes(data, &sizes, dtype)?.to(device)
    };
    Ok(shape.py().detach(|| named("unpickling", restore))?.into())
}

/// A tensor that on the CPU shares the buffer's memory.
#[pyfunction]
pub(super) fn _tensor_v2(
    data: &Object<'_>,
    dtype: DType,
    shape: &Object<'_>,
    device: Device,
) -> PyResult<PyTensor> {
    let sizes = sizes("unpickling", shape)?;
    let borrowed = borrow(data, dtype, |length| layout_of(length, dtype, &sizes))?;
    Ok(data.py().detach(|| named("unpickling", || borrowed.to(device)))?.into())
}

/// A quantized tensor, packed from the buffer's blocks.
#[pyfunction]
pub(super) fn _quantized_v1(
    data: &Object<'_>,
    format: &str,
    shape: Vec<usize>,
    device: Device,
) -> PyResult<PyQuantizedTensor> {
    let blocks = borrow(data, DType::UInt8, |length| Layout::contiguous(&[length], 1))?;
    // SAFETY: each piece is ours alone, and as long as the part that is copied to it.
    let read = |offset, piece: &mut [u8]| unsafe {
        blocks.narrow(0, offset, piece.len())?.copy_to_host(piece.as_mut_ptr())
    };
    let restore =
        || QuantizedTensor::from_pieces(blocks.numel(), &shape, format.parse()?, read)?.to(device);
    Ok(PyQuantizedTensor(data.py().detach(|| named("unpickling", restore))?))
}
