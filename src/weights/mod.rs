//! Loading a model's weights.

mod file;

use std::collections::BTreeMap;
use std::path::Path;

use self::file::WeightFile;
use crate::{Result, Tensor};

/// The options of [`load_safetensors`].
#[derive(Clone, Copy, Debug, Default)]
pub struct LoadOptions {}

/// Reads every tensor of a safetensors file into memory that the tensors own.
///
/// # Errors
///
/// If the file cannot be read, is damaged or holds a dtype that is not a [`DType`](crate::DType).
pub fn load_safetensors(
    path: impl AsRef<Path>,
    _options: LoadOptions,
) -> Result<BTreeMap<String, Tensor>> {
    let file = WeightFile::open(path.as_ref())?;
    file.entries.iter().map(|entry| Ok((entry.name.clone(), file.read(entry)?))).collect()
}
