//! Finds the files that Hugging Face's own tools have downloaded.

use std::path::PathBuf;
use std::{env, fs};

/// The cache's folder for the main branch of a model, which may hold only some of its files.
pub fn snapshot(name: &str) -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from);
    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = folder("HF_HOME").or_else(|| Some(cache?.join("huggingface")));
    let hub = folder("HF_HUB_CACHE").or_else(|| Some(home?.join("hub")))?;
    let model = hub.join(format!("models--{}", name.replace('/', "--")));
    let revision = fs::read_to_string(model.join("refs/main")).ok()?;
    Some(model.join("snapshots").join(revision.trim()))
}

/// The downloaded `model.safetensors` of a model, which must have `companions` beside it.
pub fn cached_weights(name: &str, companions: &[&str]) -> Result<PathBuf, String> {
    let find = || {
        let weights = snapshot(name)?.join("model.safetensors");
        let complete = companions.iter().all(|name| weights.with_file_name(name).exists());
        (complete && weights.exists()).then_some(weights)
    };
    find().ok_or_else(|| {
        let files = companions.join(" ");
        format!("no weights; pass --model, or run: hf download {name} model.safetensors {files}")
    })
}
