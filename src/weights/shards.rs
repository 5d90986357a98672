//! A model that is split over several files, and the index that lists them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path};

use super::checkpoint::Checkpoint;
use super::file::Entry;
use super::safetensors::read_header;
use super::{Caller, LoadOptions, json};
use crate::Result;
use crate::error::bail;
use crate::files::{self, Fault};
use crate::text::Quoted;

const MAX_INDEX_BYTES: u64 = 256 << 20;
/// About as many as those bytes hold, with names of the usual length.
const MAX_TENSORS: usize = 1 << 21;

/// The shard of each tensor.
fn read_index(text: &str) -> Result<BTreeMap<String, String>> {
    let mut listed = None;
    json::for_each_member(text.as_bytes(), |key, value| {
        listed = if key == "weight_map" { Some(value) } else { listed };
        Ok(())
    })?;
    let Some(listed) = listed else { bail!(Format, "this is no index, as it has no weight_map") };
    let mut weight_map = BTreeMap::new();
    json::for_each_member(listed.get().as_bytes(), |name, value| {
        if weight_map.len() == MAX_TENSORS {
            bail!(Format, "it is over the limit of {MAX_TENSORS} tensors");
        }
        let shard = json::parse(&name, value)?;
        weight_map.insert(name, shard);
        Ok(())
    })
    .map_err(|error| error.within("weight_map"))?;
    Ok(weight_map)
}

/// The one file at `path`, or if it is an index, those that hold a tensor which is to be loaded.
pub(super) fn open(
    path: &Path,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Checkpoint> {
    let filter = &options.filter()?;
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Checkpoint::new(path, vec![read_header(path, filter)?], Vec::new(), &[], options);
    }
    let mut weight_map =
        read_index(&files::read_text(path, MAX_INDEX_BYTES)?).map_err(|e| e.in_file(path))?;
    let skipped = weight_map.extract_if(.., |name, _| !filter.admits(name));
    let skipped = skipped.map(|(name, _)| name).collect();
    let shards: BTreeSet<_> = weight_map.values().collect();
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
        for Entry { name, .. } in &file.contents.entries {
            let holder = holders.entry(name.clone()).or_insert(shard);
            if weight_map.get(name) != Some(*holder) {
                *holder = shard;
            }
        }
    }
    for (&shard, file) in shards.iter().zip(&mut files) {
        file.contents.entries.retain(|entry| holders[&entry.name] == shard);
    }

    let missing = weight_map.keys().filter(|name| !holders.contains_key(*name));
    let missing: Vec<_> = missing.map(String::as_str).collect();
    if let [name, others @ ..] = &missing[..] {
        let others = match others.len() {
            0 => String::new(),
            count => format!(", and so are {count} more"),
        };
        let (name, shard) = (Quoted(name), Quoted(&weight_map[*name]));
        let message =
            format!("{name} is listed in {shard}, but no shard holds it; it is left out{others}");
        caller.warn(&Fault { line: None, message }.in_file(path).to_string())?;
    }
    Checkpoint::new(path, files, skipped, &missing, options)
}
