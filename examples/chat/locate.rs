//! Finds the model that --model names, on disk or in the cache of the Hugging Face hub.

use std::path::{Path, PathBuf};

use crate::hub;

fn is_hub_name(name: &str) -> bool {
    let word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let valid = |part: &str| {
        part.starts_with(word) && part.chars().all(|letter| word(letter) || ".-".contains(letter))
    };
    let lower = name.to_ascii_lowercase();
    name.split_once('/').is_some_and(|(owner, model)| valid(owner) && valid(model))
        && ![".gguf", ".json", ".safetensors"].iter().any(|suffix| lower.ends_with(suffix))
}

pub fn model(path: &Path, needs_tokenizer: bool) -> Result<PathBuf, String> {
    if path.exists() {
        return Ok(path.into());
    }
    let absent = format!("there is no file or folder {path:?}");
    let Some(name) = path.to_str().filter(|name| is_hub_name(name)) else {
        return Err(format!("{absent}; a hub name looks like owner/model"));
    };
    let complete = |folder: &PathBuf| {
        let has = |file| folder.join(file).exists();
        has("config.json")
            && (has("model.safetensors") || has("model.safetensors.index.json"))
            && (!needs_tokenizer || has("tokenizer.json") && has("tokenizer_config.json"))
    };
    hub::snapshot(name).filter(complete).ok_or_else(|| {
        let files = r#"--include "*.json" --include "*.jinja" --include "model*.safetensors""#;
        let advice = format!("for a model on the hub, run: hf download {name} {files}");
        format!("{absent}, and the hub's cache has no complete model of that name; {advice}")
    })
}
