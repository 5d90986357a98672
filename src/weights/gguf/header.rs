//! The header of a GGUF file: metadata, and then a table of the tensors.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use super::MetadataValue;
use super::reader::Reader;
use crate::error::bail;
use crate::tensor::Blocks;
use crate::tensor::layout::{Layout, MAX_DIMS};
use crate::text::Quoted;
use crate::weights::file::{Contents, Entry, GIT_LFS, Stored};
use crate::weights::filter::Filter;
use crate::{DType, Error, ErrorKind, QuantizedFormat, Result};

/// The largest models have a few thousand tensors, and a hundred keys.
const MAX_TENSORS: u64 = 1 << 18;
const MAX_KEYS: u64 = 1 << 16;

/// ggml's types of one element for each value, by number.
pub(super) const DENSE_TYPES: [(u32, DType); 8] = [
    (0, DType::Float32),
    (1, DType::Float16),
    (30, DType::BFloat16),
    (28, DType::Float64),
    (24, DType::Int8),
    (25, DType::Int16),
    (26, DType::Int32),
    (27, DType::Int64),
];

/// The names of ggml's types that cannot be read, by number.
#[rustfmt::skip]
const UNREAD_TYPES: [(u32, &str); 13] = [
    (9, "Q8_1"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"), (18, "IQ3_XXS"), (19, "IQ1_S"), (21, "IQ3_S"),
    (22, "IQ2_S"), (29, "IQ1_M"), (34, "TQ1_0"), (35, "TQ2_0"), (40, "NVFP4"), (41, "Q1_0"),
];

pub(super) struct Header {
    pub metadata: BTreeMap<String, MetadataValue>,
    pub contents: Contents,
}

/// The header of a file of `size` bytes. All of it is checked before the metadata's strings and
/// arrays are given any memory.
pub(super) fn read(mut source: impl Read + Seek, size: u64, filter: &Filter<'_>) -> Result<Header> {
    read_once(Reader::new(&mut source, size)?, size, filter, false)?;
    read_once(Reader::new(&mut source, size)?, size, filter, true)
}

fn read_once(
    mut reader: Reader<impl Read + Seek>,
    size: u64,
    filter: &Filter<'_>,
    keep: bool,
) -> Result<Header> {
    check_version(if size < 8 { [0; 8] } else { reader.bytes()? })?;
    let (tensors, keys) = (reader.u64()?, reader.u64()?);
    for (count, what, limit) in [(tensors, "tensors", MAX_TENSORS), (keys, "keys", MAX_KEYS)] {
        if count > limit {
            bail!(Format, "the header lists {count} {what}, and the limit is {limit}");
        }
    }
    let mut metadata = BTreeMap::new();
    for _ in 0..keys {
        let key = reader.name()?;
        let value = reader.value(keep).map_err(|error| error.within(Quoted(&key)))?;
        if metadata.contains_key(&key) {
            bail!(Format, "the key {} appears twice", Quoted(&key));
        }
        metadata.insert(key, value);
    }
    let alignment = alignment_of(&metadata)? as u64;

    let mut contents = Contents::default();
    for _ in 0..tensors {
        let name = reader.name()?;
        let entry = read_entry(&mut reader, &name, filter.admits(&name));
        match entry.map_err(|error| error.within(Quoted(&name)))? {
            Some(entry) => contents.entries.push(entry),
            None => contents.skipped.push(name),
        }
    }
    let size = if filter.headers_suffice { u64::MAX } else { size };
    place(&mut contents.entries, reader.position.next_multiple_of(alignment), alignment, size)?;
    Ok(Header { metadata, contents })
}

pub(super) fn alignment_of(metadata: &BTreeMap<String, MetadataValue>) -> Result<usize> {
    match metadata.get("general.alignment").map_or(Some(32), MetadataValue::as_usize) {
        Some(alignment) if alignment.is_power_of_two() => Ok(alignment),
        _ => bail!(Format, "general.alignment must be a power of two"),
    }
}

fn check_version(start: [u8; 8]) -> Result<()> {
    let problem = match start {
        [b'G', b'G', b'U', b'F', 2 | 3, 0, 0, 0] => return Ok(()),
        [b'G', b'G', b'U', b'F', 0, 0, 0, 1..=3] => {
            "this GGUF file is big-endian; convert it with gguf-convert-endian".into()
        }
        [b'G', b'G', b'U', b'F', version @ ..] => {
            format!(
                "this is GGUF version {}, and only 2 and 3 can be read",
                u32::from_le_bytes(version)
            )
        }
        _ if &start == b"version " => GIT_LFS.into(),
        [_, _, _, _, 0, 0, 0, 0] if start != [0; 8] => {
            "this is not a GGUF file; if it is safetensors, use load_safetensors".into()
        }
        _ => "this is not a GGUF file".into(),
    };
    Err(Error::new(ErrorKind::Format, problem))
}

/// The rest of a tensor's row of the table. Its start counts from that of the data.
fn read_entry(
    reader: &mut Reader<impl Read + Seek>,
    name: &str,
    wanted: bool,
) -> Result<Option<Entry>> {
    let axes = reader.u32()?;
    if axes as usize > MAX_DIMS {
        bail!(Format, "it has {axes} axes, and the limit is {MAX_DIMS}");
    }
    // The file has the innermost axis first.
    let mut shape = (0..axes).map(|_| Ok(reader.u64()? as usize)).collect::<Result<Vec<_>>>()?;
    shape.reverse();
    let (number, start) = (reader.u32()?, reader.u64()?);
    if !wanted {
        return Ok(None);
    }
    let damaged = |error: Error| Error::new(ErrorKind::Format, error.to_string());
    let dense = |dtype: DType| {
        let bytes = Layout::contiguous(&shape, dtype.itemsize()).map_err(damaged)?.numel()
            * dtype.itemsize();
        Ok::<_, Error>((Stored::Dense(dtype, shape.clone()), bytes))
    };
    let (stored, bytes) = match number {
        _ if let Some(&(_, dtype)) = DENSE_TYPES.iter().find(|(known, _)| *known == number) => {
            dense(dtype)?
        }
        _ if let Some(format) = QuantizedFormat::from_gguf(number) => {
            let blocks = Blocks::new(&shape, format).map_err(damaged)?;
            let bytes = blocks.rows * blocks.row_bytes;
            (Stored::Quantized(blocks), bytes)
        }
        _ => {
            let known = UNREAD_TYPES.iter().find(|(known, _)| *known == number);
            let kind =
                known.map_or_else(|| format!("number {number}"), |(_, name)| name.to_string());
            let formats = QuantizedFormat::names().join(", ");
            bail!(
                DType,
                "its type is {kind}, and those that can be read are F32, F16, BF16, F64, I8, I16, I32, I64, {formats}"
            )
        }
    };
    Ok(Some(Entry::new(name.into(), stored, start, bytes)))
}

/// Makes the starts count from that of the file, and checks that each tensor has bytes of its own.
fn place(entries: &mut [Entry], data_start: u64, alignment: u64, size: u64) -> Result<()> {
    entries.sort_by_key(|entry| (entry.start, entry.bytes));
    let mut taken = 0;
    for Entry { name, start, bytes, .. } in entries {
        let end = u128::from(data_start) + u128::from(*start) + *bytes as u128;
        let name = Quoted(name);
        if !start.is_multiple_of(alignment) {
            bail!(
                Format,
                "{name} is at offset {start}, which is no multiple of the alignment, {alignment}"
            );
        }
        if end > size.into() {
            bail!(
                Format,
                "the file has {size} bytes, but {name} ends at byte {end}; is it complete?"
            );
        }
        *start += data_start;
        if *start < taken && *bytes > 0 {
            bail!(Format, "{name} overlaps the tensor before it");
        }
        taken = taken.max(end as u64);
    }
    Ok(())
}
