//! One file of weights, in either format.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw};

use super::cast::Cast;
use super::{Caller, Weight};
use crate::error::bail;
use crate::runtime::{Staging, Stream};
use crate::tensor::layout::Layout;
use crate::tensor::{Blocks, Storage};
use crate::{DType, Error, QuantizedTensor, Result, Tensor};

/// The most that is read without a check for an interrupt.
const READ_BYTES: usize = 16 << 20;

/// For a file that starts with `version `.
pub(super) const GIT_LFS: &str = "this is a Git LFS pointer, not the weights; run git lfs pull";

/// An empty list with room for as many items as a header asks for, which may be too many.
pub(super) fn with_room<T>(count: u64) -> Result<Vec<T>> {
    let mut items = Vec::new();
    if items.try_reserve_exact(count as usize).is_err() {
        bail!(OutOfMemory, "out of memory on cpu for a length of {count}");
    }
    Ok(items)
}

#[derive(Clone)]
pub(super) enum Stored {
    /// With its shape.
    Dense(DType, Vec<usize>),
    /// Powers of two in one byte each (E8M0), with their shape. They load as bfloat16, which holds
    /// them all.
    Exponents(Vec<usize>),
    Quantized(Blocks),
}

/// The bits of the bfloat16 that equals an E8M0 value. That format has no zero and no infinity.
fn widen_exponent(exponent: u8) -> u16 {
    match exponent {
        0 => 0x0040,
        u8::MAX => 0x7fc0,
        _ => u16::from(exponent) << 7,
    }
}

/// A tensor whose bytes are known to lie in its file, and to be as many as its shape needs.
#[derive(Clone)]
pub(super) struct Entry {
    pub name: String,
    pub stored: Stored,
    pub start: u64,
    pub bytes: usize,
    /// Present if it is to be loaded as another dtype.
    pub cast: Option<Cast>,
}

impl Entry {
    pub fn new(name: String, stored: Stored, start: u64, bytes: usize) -> Self {
        Self { name, stored, start, bytes, cast: None }
    }

    /// Its dtype and shape before any cast, unless it is quantized.
    pub fn dense(&self) -> Option<(DType, &[usize])> {
        match &self.stored {
            Stored::Dense(dtype, shape) => Some((*dtype, shape)),
            Stored::Exponents(shape) => Some((DType::BFloat16, shape)),
            Stored::Quantized(_) => None,
        }
    }

    /// Whether the host makes other values of the file's.
    pub fn is_converted(&self) -> bool {
        self.cast.is_some() || matches!(self.stored, Stored::Exponents(_))
    }

    /// Its size in memory, as `dtype` if it is dense and one is given.
    #[cfg(feature = "config")]
    pub fn bytes_as(&self, dtype: Option<DType>) -> usize {
        match &self.stored {
            Stored::Dense(stored, _) => {
                (self.bytes / stored.itemsize()).saturating_mul(dtype.unwrap_or(*stored).itemsize())
            }
            Stored::Exponents(_) => {
                self.bytes.saturating_mul(dtype.unwrap_or(DType::BFloat16).itemsize())
            }
            Stored::Quantized(blocks) => {
                blocks.packed_shape().into_iter().fold(1, usize::saturating_mul)
            }
        }
    }
}

/// The tensors that a header lists.
#[derive(Default)]
pub(super) struct Contents {
    /// The tensors to load, in the order of the file.
    pub entries: Vec<Entry>,
    /// The names of the others.
    pub skipped: Vec<String>,
}

impl Contents {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &entry.name).chain(&self.skipped).map(String::as_str)
    }

    pub fn skip(&mut self, is_unwanted: impl Fn(&Entry) -> bool) {
        let unwanted = self.entries.extract_if(.., |entry| is_unwanted(entry));
        self.skipped.extend(unwanted.map(|entry| entry.name));
    }
}

/// A file whose header has been checked. It is not kept open, since a model can have more shards
/// than a process has descriptors.
pub(super) struct WeightFile {
    path: PathBuf,
    identity: Identity,
    pub contents: Contents,
}

/// What tells a file from its replacement.
#[derive(PartialEq)]
struct Identity {
    size: u64,
    modified: Option<SystemTime>,
}

impl Identity {
    fn of(file: &File, path: &Path) -> Result<Self> {
        let metadata = file.metadata().map_err(|error| Error::io(path, error))?;
        Ok(Self { size: metadata.len(), modified: metadata.modified().ok() })
    }
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| Error::io(path, error))
}

impl WeightFile {
    /// `read` gets the file and its size.
    pub fn with_header(
        path: &Path,
        read: impl FnOnce(&File, u64) -> Result<Contents>,
    ) -> Result<Self> {
        let file = open(path)?;
        let identity = Identity::of(&file, path)?;
        Ok(Self { path: path.to_owned(), contents: read(&file, identity.size)?, identity })
    }

    /// Opens the file again for `load`. If the file has changed since its header was read, or changes
    /// meanwhile, that is the error: `load` may have read parts of two models.
    pub fn with_data<T>(&self, load: impl FnOnce(&OpenFile<'_>) -> Result<T>) -> Result<T> {
        let open = OpenFile { path: &self.path, file: open(&self.path)? };
        let check = || {
            if Identity::of(&open.file, &self.path)? != self.identity {
                let problem = "the file changed while the model was being loaded";
                return Err(Error::new(crate::ErrorKind::Format, problem).in_file(&self.path));
            }
            Ok(())
        };
        check()?;
        match load(&open) {
            // A file that has become shorter ends a read early.
            Err(error) if error.kind() != crate::ErrorKind::Io => Err(error),
            loaded => check().and(loaded),
        }
    }
}

/// A [`WeightFile`] whose tensors are being read.
pub(super) struct OpenFile<'a> {
    path: &'a Path,
    file: File,
}

impl OpenFile<'_> {
    /// Fills `bytes` with the entry's own, from `offset`.
    fn read_at(
        &self,
        entry: &Entry,
        offset: usize,
        bytes: &mut [u8],
        caller: &mut dyn Caller,
    ) -> Result<()> {
        let starts = (entry.start + offset as u64..).step_by(READ_BYTES);
        bytes.chunks_mut(READ_BYTES).zip(starts).try_for_each(|(piece, start)| {
            crate::system::read_at(&self.file, piece, start)
                .map_err(|error| Error::io(self.path, error))?;
            caller.check_interrupt()
        })
    }

    /// Reads a dense tensor to the staging's device, with no copy of the whole on the host.
    pub fn read_through(
        &self,
        staging: &mut Staging,
        entry: &Entry,
        (dtype, shape): (DType, &[usize]),
        caller: &mut dyn Caller,
    ) -> Result<Weight> {
        let tensor = Tensor::uninitialised(shape, dtype, staging.device(), Stream::DEFAULT)?;
        let read = |offset, bytes: &mut [u8]| self.read_at(entry, offset, bytes, caller);
        // SAFETY: the tensor is new on the default stream, and is contiguous.
        unsafe { staging.upload(tensor.location(), tensor.nbytes(), read) }?;
        Ok(Weight::Dense(tensor))
    }

    pub fn read(&self, entry: &Entry, caller: &mut dyn Caller) -> Result<Weight> {
        let mut read = |offset, bytes: &mut [u8]| self.read_at(entry, offset, bytes, caller);
        Ok(match &entry.stored {
            Stored::Dense(dtype, shape) => {
                Weight::Dense(Tensor::filled_by(shape, *dtype, |bytes| read(0, bytes))?)
            }
            Stored::Exponents(shape) => {
                Weight::Dense(Tensor::filled_by(shape, DType::BFloat16, |bytes| {
                    read(0, &mut bytes[..entry.bytes])?;
                    for at in (0..entry.bytes).rev() {
                        let wide = widen_exponent(bytes[at]).to_ne_bytes();
                        bytes[2 * at..][..2].copy_from_slice(&wide);
                    }
                    Ok(())
                })?)
            }
            Stored::Quantized(blocks) => {
                Weight::Quantized(QuantizedTensor::packed_from(blocks.clone(), read)?)
            }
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
    /// `entry` is one of the mapped file's, and is not asked for twice. It gives nothing for an entry
    /// whose bytes are no tensor as they lie.
    pub fn tensor(&self, entry: &Entry) -> Option<Result<Weight>> {
        let view = |shape: &[usize], dtype: DType| -> Result<Tensor> {
            let layout = Layout::contiguous(shape, dtype.itemsize())?;
            let data = self.0.as_mut_ptr().wrapping_add(entry.start as usize);
            let storage = Storage::on_host(data, Arc::clone(&self.0));
            // SAFETY: the header's ranges were checked to match their shapes, not to overlap, and to
            // lie within the file.
            Ok(unsafe { Tensor::from_parts(storage, layout, dtype) })
        };
        match &entry.stored {
            Stored::Dense(dtype, shape) => Some(view(shape, *dtype).map(Weight::Dense)),
            Stored::Exponents(_) => None,
            Stored::Quantized(blocks) => {
                Some(view(&[blocks.rows, blocks.row_bytes], DType::UInt8).map(|bytes| {
                    let blocks = blocks.clone();
                    Weight::Quantized(QuantizedTensor { bytes, blocks, as_in_file: true })
                }))
            }
        }
    }
}
