//! The header of a safetensors file.

use std::io::Read;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorInfo;

use super::file::{Contents, Entry, GIT_LFS, Stored, WeightFile, with_room};
use super::filter::Filter;
use super::json;
use crate::error::bail;
use crate::tensor::layout::{MAX_DIMS, Tuple};
use crate::text::Quoted;
use crate::{DType, Error, Result};

/// The format's own limit.
pub(super) const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

pub(super) const DTYPES: [(Dtype, DType); 15] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::UInt8),
    (Dtype::I8, DType::Int8),
    (Dtype::I16, DType::Int16),
    (Dtype::U16, DType::UInt16),
    (Dtype::U32, DType::UInt32),
    (Dtype::U64, DType::UInt64),
    (Dtype::F8_E4M3, DType::Float8E4M3Fn),
    (Dtype::F8_E5M2, DType::Float8E5M2),
    (Dtype::I32, DType::Int32),
    (Dtype::I64, DType::Int64),
    (Dtype::F16, DType::Float16),
    (Dtype::BF16, DType::BFloat16),
    (Dtype::F32, DType::Float32),
    (Dtype::F64, DType::Float64),
];

fn dtype_of(name: &str, stored: Dtype) -> Result<DType> {
    match DTYPES.iter().find(|(known, _)| *known == stored) {
        Some(&(_, dtype)) => Ok(dtype),
        None => bail!(
            DType,
            "{} is {stored}, and the dtypes are {}; to load the other tensors, list their modules in only",
            Quoted(name),
            DType::listing()
        ),
    }
}

/// The header's tensors in the order of the file, once it is known that their bytes fit their shapes
/// and follow each other. The safetensors crate would first hold all of the JSON as a tree, which
/// takes up to 32 times the header's size.
fn describe(header: &[u8]) -> Result<Vec<(String, TensorInfo)>> {
    let mut tensors = Vec::<(String, TensorInfo)>::new();
    json::for_each_member(header, |name, value| {
        if name == "__metadata__" {
            return Ok(());
        }
        let info: TensorInfo = json::parse(&name, value)?;
        if info.shape.len() > MAX_DIMS {
            bail!(
                Format,
                "{} has {} axes; the limit is {MAX_DIMS}",
                Quoted(&name),
                info.shape.len()
            );
        }
        if tensors.try_reserve(1).is_err() {
            bail!(OutOfMemory, "out of memory on cpu after {} tensors", tensors.len());
        }
        tensors.push((name, info));
        Ok(())
    })?;
    tensors.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    if let Some([(name, _), _]) = tensors.array_windows().find(|[a, b]| a.0 == b.0) {
        bail!(Format, "the tensor {} appears twice", Quoted(name));
    }
    tensors.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let mut position = 0;
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in &tensors {
        if *start != position {
            bail!(Format, "{} starts at byte {start} of the data, not {position}", Quoted(name));
        }
        let bits = shape.iter().try_fold(dtype.bitsize(), |bits, &size| bits.checked_mul(size));
        if bits.is_none() || bits != end.checked_sub(*start).and_then(|size| size.checked_mul(8)) {
            let (name, shape) = (Quoted(name), Tuple(shape));
            bail!(Format, "{name} is {dtype} of shape {shape}, but has bytes {start} to {end}");
        }
        position = *end;
    }
    Ok(tensors)
}

/// What `header` lists, in a file of `size` bytes.
fn contents(header: &[u8], size: u64, filter: &Filter<'_>) -> Result<Contents> {
    let tensors = describe(header).map_err(|error| error.within("bad safetensors header"))?;
    let data_start = LENGTH_BYTES + header.len() as u64;
    let data_bytes = tensors.last().map_or(0, |(_, info)| info.data_offsets.1);
    let expected = u128::from(data_start) + data_bytes as u128;
    let may_end_early =
        filter.headers_suffice && (size.into()..=u64::MAX.into()).contains(&expected);
    if expected != u128::from(size) && !may_end_early {
        bail!(
            Format,
            "the file has {size} bytes, but its header describes {expected}; is it complete?"
        );
    }
    let mut contents = Contents { entries: with_room(tensors.len() as u64)?, skipped: Vec::new() };
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in tensors {
        if filter.admits(&name) {
            let stored = match dtype {
                Dtype::F8_E8M0 => Stored::Exponents(shape),
                _ => Stored::Dense(dtype_of(&name, dtype)?, shape),
            };
            contents.entries.push(Entry::new(name, stored, data_start + start as u64, end - start));
        } else {
            contents.skipped.push(name);
        }
    }
    Ok(contents)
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
                return contents(&header, size, filter).map_err(|error| error.in_file(path));
            }
        };
        Err(Error::new(crate::ErrorKind::Format, problem).in_file(path))
    })
}
