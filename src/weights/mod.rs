//! Loading and saving a model's weights.

mod caller;
mod cast;
mod checkpoint;
mod file;
mod filter;
mod folder;
pub(crate) mod gguf;
mod json;
mod output;
#[cfg(feature = "config")]
pub(crate) mod placing;
mod safetensors;
pub(crate) mod save_safetensors;
mod scales;
mod shards;

use std::collections::{BTreeMap, HashMap, hash_map};
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

pub(crate) use self::caller::Caller;
use self::checkpoint::Checkpoint;
use self::file::Entry;
use self::filter::Filter;
pub use self::gguf::{Gguf, MetadataValue, load_gguf, save_gguf};
pub use self::save_safetensors::save_safetensors;
use crate::error::bail;
use crate::runtime::Staging;
use crate::text::Quoted;
use crate::{DType, Device, Result, Tensor, Weight};

/// A load that takes longer shows a progress bar, if standard error is a terminal.
const PATIENCE: Duration = Duration::from_millis(500);

/// The options of [`load_safetensors`] and [`load_gguf`]. By default every tensor is read into the host's memory.
///
/// ```
#[doc = sample_file!(safetensors)]
/// use anydevice::{DType, LoadOptions, load_safetensors};
///
/// let options = LoadOptions::default().only(["head"]).dtype(DType::BFloat16);
/// assert_eq!(load_safetensors(path, options)?["head.weight"].dtype(), DType::BFloat16);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LoadOptions<'a> {
    #[cfg(feature = "config")]
    config: Option<&'a crate::DeviceConfig>,
    device: Option<Device>,
    mmap: bool,
    dtype: Option<DType>,
    only: Option<Vec<String>>,
    /// Set for a plan, whose files need not have their tensors' bytes.
    headers_suffice: bool,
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

    /// Puts every tensor on this device, in place of a config.
    #[must_use]
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Maps the files copy-on-write, so CPU tensors are read only when used, and count against no
    /// budget. `disk` in a `device_map` needs this. Products with a mapped quantized weight are slower,
    /// since it keeps the file's layout.
    ///
    /// # Safety
    ///
    /// Nothing changes or truncates the files while a tensor from them is alive.
    #[must_use]
    pub unsafe fn mmap(self) -> Self {
        Self { mmap: true, ..self }
    }

    /// Casts the float tensors to this float dtype, on the host. A tensor that is cast is not mapped.
    ///
    /// An FP8 weight is multiplied by its scales, which are then left out. In a quantized format that
    /// is not understood, both stay as the file has them. A finite value that the dtype cannot hold is
    /// an error.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Loads only these modules or tensors, which are matched as the keys of a `device_map` are. A
    /// name that matches nothing is an error.
    #[must_use]
    pub fn only(self, modules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(modules.into_iter().map(Into::into).collect()), ..self }
    }

    /// The filter of `only`, if the options are valid.
    fn filter(&self) -> Result<Filter<'_>> {
        if let Some(dtype) = self.dtype.filter(|dtype| !dtype.has_fractions()) {
            bail!(DType, "dtype casts the float tensors, so it must be a float dtype, not {dtype}");
        }
        Ok(Filter::new(self.only.as_deref(), self.dtype.is_some(), self.headers_suffice))
    }

    /// The device of each entry, once it is known that all of them can go there.
    #[cfg_attr(not(feature = "config"), allow(unused_variables))]
    fn devices(&self, checkpoint: &Checkpoint, caller: &mut dyn Caller) -> Result<Vec<Device>> {
        #[cfg(feature = "config")]
        match (self.config, self.device) {
            (Some(_), Some(_)) => bail!(InvalidArgument, "give a config or a device, not both"),
            (Some(config), None) => return placing::by_config(checkpoint, config, self, caller),
            (None, Some(device)) => return placing::on_device(checkpoint, device, self),
            (None, None) => {}
        }
        let device = crate::runtime::open(self.device.unwrap_or(Device::CPU))?;
        Ok(vec![device; checkpoint.entries().count()])
    }
}

/// Loads a safetensors file, a sharded model from its `.safetensors.index.json`, or the one of those
/// that a model's folder holds. A tensor that the index lists but no shard holds is left out, with a `log` warning.
///
/// ```
#[doc = sample_file!(safetensors)]
/// let weights = anydevice::load_safetensors(path, Default::default())?;
/// assert_eq!(weights["head.weight"].to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// If a file cannot be read, is damaged or holds a dtype that is not a [`DType`]; if it changes
/// during the load; if a name in `only` or `device_map` is misspelt; or if a device is not available
/// or has too small a budget.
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
    let checkpoint = shards::open(&folder::checkpoint_at(path)?, &options, caller)?;
    let weights = load_tensors(&checkpoint, &options, caller)?.into_iter();
    // The format has no quantized tensors.
    Ok(weights.filter_map(|(name, weight)| Some((name, weight.into_dense()?))).collect())
}

/// `weight`, which is on the host as its file has it, after the cast that `entry` is to get.
fn cast(
    checkpoint: &Checkpoint,
    entry: &Entry,
    weight: Weight,
    caller: &mut dyn Caller,
) -> Result<Weight> {
    let (Some(cast), Weight::Dense(tensor)) = (&entry.cast, &weight) else { return Ok(weight) };
    let scales = match &cast.scale {
        Some(scale) => checkpoint.files[scale.file]
            .with_data(|file| file.read(&scale.entry, caller))?
            .into_dense(),
        None => None,
    };
    cast.apply(tensor, scales).map(Weight::Dense)
}

fn load_tensors(
    checkpoint: &Checkpoint,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<BTreeMap<String, Weight>> {
    let devices = options.devices(checkpoint, caller);
    let mut devices = devices.map_err(|error| error.in_file(&checkpoint.path))?.into_iter();

    let total = checkpoint.entries().map(|entry| entry.bytes as u64).sum();
    let style = ProgressStyle::with_template("loading weights {wide_bar} {bytes}/{total_bytes}");
    let progress = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
        .with_finish(ProgressFinish::AndClear)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let mut patient = true;

    let mut tensors = BTreeMap::new();
    let mut stagings = HashMap::new();
    for file in &checkpoint.files {
        file.with_data(|open| {
            // SAFETY: whoever set `mmap` has promised that the file will not change.
            let mapping = options.mmap.then(|| unsafe { open.map() }).transpose()?;
            for (entry, device) in file.contents.entries.iter().zip(&mut devices) {
                caller.check_interrupt()?;
                let staging = match stagings.entry(device) {
                    hash_map::Entry::Occupied(known) => known.into_mut(),
                    hash_map::Entry::Vacant(new) => new.insert(Staging::new(device)?),
                };
                let weight = match (staging, entry.dense(), entry.is_converted()) {
                    (Some(staging), Some(dense), false) => {
                        open.read_through(staging, entry, dense, caller)
                    }
                    _ => (mapping.as_ref().and_then(|mapping| mapping.tensor(entry)))
                        .unwrap_or_else(|| open.read(entry, caller))
                        .and_then(|weight| cast(checkpoint, entry, weight, caller)?.to(device)),
                };
                let weight = weight.map_err(|error| error.within(Quoted(&entry.name)))?;
                tensors.insert(entry.name.clone(), weight);
                progress.inc(entry.bytes as u64);
                if patient && progress.elapsed() > PATIENCE {
                    patient = false;
                    progress.set_draw_target(ProgressDrawTarget::stderr());
                }
            }
            Ok(())
        })?;
    }
    stagings.values().flatten().try_for_each(Staging::wait)?;
    Ok(tensors)
}
