//! A model that is split over several files, and the index that lists them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path};

use serde::Deserialize;

use super::Caller;
use super::file::{Entry, WeightFile};
use super::filter::Filter;
use super::safetensors::read_header;
use crate::Result;
use crate::files::{self, Fault};
use crate::text::Quoted;

#[derive(Deserialize)]
#[serde(expecting = "a safetensors index")]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// Room for about two million tensors.
const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The one file at `path`, or if it is an index, those that hold a tensor which `filter` admits.
pub(super) fn open(
    path: &Path,
    filter: &Filter<'_>,
    caller: &mut dyn Caller,
) -> Result<Vec<WeightFile>> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Ok(vec![read_header(path, filter)?]);
    }
    let text = files::read_text(path, MAX_INDEX_BYTES)?;
    let mut index: Index = serde_json::from_str(&text).map_err(|e| Fault::from(e).in_file(path))?;
    index.weight_map.retain(|name, _| filter.admits(name));
    let shards: BTreeSet<_> = index.weight_map.values().collect();
    let mut files = Vec::new();
    for shard in &shards {
        if !Path::new(shard)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            let message = format!("shard {} is outside the index's folder", Quoted(shard));
            return Err(Fault { line: None, message }.in_file(path));
        }
        caller.check_interrupt()?;
        files.push(read_header(&path.with_file_name(shard), filter)?);
    }

    // Where several shards hold a tensor, the one that the index names counts, or else the last.
    let mut holders = HashMap::new();
    for (&shard, file) in shards.iter().zip(&files) {
        for Entry { name, .. } in &file.entries {
            let holder = holders.entry(name.clone()).or_insert(shard);
            if index.weight_map.get(name) != Some(*holder) {
                *holder = shard;
            }
        }
    }
    for (&shard, file) in shards.iter().zip(&mut files) {
        file.entries.retain(|entry| holders[&entry.name] == shard);
    }

    let mut stale = index.weight_map.iter().filter(|(name, _)| !holders.contains_key(*name));
    if let Some((name, shard)) = stale.next() {
        let others = match stale.count() {
            0 => String::new(),
            count => format!(", and so are {count} more"),
        };
        let (name, shard) = (Quoted(name), Quoted(shard));
        let message =
            format!("{name} is listed in {shard}, but no shard holds it; it is left out{others}");
        caller.warn(&Fault { line: None, message }.in_file(path).to_string())?;
    }
    Ok(files)
}
