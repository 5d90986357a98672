//! `save_safetensors` and `save_gguf`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyString};

use super::quantized::PyQuantizedTensor;
use super::weights::PythonCaller;
use crate::error::bail;
use crate::ops::number::Number;
use crate::python::Object;
use crate::python::arguments::{is_sequence, wrong_type};
use crate::python::tensor::numbers::number_for;
use crate::python::tensor::operands::array;
use crate::tensor::WeightRef;
use crate::text::Quoted;
use crate::{MetadataValue, Weight, weights};

/// More than a file can have, and few enough for the stack. A list may hold itself.
const MOST_NESTING: usize = 32;

/// The items of a mapping whose keys are strings. `read` gets each value, and what to call it in an error.
fn items_of<T>(
    what: &str,
    mapping: Option<&Object<'_>>,
    read: impl Fn(&str, &Object<'_>) -> PyResult<T>,
) -> PyResult<Vec<(String, T)>> {
    let Some(mapping) = mapping else { return Ok(Vec::new()) };
    let items =
        mapping.cast::<PyMapping>().map_err(|_| wrong_type(what, "a dict", mapping))?.items()?;
    let each = items.iter().map(|item| {
        let (key, value): (Object<'_>, Object<'_>) = item.extract()?;
        let key = text(&format!("{what}: each key"), &key)?;
        let value = read(&format!("{what}[{}]", Quoted(&key)), &value)?;
        Ok((key, value))
    });
    each.collect()
}

fn text(what: &str, object: &Object<'_>) -> PyResult<String> {
    Ok(object
        .cast::<PyString>()
        .map_err(|_| wrong_type(what, "a string", object))?
        .to_cow()?
        .into_owned())
}

/// Save a dict of arrays, of any devices and layouts, as a safetensors file. ``metadata`` maps strings to strings.
///
/// It replaces an earlier file in one step, so an error, Ctrl-C or a crash leaves that whole.
#[pyfunction]
#[pyo3(signature = (path, tensors, metadata=None))]
pub(super) fn save_safetensors(
    path: PathBuf,
    tensors: &Object<'_>,
    metadata: Option<&Object<'_>>,
) -> PyResult<()> {
    let given = items_of("save_safetensors: tensors", Some(tensors), |what, value| {
        if PyQuantizedTensor::within(value).is_some() {
            bail!(
                DType,
                "{what} is quantized, which safetensors cannot hold; use save_gguf, or dequantize it"
            );
        }
        Ok(array(what, "it", value)?.into_owned())
    })?;
    let metadata = BTreeMap::from_iter(items_of("save_safetensors: metadata", metadata, text)?);
    let named = given.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    Ok(tensors.py().detach(|| {
        weights::save_safetensors::save(&path, named, &metadata, &mut PythonCaller::new())
    })?)
}

fn metadata_value(what: &str, object: &Object<'_>, nesting: usize) -> PyResult<MetadataValue> {
    if object.is_instance_of::<PyString>() {
        return text(what, object).map(MetadataValue::String);
    }
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok(MetadataValue::Bytes(bytes.as_bytes().to_vec()));
    }
    if is_sequence(object) {
        if nesting == MOST_NESTING {
            bail!(InvalidArgument, "{what} has lists that are nested too deeply");
        }
        let values = object.try_iter()?.map(|item| metadata_value(what, &item?, nesting + 1));
        return values.collect::<PyResult<_>>().map(MetadataValue::Array);
    }
    match number_for(what, object, None)? {
        Some(Number::Bool(value)) => Ok(MetadataValue::Bool(value)),
        Some(Number::Integer(value)) => Ok(MetadataValue::Integer(value)),
        Some(Number::Real(value)) => Ok(MetadataValue::Float(value)),
        None => Err(wrong_type(what, "a number, a string, bytes or a list of those", object)),
    }
}

/// Save a dict of arrays and ``QuantizedTensor``s, of any devices, as one GGUF file.
///
/// It takes ``tensors`` and ``metadata`` as ``load_gguf`` gives them. Numbers get the types that llama.cpp
/// reads, where those hold them: uint32 for an integer, int32 for those of a list, and float32 for a float.
/// It replaces an earlier file in one step, so an error, Ctrl-C or a crash leaves that whole.
#[pyfunction]
#[pyo3(signature = (path, tensors, metadata=None))]
pub(super) fn save_gguf(
    path: PathBuf,
    tensors: &Object<'_>,
    metadata: Option<&Object<'_>>,
) -> PyResult<()> {
    let given =
        items_of(
            "save_gguf: tensors",
            Some(tensors),
            |what, value| match PyQuantizedTensor::within(value) {
                Some(blocks) => Ok(Weight::from(blocks.clone())),
                None => Ok(array(what, "it", value)?.into_owned().into()),
            },
        )?;
    let metadata =
        items_of("save_gguf: metadata", metadata, |what, value| metadata_value(what, value, 0))?;
    let named = Vec::from_iter(given.iter().map(|(name, weight)| match weight {
        Weight::Dense(tensor) => (name.as_str(), WeightRef::Dense(tensor)),
        Weight::Quantized(blocks) => (name.as_str(), WeightRef::Quantized(blocks)),
    }));
    let save = || {
        weights::gguf::save::save(
            &path,
            &named,
            &BTreeMap::from_iter(metadata),
            &mut PythonCaller::new(),
        )
    };
    Ok(tensors.py().detach(save)?)
}
