//! One safetensors file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::Caller;
use super::filter::Filter;
use crate::error::bail;
use crate::tensor::Storage;
use crate::tensor::layout::Layout;
use crate::text::{Printable, Quoted};
use crate::{DType, Error, Result, Tensor};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;
/// The most that is read without a check for an interrupt.
const READ_BYTES: usize = 16 << 20;

pub(super) struct Entry {
    pub name: String,
    pub dtype: DType,
    shape: Vec<usize>,
    start: u64,
    pub bytes: usize,
}

impl Entry {
    /// Its dtype once it is loaded, where `wanted` is that of the floats.
    pub fn loaded_as(&self, wanted: Option<DType>) -> DType {
        wanted.filter(|_| self.dtype.has_fractions()).unwrap_or(self.dtype)
    }
}

/// A file whose header has been checked. It is not kept open, since a model can have more shards
/// than a process has descriptors.
pub(super) struct WeightFile {
    path: PathBuf,
    identity: Identity,
    /// In the order of the file.
    pub entries: Vec<Entry>,
}

/// What tells a file from its replacement.
#[derive(PartialEq)]
struct Identity {
    size: u64,
    modified: Option<SystemTime>,
}

fn open(path: &Path) -> Result<(File, Identity)> {
    let io = |error| Error::io(path, error);
    let file = File::open(path).map_err(io)?;
    let metadata = file.metadata().map_err(io)?;
    Ok((file, Identity { size: metadata.len(), modified: metadata.modified().ok() }))
}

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
            dtype,
            shape: info.shape.clone(),
            start,
            bytes: info.data_offsets.1 - info.data_offsets.0,
        });
    }
    Ok(entries)
}

impl WeightFile {
    pub fn read_header(path: &Path, filter: &Filter<'_>) -> Result<Self> {
        let io = |error| Error::io(path, error);
        let (file, identity) = open(path)?;
        let size = identity.size;
        let mut length = [0; LENGTH_BYTES as usize];
        if size >= LENGTH_BYTES {
            file.read_exact_at(&mut length, 0).map_err(io)?;
        }
        let problem = match u64::from_le_bytes(length) {
            _ if &length == b"version " => {
                "this is a Git LFS pointer, not the weights; run git lfs pull"
            }
            0 | MAX_HEADER_BYTES.. => "this is not a safetensors file",
            length if length > size - LENGTH_BYTES => {
                "the file ends inside its header; is it complete?"
            }
            length => {
                let mut header = vec![0; length as usize];
                file.read_exact_at(&mut header, LENGTH_BYTES).map_err(io)?;
                let entries =
                    entries(&header, size, filter).map_err(|error| error.in_file(path))?;
                return Ok(Self { path: path.to_owned(), identity, entries });
            }
        };
        Err(Error::new(crate::ErrorKind::Format, problem).in_file(path))
    }

    /// Opens the file again, to load its tensors.
    pub fn reopen(&self) -> Result<OpenFile<'_>> {
        let (file, identity) = open(&self.path)?;
        if identity != self.identity {
            let problem = "the file changed while the model was being loaded";
            return Err(Error::new(crate::ErrorKind::Format, problem).in_file(&self.path));
        }
        Ok(OpenFile { path: &self.path, file })
    }
}

/// A [`WeightFile`] that is still as its header described it.
pub(super) struct OpenFile<'a> {
    path: &'a Path,
    file: File,
}

impl OpenFile<'_> {
    pub fn read(&self, entry: &Entry, caller: &mut dyn Caller) -> Result<Tensor> {
        Tensor::filled_by(&entry.shape, entry.dtype, |bytes| {
            let starts = (entry.start..).step_by(READ_BYTES);
            bytes.chunks_mut(READ_BYTES).zip(starts).try_for_each(|(piece, start)| {
                self.file
                    .read_exact_at(piece, start)
                    .map_err(|error| Error::io(self.path, error))?;
                caller.check_interrupt()
            })
        })
    }

    /// # Safety
    ///
    /// The file does not change while the mapping, or a tensor from it, is alive.
    pub unsafe fn map(&self) -> Result<Mapping> {
        // SAFETY: the caller's promise. The mapping is private and writable, because torch ignores
        // DLPack's read-only flag.
        let mapped = unsafe { MmapOptions::new().no_reserve_swap().map_copy(&self.file) };
        Ok(Mapping(Arc::new(mapped.map_err(|error| Error::io(self.path, error))?.into())))
    }
}

/// A whole [`WeightFile`] in memory.
pub(super) struct Mapping(Arc<MmapRaw>);

impl Mapping {
    /// `entry` is one of the mapped file's, and is not asked for twice.
    pub fn tensor(&self, entry: &Entry) -> Result<Tensor> {
        let layout = Layout::contiguous(&entry.shape, entry.dtype.itemsize())?;
        let data = self.0.as_mut_ptr().wrapping_add(entry.start as usize);
        let storage = Storage::on_host(data, Arc::clone(&self.0));
        // SAFETY: the header's ranges were checked to match their shapes, not to overlap, and to
        // end with the file.
        Ok(unsafe { Tensor::from_parts(storage, layout, entry.dtype) })
    }
}
