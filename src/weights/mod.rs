//! Loading a model's weights.

mod caller;
mod file;
mod filter;
mod folder;
pub(crate) mod gguf;
#[cfg(feature = "config")]
pub(crate) mod placing;
mod safetensors;
mod shards;

use std::collections::{BTreeMap, HashMap, hash_map};
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

pub(crate) use self::caller::Caller;
use self::file::{Entry, Stored, WeightFile};
use self::filter::Filter;
pub use self::gguf::{Gguf, MetadataValue, load_gguf};
use crate::error::bail;
use crate::runtime::Staging;
use crate::text::{Printable, Quoted};
use crate::{DType, Device, QuantizedTensor, Result, Tensor};

/// A load that takes longer shows a progress bar, if standard error is a terminal.
const PATIENCE: Duration = Duration::from_millis(500);

/// One tensor of a GGUF file. Every type that can be read is one of these two, so a model can match
/// on it in full.
#[derive(Clone, Debug)]
pub enum Weight {
    /// One element for each value.
    Dense(Tensor),
    /// Blocks.
    Quantized(QuantizedTensor),
}

impl Weight {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(own) => own.shape(),
            Self::Quantized(own) => own.shape(),
        }
    }

    /// Where the values are.
    pub fn device(&self) -> Device {
        match self {
            Self::Dense(own) => own.device(),
            Self::Quantized(own) => own.device(),
        }
    }

    fn converted(self, cast: Option<DType>, device: Device) -> Result<Self> {
        Ok(match self {
            Self::Dense(own) => Self::Dense(own.astype(cast.unwrap_or(own.dtype()))?.to(device)?),
            Self::Quantized(own) => Self::Quantized(own.to(device)?),
        })
    }
}

/// The options of [`load_safetensors`] and [`load_gguf`]. By default every tensor is read into the host's memory.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions<'a> {
    #[cfg(feature = "config")]
    config: Option<&'a crate::DeviceConfig>,
    mmap: bool,
    dtype: Option<DType>,
    only: Option<Vec<String>>,
    lifetime: PhantomData<&'a ()>,
}

impl<'a> LoadOptions<'a> {
    /// Puts each tensor where `device_map` says, and the rest on the selected device. A strategy
    /// follows [its plan](crate::DeviceConfig::plan). Nothing is loaded unless everything fits in `max_memory`.
    #[cfg(feature = "config")]
    #[must_use]
    pub fn config(self, config: &'a crate::DeviceConfig) -> Self {
        Self { config: Some(config), ..self }
    }

    /// Maps the files copy-on-write, so CPU tensors are read only when used, and count against no
    /// budget. `disk` in a `device_map` needs this. Products with a mapped quantized weight are slower,
    /// since it must be repacked for each.
    ///
    /// # Safety
    ///
    /// Nothing changes or truncates the files while a tensor from them is alive.
    #[must_use]
    pub unsafe fn mmap(self) -> Self {
        Self { mmap: true, ..self }
    }

    /// Casts the float tensors to this float dtype, on the host. A tensor that is cast is not mapped.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Loads only these modules or tensors, which are matched as the keys of a `device_map` are. A
    /// name that matches nothing gets a `log` warning.
    #[must_use]
    pub fn only(self, modules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(modules.into_iter().map(Into::into).collect()), ..self }
    }

    /// The filter of `only`, if the options are valid.
    fn filter(&self) -> Result<Filter<'_>> {
        if let Some(dtype) = self.dtype.filter(|dtype| !dtype.has_fractions()) {
            bail!(DType, "dtype casts the float tensors, so it must be a float dtype, not {dtype}");
        }
        Ok(Filter::new(self.only.as_deref()))
    }

    /// The tensors of the checkpoint at `path`, after a warning for each name in `only` that has none.
    fn entries_of<'f>(
        &self,
        path: &Path,
        files: &'f [WeightFile],
        caller: &mut dyn Caller,
    ) -> Result<Vec<&'f Entry>> {
        let entries: Vec<_> = files.iter().flat_map(|file| &file.entries).collect();
        for module in self.filter()?.unmatched(entries.iter().map(|entry| entry.name.as_str())) {
            let (path, module) = (path.to_string_lossy(), Quoted(module));
            caller.warn(&format!(
                "{}: only lists {module}, which matches no tensor",
                Printable(&path)
            ))?;
        }
        Ok(entries)
    }

    /// The device of each entry, once it is known that all of them can go there.
    #[cfg_attr(not(feature = "config"), allow(unused_variables))]
    fn devices(&self, entries: &[&Entry], caller: &mut dyn Caller) -> Result<Vec<Device>> {
        #[cfg(feature = "config")]
        if let Some(config) = self.config {
            return placing::place(entries, config, self, caller);
        }
        Ok(vec![Device::CPU; entries.len()])
    }
}

/// Loads a safetensors file, a sharded model from its `.safetensors.index.json`, or the one of those
/// that a model's folder holds. A tensor that the index lists but no shard holds is left out, with a `log` warning.
///
/// ```no_run
/// use anydevice::{LoadOptions, load_safetensors};
///
/// let weights = load_safetensors("model.safetensors", LoadOptions::default())?;
/// println!("{:?}", weights["embeddings.word_embeddings.weight"]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// If a file cannot be read, is damaged or holds a dtype that is not a [`DType`]; or
/// if the config names a strategy or a device that is not available, or has too small a budget.
pub fn load_safetensors(
    path: impl AsRef<Path>,
    options: LoadOptions<'_>,
) -> Result<BTreeMap<String, Tensor>> {
    load(path.as_ref(), options, &mut caller::RustCaller)
}

pub(crate) fn load(
    path: &Path,
    options: LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<BTreeMap<String, Tensor>> {
    let (filter, path) = (options.filter()?, &folder::checkpoint_at(path)?);
    let files = shards::open(path, &filter, caller)?;
    let dense = |(name, weight)| match weight {
        Weight::Dense(tensor) => Some((name, tensor)),
        // The format has no such tensors.
        Weight::Quantized(_) => None,
    };
    Ok(load_files(path, &files, &options, caller)?.into_iter().filter_map(dense).collect())
}

/// Loads the tensors of the checkpoint at `path`, whose headers have been read.
fn load_files(
    path: &Path,
    files: &[WeightFile],
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<BTreeMap<String, Weight>> {
    let entries = options.entries_of(path, files, caller)?;
    let mut devices =
        options.devices(&entries, caller).map_err(|error| error.in_file(path))?.into_iter();

    let total = entries.iter().map(|entry| entry.bytes as u64).sum();
    let style = ProgressStyle::with_template("loading weights {wide_bar} {bytes}/{total_bytes}");
    let progress = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
        .with_finish(ProgressFinish::AndClear)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let mut patient = true;

    let mut tensors = BTreeMap::new();
    let mut stagings = HashMap::new();
    for file in files {
        let open = file.reopen()?;
        // SAFETY: whoever set `mmap` has promised that the file will not change.
        let mapping = options.mmap.then(|| unsafe { open.map() }).transpose()?;
        for (entry, device) in file.entries.iter().zip(&mut devices) {
            caller.check_interrupt()?;
            let cast = entry.cast(options.dtype).map(|(_, wanted)| wanted);
            let staging = match stagings.entry(device) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(new) => new.insert(Staging::new(device)?),
            };
            let converted = |own: Weight| own.converted(cast, device);
            let tensor = match (staging, &entry.stored, &mapping) {
                (Some(staging), Stored::Dense(dtype, shape), _) if cast.is_none() => {
                    open.read_through(staging, entry, (*dtype, shape), caller)
                }
                (_, _, Some(mapping)) => mapping.tensor(entry).and_then(converted),
                (_, _, None) => open.read(entry, caller).and_then(converted),
            };
            tensors.insert(entry.name.clone(), tensor.map_err(|e| e.within(Quoted(&entry.name)))?);
            progress.inc(entry.bytes as u64);
            if patient && progress.elapsed() > PATIENCE {
                patient = false;
                progress.set_draw_target(ProgressDrawTarget::stderr());
            }
        }
    }
    stagings.values().flatten().try_for_each(Staging::wait)?;
    Ok(tensors)
}
