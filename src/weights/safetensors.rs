//! The header of a safetensors file.

use std::io::Read;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::file::{Entry, GIT_LFS, Stored, WeightFile, with_room};
use super::filter::Filter;
use crate::error::bail;
use crate::text::{Printable, Quoted};
use crate::{DType, Error, Result};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

fn dtype_of(name: &str, stored: Dtype) -> Result<DType> {
    Ok(match stored {
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::UInt8,
        Dtype::I8 => DType::Int8,
        Dtype::I16 => DType::Int16,
        Dtype::U16 => DType::UInt16,
        Dtype::U32 => DType::UInt32,
        Dtype::U64 => DType::UInt64,
        Dtype::F8_E4M3 => DType::Float8E4M3Fn,
        Dtype::F8_E5M2 => DType::Float8E5M2,
        Dtype::I32 => DType::Int32,
        Dtype::I64 => DType::Int64,
        Dtype::F16 => DType::Float16,
        Dtype::BF16 => DType::BFloat16,
        Dtype::F32 => DType::Float32,
        Dtype::F64 => DType::Float64,
        _ => bail!(
            DType,
            "{} is {stored}, and the dtypes are {}; to load the other tensors, list their modules in only",
            Quoted(name),
            DType::listing()
        ),
    })
}

/// The tensors that `header` lists and `filter` admits, in a file of `size` bytes.
fn entries(header: &[u8], size: u64, filter: &Filter<'_>) -> Result<Vec<Entry>> {
    let metadata: Metadata = match serde_json::from_slice(header) {
        Ok(metadata) => metadata,
        Err(error) => bail!(Format, "bad safetensors header: {}", Printable(&error.to_string())),
    };
    let data_start = LENGTH_BYTES + header.len() as u64;
    let expected = u128::from(data_start) + metadata.data_len() as u128;
    if expected != u128::from(size) {
        bail!(
            Format,
            "the file has {size} bytes, but its header describes {expected}; is it complete?"
        );
    }
    let mut entries = Vec::new();
    let mut wanted =
        Vec::from_iter(metadata.tensors().into_iter().filter(|(name, _)| filter.admits(name)));
    wanted.sort_by(|a, b| (a.1.data_offsets.0, &a.0).cmp(&(b.1.data_offsets.0, &b.0)));
    for (name, info) in wanted {
        let (dtype, start) =
            (dtype_of(&name, info.dtype)?, data_start + info.data_offsets.0 as u64);
        entries.push(Entry {
            name,
            stored: Stored::Dense(dtype, info.shape.clone()),
            start,
            bytes: info.data_offsets.1 - info.data_offsets.0,
        });
    }
    Ok(entries)
}

pub(super) fn read_header(path: &Path, filter: &Filter<'_>) -> Result<WeightFile> {
    WeightFile::with_header(path, |mut file, size| {
        let io = |error| Error::io(path, error);
        let mut length = [0; LENGTH_BYTES as usize];
        if size >= LENGTH_BYTES {
            file.read_exact(&mut length).map_err(io)?;
        }
        let problem = match u64::from_le_bytes(length) {
            _ if &length == b"version " => GIT_LFS,
            _ if length.starts_with(b"GGUF") && u64::from_le_bytes(length) >= MAX_HEADER_BYTES => {
                "this is not a safetensors file, but GGUF; use load_gguf"
            }
            0 | MAX_HEADER_BYTES.. => "this is not a safetensors file",
            length if length > size - LENGTH_BYTES => {
                "the file ends inside its header; is it complete?"
            }
            length => {
                let mut header = with_room(length).map_err(|error| error.in_file(path))?;
                header.resize(length as usize, 0);
                file.read_exact(&mut header).map_err(io)?;
                return entries(&header, size, filter).map_err(|error| error.in_file(path));
            }
        };
        Err(Error::new(crate::ErrorKind::Format, problem).in_file(path))
    })
}
