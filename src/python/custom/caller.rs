//! A call of a declared op from Python: borrowing its arguments, and giving results of the caller's kind.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::abi::Output;
use crate::abi::definition::{Definition, Kind};
use crate::custom::call::{Call, Few};
use crate::error::bail;
use crate::graph::Argument;
use crate::python::arguments::{is_sequence, wrong_type};
use crate::python::interop::lender::{Lender, Library};
use crate::python::interop::torch::{self, Gradients, Lent};
use crate::python::tensor::{PyTensor, operands};
use crate::python::{Object, exit};
use crate::runtime::Observer;
use crate::tensor::TensorRef;
use crate::{Device, Tensor};

/// Calls `op` on this library's runtime, and gives `None`, its result or a tuple of its results.
///
/// # Safety
///
/// `custom_op!` has made `op`, and there is a word for each of its parameters. That of a tensor is the
/// address of a live Python object, or 0 if an optional one is absent.
pub(super) unsafe fn call<'py>(
    py: Python<'py>,
    op: &'static Definition,
    words: &[u64],
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (gradients, written) = Default::default();
    let (name, is_recorded) = (op.name.get(), Observer::Recorder.is_active());
    let mut caller =
        Caller { py, op: name, gradients, first: None, written, must_wait: false, is_recorded };
    let mut arrays = Few::new();
    for (&word, (name, kind)) in words.iter().zip(op.operands()) {
        arrays.push(match kind {
            Kind::Read | Kind::Optional | Kind::Written if word != 0 => {
                let address = std::ptr::with_exposed_provenance_mut(word as usize);
                // SAFETY: the caller's promise.
                let object = unsafe { Borrowed::from_ptr(py, address) };
                let role = if kind == Kind::Written { Role::Written } else { Role::Read };
                Some(caller.borrow(name, &object, role)?)
            }
            _ => None,
        });
    }
    let mut arguments = Few::new();
    for (array, &word) in arrays.iter().zip(words) {
        arguments.push(
            array.as_ref().map_or(Argument::Bits(word), |array| Argument::Array(array.view())),
        );
    }
    // SAFETY: the caller's promise. `borrow` has aligned what is read, and Rust has no reference into
    // memory that Python has had.
    caller.finish(op, &unsafe { Call::checked(op, &arguments) }?, out)
}

/// An array that is held for one call.
enum Array<'py> {
    Tensor(Tensor),
    Lent(Lent<'py>),
}

impl Array<'_> {
    #[inline]
    fn view(&self) -> TensorRef<'_> {
        match self {
            Self::Tensor(tensor) => tensor.view(),
            Self::Lent(lent) => lent.view(),
        }
    }
}

/// What the body does with an array.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Written,
    /// It was made for a result, so nothing need hear that it is written.
    New,
}

/// The Python side of one call.
struct Caller<'py> {
    py: Python<'py>,
    op: &'static str,
    gradients: Gradients,
    /// The first array, whose kind the results take.
    first: Option<Object<'py>>,
    /// The torch tensors that are lent and written. A `Tensor` tells autograd by itself.
    written: SmallVec<[Object<'py>; 4]>,
    /// Whether a GPU writes an array whose framework does not say which stream will read it.
    must_wait: bool,
    /// Whether a recording will hold the arrays. None is then only lent, and the results are tensors.
    is_recorded: bool,
}

impl<'py> Caller<'py> {
    fn borrow(&mut self, name: &str, object: &Object<'py>, role: Role) -> PyResult<Array<'py>> {
        if !self.is_recorded {
            self.first.get_or_insert_with(|| object.clone());
        }
        let Lender { table, library } = Lender::of(object)?;
        if let (Some(table), Library::Torch, false) = (table, library, self.is_recorded)
            && let Some(lent) = Lent::new(object, table, &mut self.gradients)?
        {
            if role == Role::Written {
                self.written.push(object.clone());
            }
            return Ok(Array::Lent(lent));
        }
        let mut tensor = operands::array(self.op, name, object)?.into_owned();
        if role == Role::Read {
            if !tensor.is_aligned() {
                tensor = self.py.detach(|| tensor.aligned()).map_err(|e| e.within(self.op))?;
            }
        } else if !object.is_exact_instance_of::<PyTensor>() {
            self.must_wait |= table.is_none() && tensor.device() != Device::CPU;
        }
        Ok(Array::Tensor(tensor))
    }

    fn finish(
        &mut self,
        op: &Definition,
        call: &Call<'_>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (mut results, role) = match &out {
            Some(out) => (self.split(out, call.outputs.len())?, Role::Written),
            None => (self.make_in_framework(&call.outputs)?, Role::New),
        };
        let mut arrays = SmallVec::<[Array<'py>; 2]>::new();
        for (result, (name, _)) in results.iter().zip(op.operands().skip(op.parameters())) {
            arrays.push(self.borrow(name, result, role)?);
        }
        let views: SmallVec<[_; 2]> = arrays.iter().map(Array::view).collect();
        // SAFETY: there is an array for each result or none, and Rust has no reference into memory that
        // Python has had.
        let verified = unsafe { call.verify(&views) }?;
        if !self.written.is_empty() {
            torch::count_writes(&PyTuple::new(self.py, &self.written)?)?;
        }
        let wait_for = self.must_wait.then_some(verified.device);
        // We cannot know how long a body takes, so other threads may always run meanwhile.
        let made = self.py.detach(|| {
            let made = verified.run()?;
            wait_for.map_or(Ok(()), crate::synchronize).map(|()| made)
        })?;
        for tensor in made {
            results.push(self.hand_over(tensor)?);
        }
        match (&results[..], out) {
            ([], _) => Ok(self.py.None().into_bound(self.py)),
            ([only], _) => Ok(only.clone()),
            (_, Some(out)) if out.is_exact_instance_of::<PyTuple>() => Ok(out),
            (several, _) => Ok(PyTuple::new(self.py, several)?.into_any()),
        }
    }

    /// The array for each of `count` results.
    fn split(&self, out: &Object<'py>, count: usize) -> PyResult<Objects<'py>> {
        let arrays: Objects<'py> = match out.cast_exact::<PyTuple>() {
            Ok(tuple) => tuple.iter().collect(),
            Err(_) if is_sequence(out) => {
                out.try_iter()?.take(count + 1).collect::<PyResult<_>>()?
            }
            Err(_) if count == 1 => [out.clone()].into_iter().collect(),
            Err(_) => {
                let wanted = format!("a tuple of {count} arrays");
                return Err(wrong_type(&format!("{}: out", self.op), &wanted, out));
            }
        };
        if arrays.len() != count {
            bail!(InvalidArgument, "{}: out must have {count} arrays, not {}", self.op, out.len()?);
        }
        Ok(arrays)
    }

    /// Has torch or NumPy make the results, if the first array is theirs. They are then as any other
    /// of its arrays, and come from its allocator. Otherwise this gives none.
    fn make_in_framework(&self, outputs: &[Output]) -> PyResult<Objects<'py>> {
        let (py, Some(first), [_, ..]) = (self.py, &self.first, outputs) else {
            return Ok(Objects::new());
        };
        let (keywords, is_torch) = match Lender::of(first)?.library {
            Library::Torch => (PyDict::new(py), true),
            Library::NumPy | Library::Masked => (PyDict::new(py), false),
            _ => return Ok(Objects::new()),
        };
        let package = py.import(if is_torch { name!(py, "torch") } else { name!(py, "numpy") })?;
        let empty = package.getattr(name!(py, "empty"))?;
        if is_torch {
            keywords.set_item(name!(py, "device"), first.getattr(name!(py, "device"))?)?;
        }
        let make = |output: &Output| {
            let (shape, dtype) = (output.shape(), output.dtype);
            match is_torch {
                true => keywords.set_item(name!(py, "dtype"), package.getattr(dtype.name())?)?,
                false => keywords.set_item(name!(py, "dtype"), dtype.name())?,
            }
            exit::call(&empty, &PyTuple::new(py, [PyTuple::new(py, shape)?])?, Some(&keywords))
        };
        outputs.iter().map(make).collect()
    }

    /// `tensor` as the first array's kind, if its library has a `from_dlpack`.
    fn hand_over(&self, tensor: Tensor) -> PyResult<Object<'py>> {
        let (py, own) = (self.py, tensor.into_pyobject(self.py)?);
        let Some(first) = self.first.as_ref().filter(|a| !a.is_exact_instance_of::<PyTensor>())
        else {
            return Ok(own);
        };
        let library = match first.getattr_opt(name!(py, "__array_namespace__"))? {
            Some(namespace) => namespace.call0()?,
            None => {
                let module = first.get_type().module()?;
                let module = module.to_string_lossy();
                let modules = py.import(name!(py, "sys"))?.getattr(name!(py, "modules"))?;
                modules.call_method1(name!(py, "get"), (module.split('.').next(),))?
            }
        };
        match library.getattr_opt(name!(py, "from_dlpack"))? {
            Some(convert) => exit::call(&convert, &PyTuple::new(py, [own])?, None),
            None => Ok(own),
        }
    }
}

type Objects<'py> = SmallVec<[Object<'py>; 2]>;
