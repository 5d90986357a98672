//! Writing a GGUF file.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;

use super::header::{self, DENSE_TYPES, alignment_of};
use super::reader::{ARRAY, MAX_NESTING, STRING};
use super::{Metadata, MetadataValue};
use crate::error::{bail, named};
use crate::tensor::WeightRef;
use crate::text::Quoted;
use crate::weights::caller::RustCaller;
use crate::weights::filter::Filter;
use crate::weights::{Caller, output};
use crate::{AsWeight, Result};

const LARGEST_ALIGNMENT: usize = 1 << 20;
/// The one array that llama.cpp takes only as bytes.
const CHARACTER_MAP: &str = "tokenizer.ggml.precompiled_charsmap";

// The numbers of the types of values.
const UINT8: u32 = 0;
const UINT32: u32 = 4;
const INT32: u32 = 5;
const FLOAT32: u32 = 6;
const BOOL: u32 = 7;
const UINT64: u32 = 10;
const INT64: u32 = 11;
const FLOAT64: u32 = 12;

/// Saves dense and quantized tensors of any devices as one GGUF file, in their order. It replaces an earlier
/// file in one step, so an error or a crash leaves that whole.
///
/// Numbers get the types that llama.cpp reads, where those hold them: uint32 for an integer, int32 for those
/// of an array, and float32 for a float, which is rounded. The keys that start with `split.` are left out.
///
/// ```
#[doc = sample_file!(gguf)]
/// let model = anydevice::load_gguf(&path, Default::default())?;
/// anydevice::save_gguf(&path, &model.tensors, &model.metadata)?;
/// assert_eq!(anydevice::load_gguf(&path, Default::default())?.metadata, model.metadata);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// If a name appears twice, GGUF has no type for a tensor or a value, the header would pass a limit of
/// [`load_gguf`](super::load_gguf), or the file cannot be written.
pub fn save_gguf(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsWeight)>,
    metadata: &BTreeMap<String, MetadataValue>,
) -> Result<()> {
    let given = Vec::from_iter(tensors);
    let tensors =
        Vec::from_iter(given.iter().map(|(name, weight)| (name.as_ref(), weight.weight_ref())));
    save(path.as_ref(), &tensors, metadata, &mut RustCaller)
}

pub(crate) fn save(
    path: &Path,
    tensors: &[output::Named<'_>],
    metadata: &Metadata,
    caller: &mut dyn Caller,
) -> Result<()> {
    named("save_gguf", || {
        let alignment = alignment_of(metadata)?;
        if alignment > LARGEST_ALIGNMENT {
            bail!(
                InvalidArgument,
                "general.alignment is {alignment}, and the limit is {LARGEST_ALIGNMENT}"
            );
        }
        let (offsets, mut header) =
            (output::offsets(tensors, alignment)?, Header(b"GGUF\x03\0\0\0".to_vec()));
        let keys = Vec::from_iter(metadata.iter().filter(|(key, _)| !key.starts_with("split.")));
        [tensors.len(), keys.len()].into_iter().for_each(|count| header.count(count));
        for (key, value) in keys {
            header.key(key, value).map_err(|error| error.within(Quoted(key)))?;
        }
        for (&(name, weight), &offset) in tensors.iter().zip(&offsets) {
            header.tensor(name, weight, offset).map_err(|error| error.within(Quoted(name)))?;
        }
        // A file is written only if it could be loaded.
        let size = header.0.len().next_multiple_of(alignment) + offsets[tensors.len()];
        header::read(Cursor::new(&header.0), size as u64, &Filter::default())?;
        output::write(path, &header.0, tensors, alignment, caller)
    })
}

/// The type for all of `values`. The first of `for_integers` that holds them serves if they are integers.
fn type_of(values: &[MetadataValue], for_integers: &[u32]) -> Result<u32> {
    use MetadataValue::{Array, Bool, Bytes, Float, Integer, String};
    let holds = |kind: u32, value: &MetadataValue| match (kind, value) {
        (BOOL, Bool(_))
        | (STRING, String(_) | Bytes(_))
        | (ARRAY, Array(_))
        | (FLOAT64, Float(_) | Integer(_)) => true,
        (UINT8, &Integer(value)) => u8::try_from(value).is_ok(),
        (UINT32, &Integer(value)) => u32::try_from(value).is_ok(),
        (INT32 | FLOAT32, &Integer(value)) => i32::try_from(value).is_ok(),
        (INT64, &Integer(value)) => i64::try_from(value).is_ok(),
        (UINT64, &Integer(value)) => u64::try_from(value).is_ok(),
        (FLOAT32, &Float(value)) => {
            (value as f32).is_normal() || f64::from(value as f32) == value || value.is_nan()
        }
        _ => false,
    };
    let are_integers = !values.is_empty() && values.iter().all(|value| matches!(value, Integer(_)));
    let kinds = if are_integers { for_integers } else { &[STRING, BOOL, ARRAY, FLOAT32, FLOAT64] };
    match kinds.iter().find(|&&kind| values.iter().all(|value| holds(kind, value))) {
        Some(&kind) => Ok(kind),
        None if are_integers => bail!(Overflow, "GGUF has no integer type of up to 64 bits for it"),
        None => bail!(DType, "an array's values must all be of one kind"),
    }
}

struct Header(Vec<u8>);

impl Header {
    fn word(&mut self, word: u32) {
        self.0.extend(word.to_le_bytes());
    }

    fn count(&mut self, count: usize) {
        self.0.extend((count as u64).to_le_bytes());
    }

    fn text(&mut self, text: &[u8]) {
        self.count(text.len());
        self.0.extend(text);
    }

    fn key(&mut self, key: &str, value: &MetadataValue) -> Result<()> {
        let kind = type_of(std::slice::from_ref(value), &[UINT32, INT32, UINT64, INT64])?;
        self.text(key.as_bytes());
        self.word(kind);
        let in_arrays = [UINT8, INT32, UINT32, INT64, UINT64];
        self.value(value, kind, &in_arrays[usize::from(key != CHARACTER_MAP)..], 0)
    }

    /// `in_arrays` are the types for an array of integers.
    fn value(
        &mut self,
        value: &MetadataValue,
        kind: u32,
        in_arrays: &[u32],
        nesting: u32,
    ) -> Result<()> {
        match (value, kind) {
            (_, FLOAT32) => {
                self.0.extend((value.as_f64().unwrap_or_default() as f32).to_le_bytes())
            }
            (MetadataValue::Float(_), _) | (_, FLOAT64) => {
                self.0.extend(value.as_f64().unwrap_or_default().to_le_bytes())
            }
            (MetadataValue::Bool(value), _) => self.0.push((*value).into()),
            (MetadataValue::Integer(value), UINT8) => self.0.push(*value as u8),
            (MetadataValue::Integer(value), UINT32 | INT32) => self.word(*value as u32),
            (MetadataValue::Integer(value), _) => self.0.extend((*value as u64).to_le_bytes()),
            (MetadataValue::String(text), _) => self.text(text.as_bytes()),
            (MetadataValue::Bytes(bytes), _) => self.text(bytes),
            (MetadataValue::Array(_), _) if nesting == MAX_NESTING => {
                bail!(InvalidArgument, "arrays are nested deeper than the limit of {MAX_NESTING}")
            }
            (MetadataValue::Array(values), _) => {
                let kind = type_of(values, in_arrays)?;
                self.word(kind);
                self.count(values.len());
                values
                    .iter()
                    .try_for_each(|value| self.value(value, kind, in_arrays, nesting + 1))?;
            }
        }
        Ok(())
    }

    fn tensor(&mut self, name: &str, weight: WeightRef<'_>, offset: usize) -> Result<()> {
        let (shape, kind) = match weight {
            WeightRef::Quantized(blocks) => (blocks.shape(), blocks.format().gguf_number()),
            WeightRef::Dense(tensor) => {
                match DENSE_TYPES.iter().find(|(_, dtype)| *dtype == tensor.dtype()) {
                    Some(&(kind, _)) => (tensor.shape(), kind),
                    None => bail!(
                        DType,
                        "GGUF has no {}, but only signed integers and floats of 16 to 64 bits",
                        tensor.dtype()
                    ),
                }
            }
        };
        self.text(name.as_bytes());
        self.word(shape.len() as u32);
        // The file has the innermost axis first.
        shape.iter().rev().for_each(|&size| self.count(size));
        self.word(kind);
        self.count(offset);
        Ok(())
    }
}
