//! A model that is split over several files, and the index that lists them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path};

use serde::Deserialize;

use super::file::WeightFile;
use crate::Result;
use crate::files::{self, Fault};
use crate::text::Quoted;

#[derive(Deserialize)]
#[serde(expecting = "a safetensors index")]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// The one file at `path`, or those that it lists if it is an index.
pub(super) fn open(path: &Path) -> Result<Vec<WeightFile>> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Ok(vec![WeightFile::open(path)?]);
    }
    let refuse = |message| Err(Fault { line: None, message }.in_file(path));
    let index: Index =
        serde_json::from_str(&files::read_text(path)?).map_err(|e| Fault::from(e).in_file(path))?;
    let mut shards = BTreeMap::<_, HashSet<_>>::new();
    for (tensor, shard) in &index.weight_map {
        shards.entry(shard).or_default().insert(tensor.as_str());
    }
    let mut files = Vec::new();
    for (shard, mut listed) in shards {
        if !Path::new(shard)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return refuse(format!("shard {} is outside the index's folder", Quoted(shard)));
        }
        let mut file = WeightFile::open(&path.with_file_name(shard))?;
        // Where two shards hold a tensor, the index says which counts.
        file.entries.retain(|entry| {
            listed.remove(entry.name.as_str()) || !index.weight_map.contains_key(&entry.name)
        });
        if let Some(missing) = listed.into_iter().min() {
            return refuse(format!(
                "{} is listed in {}, which does not hold it",
                Quoted(missing),
                Quoted(shard)
            ));
        }
        files.push(file);
    }
    Ok(files)
}
