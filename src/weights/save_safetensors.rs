//! Writing a safetensors file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, json};

use super::caller::RustCaller;
use super::safetensors::{DTYPES, MAX_HEADER_BYTES};
use super::{Caller, output};
use crate::error::{bail, named};
use crate::tensor::WeightRef;
use crate::{Result, Tensor};

const METADATA: &str = "__metadata__";

/// Saves tensors of any devices and layouts as a safetensors file. It replaces an earlier file in one step, so
/// an error or a crash leaves that whole.
///
/// ```
/// use anydevice::{Tensor, load_safetensors, save_safetensors};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// save_safetensors(&path, [("head.weight", Tensor::new([1, 2], "cpu")?)], &Default::default())?;
/// assert_eq!(load_safetensors(&path, Default::default())?["head.weight"].to_vec::<i32>()?, [1, 2]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// If a name appears twice or is `__metadata__`, the header would pass the format's limit of 100 MB, or the
/// file cannot be written.
pub fn save_safetensors(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let given = Vec::from_iter(tensors);
    let tensors = given.iter().map(|(name, tensor)| (name.as_ref(), tensor.as_ref()));
    save(path.as_ref(), tensors.collect(), metadata, &mut RustCaller)
}

pub(crate) fn save(
    path: &Path,
    mut tensors: Vec<(&str, &Tensor)>,
    metadata: &BTreeMap<String, String>,
    caller: &mut dyn Caller,
) -> Result<()> {
    named("save_safetensors", || {
        // The format allows no padding. With the widest elements first, each tensor is aligned.
        tensors.sort_by_key(|(name, tensor)| (Reverse(tensor.dtype().itemsize()), *name));
        let weights =
            Vec::from_iter(tensors.iter().map(|&(name, tensor)| (name, WeightRef::Dense(tensor))));
        let mut members = Map::new();
        for (&(name, tensor), ends) in tensors.iter().zip(output::offsets(&weights, 1)?.windows(2))
        {
            let dtype =
                DTYPES.iter().find(|(_, own)| *own == tensor.dtype()).map(|(stored, _)| stored);
            members.insert(
                name.into(),
                json!({"dtype": dtype, "shape": tensor.shape(), "data_offsets": ends}),
            );
        }
        if members.contains_key(METADATA) {
            bail!(InvalidArgument, "no tensor can be named {METADATA}");
        }
        members.extend((!metadata.is_empty()).then(|| (METADATA.into(), json!(metadata))));
        let mut text = json!(members).to_string().into_bytes();
        text.resize(text.len().next_multiple_of(8), b' ');
        if text.len() as u64 >= MAX_HEADER_BYTES {
            bail!(
                InvalidArgument,
                "the header would have {} bytes, and the limit is {MAX_HEADER_BYTES}",
                text.len()
            );
        }
        output::write(
            path,
            &[&(text.len() as u64).to_le_bytes()[..], &text].concat(),
            &weights,
            1,
            caller,
        )
    })
}
