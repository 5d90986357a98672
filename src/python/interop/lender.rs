//! What we know of each type of array that is lent to us, beyond what DLPack says.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use super::table::Table;
use crate::python::Object;
use crate::python::errors::text_of;

/// Packages whose arrays never change, but which lend them without DLPack's read-only flag.
const IMMUTABLE: [&str; 4] = ["jax", "jaxlib", "pyarrow", "tensorflow"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Library {
    Torch,
    /// Any extension's copy of our `Tensor` class.
    Anydevice,
    NumPy,
    /// NumPy's `MaskedArray`.
    Masked,
    /// Such as `numpy.float32`. It is a number to us, though later NumPys lend it as an array.
    NumPyScalar,
    /// One of [`IMMUTABLE`].
    Immutable,
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Lender {
    /// Its exchange table, if it has one of our major version.
    pub table: Option<&'static Table>,
    pub library: Library,
}

fn library_of(class: &Bound<'_, PyType>) -> PyResult<Library> {
    if class.hasattr("untyped_storage")? {
        return Ok(Library::Torch);
    }
    if class.hasattr("_torch_source")? {
        return Ok(Library::Anydevice);
    }
    // PyO3's `mro()` interns that name, which is not safe beside a fork; see `name!`.
    for base in class.getattr("__mro__")?.try_iter()? {
        let base = base?;
        let module =
            base.getattr_opt("__module__")?.and_then(|name| name.cast_into::<PyString>().ok());
        let name = module.as_ref().map(|name| name.to_string_lossy()).unwrap_or_default();
        if name.split('.').next().is_some_and(|package| IMMUTABLE.contains(&package)) {
            return Ok(Library::Immutable);
        }
        if name.split('.').next() == Some("numpy") {
            match text_of(&base.getattr("__name__")?)?.as_str() {
                "MaskedArray" => return Ok(Library::Masked),
                "ndarray" => return Ok(Library::NumPy),
                "generic" => return Ok(Library::NumPyScalar),
                _ => {}
            }
        }
    }
    Ok(Library::Other)
}

impl Lender {
    pub fn of(object: &Object<'_>) -> PyResult<Self> {
        // A program passes few types, and looking one up costs as much as a small op.
        static KNOWN: [OnceLock<(Py<PyType>, Lender)>; 16] = [const { OnceLock::new() }; 16];
        let mut known = KNOWN.iter().map_while(OnceLock::get);
        if let Some((_, lender)) =
            known.find(|(class, _)| class.as_ptr() == object.get_type_ptr().cast())
        {
            return Ok(*lender);
        }
        let class = object.get_type();
        let lender = Self { table: Table::of(&class)?, library: library_of(&class)? };
        if let Some(free) = KNOWN.iter().find(|slot| slot.get().is_none()) {
            drop(free.set((class.unbind(), lender)));
        }
        Ok(lender)
    }
}
