//! Finding the checkpoint in a model's folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::text::Quoted;
use crate::{Error, ErrorKind, Result};

/// `path`, unless it is a folder. The usual two names come first there, in transformers' order, and
/// then a lone index or a lone file of any name.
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
    for usual in ["model.safetensors", "model.safetensors.index.json"] {
        if names.iter().any(|name| name == usual) {
            return Ok(path.join(usual));
        }
    }
    for ending in [".safetensors.index.json", ".safetensors"] {
        let fits = |name: &&std::ffi::OsString| {
            name.to_string_lossy().to_ascii_lowercase().ends_with(ending)
        };
        let found: Vec<_> = names.iter().filter(fits).collect();
        let shown = |number: usize| Quoted(&found[number].to_string_lossy()).to_string();
        let problem = match found[..] {
            [] => continue,
            [name] if !is_shard(&name.to_string_lossy()) => return Ok(path.join(name)),
            _ if is_shard(&found[0].to_string_lossy()) => {
                format!("{} is a shard, but there is no index; is the folder complete?", shown(0))
            }
            _ => format!(
                "there are several checkpoints, such as {} and {}; give the path of one",
                shown(0),
                shown(1)
            ),
        };
        return Err(Error::new(ErrorKind::InvalidArgument, problem).in_file(path));
    }
    let missing = io::Error::new(io::ErrorKind::NotFound, "the folder has no .safetensors file");
    Err(Error::io(path, missing))
}

/// Whether it is named as one of several files, as `model-00001-of-00002.safetensors` is.
fn is_shard(name: &str) -> bool {
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    count.is_some_and(|count: u64| count > 1)
}
