//! `record`, for Python.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use smallvec::SmallVec;

use crate::Tensor;
use crate::error::bail;
use crate::python::arguments::wrong_type;
use crate::python::errors::text_of;
use crate::python::tensor::operands::{finish_write, try_array};
use crate::python::{Object, exit};
use crate::record::{Outcome, Recorder};
use crate::runtime::Observer;

// The forms of a function's results.
const NONE: u8 = 0;
const ONE: u8 = 1;
const TUPLE: u8 = 2;
const LIST: u8 = 3;

/// A function that ``record`` has wrapped. Threads may call it at once, and dropping it frees its memory.
#[pyclass(name = "Recorded", module = "anydevice", frozen, dict, weakref, generic)]
pub(super) struct PyRecorded {
    function: Py<PyAny>,
    recorder: Recorder,
}

/// Wrap a function of tensors so that its ops are recorded, and later calls replay them without running it.
///
/// For each set of its arguments' shapes, dtypes and devices, the first two calls run the function, and
/// must make the same ops. So whatever changes from call to call is an argument, or is written in place to
/// a tensor that the function holds. It returns a tensor, a tuple or list of them, or None, and cannot read
/// a tensor's values. Each call gives new tensors, which no later call changes.
#[pyfunction]
#[pyo3(signature = (function, /))]
pub(super) fn record<'py>(function: &Object<'py>) -> PyResult<Object<'py>> {
    let py = function.py();
    if !function.is_callable() {
        return Err(wrong_type("record: the function", "callable", function));
    }
    let recorded =
        PyRecorded { function: function.clone().unbind(), recorder: Recorder::default() };
    py.import("functools")?.call_method1("update_wrapper", (recorded, function))
}

fn tensor_of<'a>(what: &str, object: &'a Object<'_>) -> PyResult<Cow<'a, Tensor>> {
    let wanted =
        "a Tensor or another DLPack array, since a replay would not see it change (see asarray)";
    try_array("record", object)?.ok_or_else(|| wrong_type(what, wanted, object))
}

fn results_of(returned: &Object<'_>) -> PyResult<(Vec<Tensor>, u8)> {
    let tensor = |object: &Object<'_>| match try_array("record", object)? {
        Some(tensor) => Ok(tensor.into_owned()),
        None => Err(wrong_type(
            "record: a result",
            "a Tensor, a plain tuple or list of those, or None",
            object,
        )),
    };
    let all = || returned.try_iter()?.map(|object| tensor(&object?)).collect::<PyResult<_>>();
    Ok(match () {
        () if returned.is_none() => (Vec::new(), NONE),
        () if returned.is_exact_instance_of::<PyTuple>() => (all()?, TUPLE),
        () if returned.is_exact_instance_of::<PyList>() => (all()?, LIST),
        () => (vec![tensor(returned)?], ONE),
    })
}

#[pymethods]
impl PyRecorded {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (arguments, keywords) = (args, kwargs);
        let (py, function) = (arguments.py(), self.function.bind(arguments.py()));
        // Inside another recorded function, the ops become part of that one.
        if Observer::Recorder.is_active() {
            return exit::call(function, arguments, keywords);
        }
        let (names, named): (Vec<_>, Vec<_>) = keywords.into_iter().flatten().unzip();
        let label = names
            .iter()
            .map(|name| Ok(format!("{:?}", text_of(name)?)))
            .collect::<PyResult<String>>()?;
        let objects: SmallVec<[_; 4]> = arguments.iter().chain(named).collect();
        let tensors = objects.iter().map(|object| tensor_of("record: an argument", object));
        let tensors: SmallVec<[_; 4]> = tensors.collect::<PyResult<_>>()?;
        let tensors: SmallVec<[&Tensor; 4]> = tensors.iter().map(|tensor| &**tensor).collect();
        let traced = |copies: &[Tensor]| {
            let (by_position, by_name) = copies.split_at(arguments.len());
            let keywords = PyDict::new(py);
            names
                .iter()
                .zip(by_name)
                .try_for_each(|(name, copy)| keywords.set_item(name, copy.clone()))?;
            results_of(&exit::call(
                function,
                &PyTuple::new(py, by_position.iter().cloned())?,
                Some(&keywords),
            )?)
        };
        let collect_garbage = || drop(py.import("gc").and_then(|gc| gc.call_method0("collect")));
        // The recorder's locks are taken only with the GIL, so no fork can find one held.
        let Outcome { mut results, form, written } = match self.recorder.find(&label, &tensors) {
            Some(mut replay) => py.detach(|| replay.run(&tensors))?,
            None => self.recorder.run(&label, &tensors, traced, collect_garbage)?,
        };
        written.into_iter().try_for_each(|at| finish_write(&objects[at], tensors[at].device()))?;
        match form {
            TUPLE => PyTuple::new(py, results)?.into_bound_py_any(py),
            LIST => results.into_bound_py_any(py),
            _ => results.pop().into_bound_py_any(py),
        }
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<&Object<'py>>,
        _owner: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, Self>> {
        if instance.is_some() {
            bail!(
                DType,
                "record: it cannot decorate a method, since each object needs its own recording; in __init__, write self.step = record(self.forward)"
            );
        }
        Ok(this)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("record({})", self.function.bind(py).repr()?))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)
    }
}
