//! The Python function of a declared op: borrowing its arguments, and giving results of the caller's
//! kind.

use std::fmt;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use super::Object;
use super::arguments::{is_sequence, wrong_type};
use super::exit;
use super::tensor::PyTensor;
use crate::error::bail;
use crate::ops::custom::call::Call;
use crate::ops::custom::parameters::Show;
use crate::ops::{Output, View};
use crate::python::interop::lender::{Lender, Library};
use crate::python::interop::torch::{self, Gradients, Lent};
use crate::python::tensor::operands;
use crate::{Device, Tensor};

/// Adds `add_to` to the forms of a [`custom_op!`](crate::custom_op).
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op_in_python {
    ($(false)? [$($doc:tt)*] $($rest:tt)*) => {};
    (true $doc:tt $name:ident $parameters:tt []) => {
        $crate::__custom_op_in_python!(@ $doc $name $parameters);
    };
    (true $doc:tt $name:ident $parameters:tt $results:tt) => {
        $crate::__custom_op_in_python!(@ $doc $name $parameters out);
    };
    (
        @ [$($doc:tt)*] $name:ident [$($parameter:ident: $kind:ty $(= $default:expr)?),*]
        $($out:ident)?
    ) => {
        const _: () = {
            use $crate::__private::pyo3::types::{PyModule, PyModuleMethods};
            use $crate::__private::pyo3::{Bound, PyResult, wrap_pyfunction};

            // PyO3 defines items of the op's name, so it needs a scope that cannot see the op.
            mod apart {
                use $crate::__private::pyo3::{Bound, PyAny, PyResult, Python, pyfunction};
                use $crate::__private::{Caller, PythonParameter, Show};
                #[allow(unused_imports)]
                use $crate::Tensor;

                pub(super) trait Outside {
                    type Op;
                }

                $(#[doc = $doc])*
                #[allow(clippy::too_many_arguments)]
                #[pyfunction(crate = "::anydevice::__private::pyo3")]
                #[pyo3(signature = ($($parameter $(= $default)?,)* $(*, $out = None)?))]
                pub(super) fn $name<'py>(
                    py: Python<'py>,
                    $($parameter: <$kind as PythonParameter>::Given<'py>,)*
                    $($out: Option<Bound<'py, PyAny>>)?
                ) -> PyResult<Bound<'py, PyAny>> {
                    let mut caller = Caller::new(py, stringify!($name));
                    $(let $parameter = <$kind as PythonParameter>::borrow(
                        &mut caller,
                        stringify!($parameter),
                        $parameter,
                    )?;)*
                    <<() as Outside>::Op>::checked($(Show::show(&$parameter),)* |call| {
                        caller.finish(call, None $(.or($out))?)
                    })?
                }
            }

            impl apart::Outside for () {
                type Op = $name;
            }

            #[allow(dead_code)]
            impl $name {
                /// Adds the op to a Python module.
                pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
                    module.add_function(wrap_pyfunction!(apart::$name, module)?)
                }
            }
        };
    };
}

/// An array that is held for one call.
pub struct Array<'py>(Holder<'py>);

enum Holder<'py> {
    Tensor(Tensor),
    Lent(Lent<'py>),
}

impl<'a> Show<'a> for Array<'_> {
    type Seen = View<'a>;

    #[inline]
    fn show(&'a self) -> View<'a> {
        match &self.0 {
            Holder::Tensor(tensor) => tensor.view(),
            Holder::Lent(lent) => lent.view(),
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
pub struct Caller<'py> {
    py: Python<'py>,
    op: &'static str,
    gradients: Gradients,
    /// The first array, whose kind the results take.
    first: Option<Object<'py>>,
    /// The torch tensors that are lent and written. A `Tensor` tells autograd by itself.
    written: SmallVec<[Object<'py>; 4]>,
    /// Whether a GPU writes an array whose framework does not say which stream will read it.
    must_wait: bool,
}

impl<'py> Caller<'py> {
    /// For a call of `op`.
    #[inline]
    pub fn new(py: Python<'py>, op: &'static str) -> Self {
        let (gradients, written) = Default::default();
        Self { py, op, gradients, first: None, written, must_wait: false }
    }

    fn borrow(&mut self, name: &str, object: &Object<'py>, role: Role) -> PyResult<Array<'py>> {
        self.first.get_or_insert_with(|| object.clone());
        let Lender { table, library } = Lender::of(object)?;
        if let (Some(table), Library::Torch) = (table, library)
            && let Some(lent) = Lent::new(object, table, &mut self.gradients)?
        {
            if role == Role::Written {
                self.written.push(object.clone());
            }
            return Ok(Array(Holder::Lent(lent)));
        }
        let mut tensor = operands::array(self.op, name, object)?.into_owned();
        if role == Role::Read {
            if !tensor.is_aligned() {
                tensor = self.py.detach(|| tensor.aligned()).map_err(|e| e.within(self.op))?;
            }
        } else if !object.is_exact_instance_of::<PyTensor>() {
            self.must_wait |= table.is_none() && tensor.device() != Device::CPU;
        }
        Ok(Array(Holder::Tensor(tensor)))
    }

    /// Runs the call, and gives `None`, its result or a tuple of its results.
    pub fn finish(&mut self, call: Call<'_>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
        let (mut results, role) = match &out {
            Some(out) => (self.split(out, call.outputs.len())?, Role::Written),
            None => (self.make_in_framework(call.outputs)?, Role::New),
        };
        let mut arrays = SmallVec::<[Array<'py>; 2]>::new();
        for (result, name) in results.iter().zip(call.op.results) {
            arrays.push(self.borrow(name, result, role)?);
        }
        let views: SmallVec<[View<'_>; 2]> = arrays.iter().map(Show::show).collect();
        let verified = call.verify(&views)?;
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
        let make = |Output { shape, dtype, .. }: &Output| {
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

impl fmt::Debug for Caller<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Caller({})", self.op)
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.show().fmt(f)
    }
}

/// A type in the declaration of an op, as Python passes it.
pub trait PythonParameter {
    /// What PyO3 extracts.
    type Given<'py>;
    /// What keeps it during the call.
    type Held<'py>;

    /// Errors call it `name`.
    fn borrow<'py>(
        caller: &mut Caller<'py>,
        name: &str,
        given: Self::Given<'py>,
    ) -> PyResult<Self::Held<'py>>;
}

macro_rules! python_parameters {
    ($($kind:ty: $given:ty => $held:ty, |$caller:pat_param, $name:pat_param, $value:ident| $body:expr;)*) => {$(
        impl PythonParameter for $kind {
            type Given<'py> = $given;
            type Held<'py> = $held;

            #[inline]
            fn borrow<'py>(
                $caller: &mut Caller<'py>,
                $name: &str,
                $value: Self::Given<'py>,
            ) -> PyResult<Self::Held<'py>> {
                $body
            }
        }
    )*};
}

python_parameters! {
    &Tensor: Object<'py> => Array<'py>, |caller, name, x| caller.borrow(name, &x, Role::Read);
    &mut Tensor: Object<'py> => Array<'py>, |caller, name, x| caller.borrow(name, &x, Role::Written);
    Option<&Tensor>: Option<Object<'py>> => Option<Array<'py>>,
        |caller, name, x| x.map(|x| caller.borrow(name, &x, Role::Read)).transpose();
    bool: Self => Self, |_, _, x| Ok(x);
    i32: Self => Self, |_, _, x| Ok(x);
    i64: Self => Self, |_, _, x| Ok(x);
    f32: Self => Self, |_, _, x| Ok(x);
    f64: Self => Self, |_, _, x| Ok(x);
}
