//! GGUF, llama.cpp's file format.

mod header;
mod metadata;
mod reader;
pub(crate) mod save;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

pub use self::metadata::MetadataValue;
pub use self::save::save_gguf;
use super::caller::RustCaller;
use super::checkpoint::Checkpoint;
use super::file::WeightFile;
use super::filter::Filter;
use super::{Caller, LoadOptions, Weight, load_tensors};
use crate::error::bail;
use crate::text::Quoted;
use crate::{Error, ErrorKind, Result};

type Metadata = BTreeMap<String, MetadataValue>;

/// What [`load_gguf`] gives.
///
/// ```
#[doc = sample_file!(gguf)]
/// let anydevice::Gguf { metadata, .. } = anydevice::load_gguf(path, Default::default())?;
/// assert_eq!(metadata["general.name"].as_str(), Some("tiny"));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gguf {
    /// Their shapes have the outermost axis first, so a weight is (out, in).
    pub tensors: BTreeMap<String, Weight>,
    /// The model's settings and tokenizer, by keys such as `llama.block_count`.
    pub metadata: BTreeMap<String, MetadataValue>,
}

/// Loads a GGUF file, or a split model from the first of its files. Quantized tensors stay
/// quantized, on every device.
///
/// ```
#[doc = sample_file!(gguf)]
/// let model = anydevice::load_gguf(path, Default::default())?;
/// assert_eq!(model.tensors["head.weight"].shape(), [2]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// If a file cannot be read, is damaged or changes during the load; if a name in `only` or `device_map`
/// is misspelt; if a device is not available or has too small a budget; or if a tensor's type is neither
/// a float, an integer nor a [`QuantizedFormat`](crate::QuantizedFormat).
pub fn load_gguf(path: impl AsRef<Path>, options: LoadOptions<'_>) -> Result<Gguf> {
    load(path.as_ref(), options, &mut RustCaller)
}

pub(crate) fn load(path: &Path, options: LoadOptions<'_>, caller: &mut dyn Caller) -> Result<Gguf> {
    let (checkpoint, metadata) = open(path, &options, caller)?;
    Ok(Gguf { tensors: load_tensors(&checkpoint, &options, caller)?, metadata })
}

/// Whether a file is GGUF, by its name or else its first bytes. Ollama's files have no suffix.
#[cfg(feature = "config")]
pub(super) fn is_gguf(path: &Path) -> bool {
    use std::io::Read;

    let mut magic = [0; 4];
    path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("gguf"))
        || std::fs::File::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok_and(|()| &magic == b"GGUF")
}

/// Reads the header of each of a model's files, and gives the first one's metadata too.
pub(super) fn open(
    path: &Path,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<(Checkpoint, Metadata)> {
    let filter = &options.filter()?;
    let (first, metadata) = read_header(path, filter)?;
    let mut files = vec![first];
    for (part, number) in
        later_parts(path, &metadata).map_err(|error| error.in_file(path))?.zip(1..)
    {
        caller.check_interrupt()?;
        let (file, own) = read_header(&part, filter)?;
        let agree = |key: &str| own.get(key) == metadata.get(key);
        if own.get("split.no").and_then(MetadataValue::as_usize) != Some(number)
            || !agree("split.count")
            || !agree("split.tensors.count")
        {
            let problem =
                format!("this is not part {} of the same model as the first file", number + 1);
            return Err(Error::new(ErrorKind::Format, problem).in_file(&part));
        }
        files.push(file);
    }
    check_names(&files, &metadata).map_err(|error| error.in_file(path))?;
    Ok((Checkpoint::new(path, files, Vec::new(), &[], options)?, metadata))
}

/// Sees that the files have each of the model's tensors once.
fn check_names(files: &[WeightFile], metadata: &Metadata) -> Result<()> {
    let mut names = HashSet::new();
    let mut all = files.iter().flat_map(|file| file.contents.names());
    if let Some(name) = all.find(|&name| !names.insert(name)) {
        bail!(Format, "the tensor {} appears twice", Quoted(name));
    }
    let number = |key: &str| metadata.get(key).and_then(MetadataValue::as_usize);
    // llama.cpp, too, holds only a model of several files to the count.
    match number("split.tensors.count").filter(|_| number("split.count") > Some(1)) {
        Some(count) if count != names.len() => bail!(
            Format,
            "the model has {count} tensors, but its {} files hold {}; are they all of one download?",
            files.len(),
            names.len()
        ),
        _ => Ok(()),
    }
}

fn read_header(path: &Path, filter: &Filter<'_>) -> Result<(WeightFile, Metadata)> {
    let mut metadata = Metadata::new();
    let file = WeightFile::with_header(path, |file, size| {
        let header = header::read(file, size, filter).map_err(|error| error.in_file(path))?;
        metadata = header.metadata;
        Ok(header.contents)
    })?;
    Ok((file, metadata))
}

/// The other files of a split model, whose names end as `-00002-of-00003.gguf` does.
fn later_parts(path: &Path, metadata: &Metadata) -> Result<impl Iterator<Item = PathBuf>> {
    let number = |key: &str| metadata.get(key).and_then(MetadataValue::as_usize);
    let count = number("split.count").unwrap_or(1);
    let ending = move |part: usize| format!("-{part:05}-of-{count:05}.gguf");
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.strip_suffix(&ending(1)).filter(|_| number("split.no") == Some(0));
    if count > 1 && stem.is_none() {
        let problem = format!(
            "this is one of a model's {count} files; load the first, whose name must end with {}",
            ending(1)
        );
        return Err(Error::new(ErrorKind::InvalidArgument, problem));
    }
    let stem = stem.unwrap_or_default().to_owned();
    Ok((2..=count).map(move |part| path.with_file_name(stem.clone() + &ending(part))))
}

/// The start and the size of each tensor that these bytes of a file list.
#[cfg(fuzzing)]
pub fn gguf_ranges(file: &[u8]) -> Result<Vec<(u64, usize)>> {
    let header = header::read(std::io::Cursor::new(file), file.len() as u64, &Filter::default())?;
    Ok(header.contents.entries.iter().map(|entry| (entry.start, entry.bytes)).collect())
}
