//! Turns a prompt into the tokens that transformers, or for GGUF llama.cpp, would give the model.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{AddedToken, ModelWrapper, NormalizerWrapper, Result, Tokenizer};

use crate::table::{Table, UNSUPPORTED, read_text};
use crate::template;

/// Without add_bos_token, llama.cpp starts a text for SentencePiece and for these pre-tokenizers.
const STARTED: [&str; 7] =
    ["falcon3", "llama-bpe", "llama-v3", "llama3", "midm-2.0", "pixtral", "tekken"];
/// The value in tokenizer.ggml.token_type of a token that is neither special nor a byte.
const NORMAL: u8 = 1;
const NO_DEFAULT: &str = "none of those templates is named default";

pub fn read_tokenizer(path: &Path) -> Result<Tokenizer> {
    let words = read_text(path)?.parse::<Tokenizer>();
    let mut words = words.map_err(|error| format!("{}: {error}", path.display()))?;
    // Training leaves these two settings in the file, and transformers turns them off.
    words.with_truncation(None)?.with_padding(None);
    Ok(words)
}

fn encode(words: &Tokenizer, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
    match words.encode(text, add_special_tokens) {
        Ok(encoding) => Ok(encoding.get_ids().to_vec()),
        Err(error) => Err(format!("the tokenizer cannot encode the prompt: {error}").into()),
    }
}

pub fn for_gguf(prompt: &str, words: &Tokenizer, metadata: &Table) -> Result<Vec<u32>> {
    metadata.require(&json!({"tokenizer.ggml.add_eos_token": false}))?;
    let sentencepiece = metadata.text("tokenizer.ggml.model")? == Some("llama");
    let start = metadata.get("tokenizer.ggml.bos_token_id")?.or(sentencepiece.then_some(1));
    let end = metadata.get("tokenizer.ggml.eos_token_id")?.or(sentencepiece.then_some(2));
    let source = metadata.text("tokenizer.chat_template")?;
    let text = match source {
        Some(source) => {
            let texts = [("bos_token", start), ("eos_token", end)]
                .into_iter()
                .filter_map(|(name, token)| Some((name.into(), words.id_to_token(token?)?)));
            template::render(source, prompt, texts.collect())?
        }
        None if metadata.has("tokenizer.chat_templates") => {
            return Err(metadata.refusal("tokenizer.chat_templates", NO_DEFAULT));
        }
        None => prompt.into(),
    };
    // Where the file has no vocabulary, tokenizer.json says how a plain text starts.
    let vocabulary = metadata.values.get("tokenizer.ggml.tokens");
    let starts = metadata.get::<bool>("tokenizer.ggml.add_bos_token")?;
    let mut tokens =
        encode(words, &text, source.is_none() && starts.is_none() && vocabulary.is_none())?;
    let splitter = metadata.text("tokenizer.ggml.pre")?.unwrap_or_default();
    if starts.unwrap_or(sentencepiece || STARTED.contains(&splitter)) {
        let start =
            start.ok_or_else(|| metadata.refusal("tokenizer.ggml.bos_token_id", UNSUPPORTED))?;
        if tokens.first() != Some(&start) {
            tokens.insert(0, start);
        }
    }
    if let Some((vocabulary, kinds)) =
        vocabulary.zip(metadata.values.get("tokenizer.ggml.token_type"))
    {
        for &token in &tokens {
            let text = words.id_to_token(token).unwrap_or_default();
            if kinds[token as usize] == NORMAL && vocabulary[token as usize] != text {
                let problem =
                    format!("{} has another token {token} than {text:?}", metadata.origin);
                return Err(format!("the tokenizer belongs to another model: {problem}").into());
            }
        }
    }
    Ok(tokens)
}

/// Takes the tokenizer's settings from the first of `folders` that has any.
pub fn for_safetensors(
    prompt: &str,
    words: &mut Tokenizer,
    folders: [&Path; 2],
) -> Result<Vec<u32>> {
    let names = ["tokenizer_config.json", "chat_template.jinja"];
    let has_any = |folder: &&Path| names.iter().any(|name| folder.join(name).exists());
    let folder = folders.into_iter().find(has_any).unwrap_or(folders[0]);
    let config = Table::read_if_present(&folder.join(names[0]))?;
    let config = config.unwrap_or_else(|| Table::new(names[0], Map::new()));
    config.require(&json!({"split_special_tokens": false}))?;
    let mut defaults = Map::new();
    if config.text("tokenizer_class")?.is_some_and(|class| class.starts_with("LlamaTokenizer")) {
        for (key, text) in [("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")] {
            defaults.extend(words.token_to_id(text).map(|_| (key.into(), text.into())));
        }
        set_prefix_space(words, &config)?;
    }
    let special = add_special_tokens(words, &config, folder, defaults)?;
    match find_template(&config, folder)? {
        Some(source) => encode(words, &template::render(&source, prompt, special)?, false),
        None => encode(words, prompt, true),
    }
}

/// For SentencePiece, `legacy` and `add_prefix_space` say which pieces start with a space.
fn set_prefix_space(words: &mut Tokenizer, config: &Table) -> Result<()> {
    if matches!(words.get_model(), ModelWrapper::BPE(model) if model.byte_fallback) {
        let scheme = match (config.get("add_prefix_space")?, config.get("legacy")?) {
            (Some(false), _) => PrependScheme::Never,
            (_, Some(true)) => PrependScheme::Always,
            _ => PrependScheme::First,
        };
        words.with_normalizer(None::<NormalizerWrapper>);
        words.with_pre_tokenizer(Some(Metaspace::new('\u{2581}', scheme, false)));
    }
    Ok(())
}

/// A token is written as its text, or as an object with the text as its content.
fn added_token(value: &Value, special: bool) -> Option<AddedToken> {
    let special = special || value["special"] == true;
    Some(AddedToken {
        content: value.as_str().or(value["content"].as_str())?.into(),
        single_word: value["single_word"] == true,
        lstrip: value["lstrip"] == true,
        rstrip: value["rstrip"] == true,
        normalized: value["normalized"].as_bool().unwrap_or(!special),
        special,
    })
}

/// Adds the tokens that the settings name to `words`, and gives those that a template sees.
fn add_special_tokens(
    words: &mut Tokenizer,
    config: &Table,
    folder: &Path,
    mut values: Map<String, Value>,
) -> Result<BTreeMap<String, String>> {
    values.extend(config.values.clone());
    if let Some(listed) = config.get::<BTreeMap<u32, Value>>("added_tokens_decoder")? {
        let tokens: Vec<_> = listed.values().filter_map(|one| added_token(one, false)).collect();
        words.add_tokens(&tokens);
    // As in transformers, the older file counts only where added_tokens_decoder is absent.
    } else if let Some(older) = Table::read_if_present(&folder.join("special_tokens_map.json"))? {
        values.extend(older.values);
    }
    let mut tokens = Vec::new();
    for key in ["additional_special_tokens", "extra_special_tokens"] {
        match values.remove(key) {
            Some(Value::Object(named)) => values.extend(named),
            Some(Value::Array(unnamed)) => tokens.extend(unnamed),
            _ => {}
        }
    }
    values.retain(|key, _| key.ends_with("_token"));
    let present = words.get_added_vocabulary().get_vocab();
    let tokens = values.values().chain(&tokens).filter_map(|value| added_token(value, true));
    let absent: Vec<_> = tokens.filter(|token| !present.contains_key(&token.content)).collect();
    words.add_tokens(&absent);
    let text = |(key, value)| Some((key, added_token(&value, true)?.content));
    Ok(values.into_iter().filter_map(text).collect())
}

fn find_template(config: &Table, folder: &Path) -> Result<Option<String>> {
    let file = folder.join("chat_template.jinja");
    if file.exists() {
        return read_text(&file).map(Some);
    }
    let found = match config.values.get("chat_template") {
        None => return Ok(None),
        Some(Value::Array(entries)) => (entries.iter().rfind(|entry| entry["name"] == "default"))
            .and_then(|entry| entry["template"].as_str()),
        Some(value) => value.as_str().or(value["default"].as_str()),
    };
    Ok(Some(found.ok_or_else(|| config.refusal("chat_template", NO_DEFAULT))?.into()))
}
