//! The Python function of a declared op. It runs on the `anydevice` package's runtime with the `extension`
//! feature, and otherwise on the one that is linked beside it.

#[cfg(all(feature = "runtime", any(feature = "python-module", not(feature = "extension"))))]
mod caller;
#[cfg(any(feature = "extension", feature = "python-module"))]
pub(super) mod table;

use pyo3::prelude::*;

use crate::Tensor;
use crate::abi::definition::Definition;
use crate::custom::parameters::Scalar;

/// Adds `add_to` to the forms of a [`custom_op!`](crate::custom_op).
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op_in_python {
    ($(false)? [$($doc:tt)*] $($rest:tt)*) => {};
    (true $doc:tt $name:ident $parameters:tt []) => {
        $crate::__custom_op_in_python!(@ $doc $name $parameters);
    };
    (true $doc:tt $name:ident [$($parameter:ident: $kind:ty $(= $default:expr)?),*] $results:tt) => {
        $($crate::__custom_op!(free_beside_results $parameter);)*
        $crate::__custom_op_in_python!(@ $doc $name [$($parameter: $kind $(= $default)?),*] out);
    };
    (
        @ [$($doc:tt)*] $name:ident [$($parameter:ident: $kind:ty $(= $default:expr)?),*]
        $($out:ident)?
    ) => {
        $($crate::__custom_op!(free_in_python $parameter);)*
        const _: () = {
            use $crate::__private::pyo3::types::{PyModule, PyModuleMethods};
            use $crate::__private::pyo3::{Bound, PyResult, wrap_pyfunction};

            // PyO3 defines items of the op's name, so it needs a scope that cannot see the op.
            mod apart {
                use $crate::__private::pyo3::{Bound, PyAny, PyResult, Python, pyfunction};
                use $crate::__private::PythonParameter;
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
                    let words = [$(<$kind as PythonParameter>::word(&$parameter)),*];
                    let op = <<() as Outside>::Op>::definition();
                    // SAFETY: the words are of the declared kinds, and their objects outlive the call.
                    unsafe { $crate::__private::call_from_python(py, op, &words, None $(.or($out))?) }
                }
            }

            impl apart::Outside for () {
                type Op = $name;
            }

            #[allow(dead_code)]
            impl $name {
                /// Adds the op to a Python module. With the `extension` feature, this fails unless a
                /// fitting `anydevice` package is installed.
                pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
                    $crate::__private::connect(module)?;
                    module.add_function(wrap_pyfunction!(apart::$name, module)?)
                }
            }
        };
    };
}

/// Finds the runtime for the ops of `module`.
pub fn connect(module: &Bound<'_, PyModule>) -> PyResult<()> {
    #[cfg(feature = "extension")]
    table::import(module)?;
    let _ = module;
    Ok(())
}

/// # Safety
///
/// `custom_op!` has made `op`, and each word is the [`PythonParameter::word`] of one of its parameters.
#[inline]
pub unsafe fn call_from_python<'py>(
    py: Python<'py>,
    op: &'static Definition,
    words: &[u64],
    out: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    #[cfg(not(feature = "extension"))]
    use caller::call;
    #[cfg(feature = "extension")]
    use table::call;
    // SAFETY: the caller's promise.
    unsafe { call(py, op, words, out) }
}

/// A type in the declaration of an op, as Python passes it.
#[diagnostic::on_unimplemented(message = "Python cannot pass `{Self}` to a custom op")]
pub trait PythonParameter {
    /// What PyO3 extracts.
    type Given<'py>;

    /// A scalar's bits, an array's object, or 0 for an array that is absent.
    fn word(given: &Self::Given<'_>) -> u64;
}

#[inline]
fn address(object: &Bound<'_, PyAny>) -> u64 {
    object.as_ptr().expose_provenance() as u64
}

macro_rules! python_parameters {
    ($($($kind:ty),*: $given:ty => |$value:ident| $word:expr;)*) => {$($(
        impl PythonParameter for $kind {
            type Given<'py> = $given;

            #[inline]
            fn word($value: &Self::Given<'_>) -> u64 {
                $word
            }
        }
    )*)*};
}

python_parameters! {
    &Tensor, &mut Tensor: Bound<'py, PyAny> => |array| address(array);
    Option<&Tensor>: Option<Bound<'py, PyAny>> => |array| array.as_ref().map_or(0, address);
    bool, i32, i64, f32, f64: Self => |scalar| scalar.word();
}
