//! Finding the checkpoint in a model's folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::text::Quoted;
use crate::{Error, ErrorKind, Result};

/// The names of a checkpoint that is no variant, in the order in which transformers and diffusers look.
const USUAL: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
];

/// `path`, unless it is a folder. The usual names come first there, then a lone index of no variant,
/// and then a lone checkpoint of any name.
pub(super) fn checkpoint_at(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let listing = fs::read_dir(path).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut names: Vec<_> = listing
        .map_err(|error| Error::io(path, error))?
        .iter()
        .map(fs::DirEntry::file_name)
        .collect();
    // macOS leaves a hidden twin of each file in archives and on other systems' disks.
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    if let Some(usual) = USUAL.iter().find(|usual| names.iter().any(|name| name == *usual)) {
        return Ok(path.join(usual));
    }
    let named = |fits: &dyn Fn(&str) -> bool| {
        let fits = |name: &&OsString| fits(&name.to_string_lossy().to_ascii_lowercase());
        Vec::from_iter(names.iter().filter(fits))
    };
    let is_file = |name: &str| name.ends_with(".safetensors");
    let mut found = named(&|name| name.ends_with(".safetensors.index.json"));
    if found.is_empty() {
        found = named(&|name| is_index(name) || (is_file(name) && !is_shard(name)));
    }
    let has_index = !named(&is_index).is_empty();
    let stray_shards = named(&|name| is_file(name) && is_shard(name) && !has_index);
    let shown = |name: &OsString| Quoted(&name.to_string_lossy()).to_string();
    let problem = match (&found[..], &stray_shards[..]) {
        ([name], []) => return Ok(path.join(name)),
        ([first, second, ..], _) => format!(
            "there are several checkpoints, such as {} and {}; give the path of one",
            shown(first),
            shown(second)
        ),
        (_, [shard, ..]) => {
            format!("{} is a shard, but there is no index; is the folder complete?", shown(shard))
        }
        ([], []) => {
            let missing = "the folder has no .safetensors file";
            return Err(Error::io(path, io::Error::new(io::ErrorKind::NotFound, missing)));
        }
    };
    Err(Error::new(ErrorKind::InvalidArgument, problem).in_file(path))
}

/// Whether it is named as an index, perhaps of a variant, as `model.safetensors.index.fp16.json` is.
fn is_index(name: &str) -> bool {
    name.contains(".safetensors.") && name.contains(".index.") && name.ends_with(".json")
}

/// Whether it is named as one of several files, as `model-00001-of-00002.safetensors` is.
fn is_shard(name: &str) -> bool {
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    count.is_some_and(|count: u64| count > 1)
}
