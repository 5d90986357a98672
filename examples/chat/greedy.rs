//! Chooses each token of an answer, and knows the tokens that end one.

use std::collections::BTreeSet;
use std::path::Path;

use anydevice::Tensor;
use serde_json::{Value, json};
use tokenizers::{Result, Tokenizer};

use crate::table::{Table, UNSUPPORTED};

/// The keys that change transformers' tokens without sampling, each with the value that does not.
fn neutral() -> Value {
    json!({
        "bad_words_ids": [],
        "begin_suppress_tokens": [],
        "constraints": null,
        "dola_layers": null,
        "encoder_no_repeat_ngram_size": 0,
        "encoder_repetition_penalty": 1,
        "exponential_decay_length_penalty": null,
        "force_words_ids": null,
        "forced_bos_token_id": null,
        "forced_eos_token_id": null,
        "guidance_scale": 1,
        "max_time": null,
        "min_length": 0,
        "min_new_tokens": 0,
        "no_repeat_ngram_size": 0,
        "num_beams": 1,
        "penalty_alpha": 0,
        "sequence_bias": null,
        "stop_strings": [],
        "suppress_tokens": [],
        "token_healing": false,
        "watermarking_config": null,
    })
}

const GGUF_END_KEYS: [&str; 6] = ["eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"];
/// Many GGUF files list only the base model's end token, so llama.cpp also stops at these texts.
const GGUF_END_TEXTS: &[&str] = &[
    "</s>",
    "<EOT>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<eos>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<\u{ff5c}end\u{2581}of\u{2581}sentence\u{ff5c}>",
    "[EOS]",
    "[EOT]",
    "_<EOT>",
];

pub struct Greedy {
    pub end_tokens: Vec<u32>,
    repetition_penalty: f32,
}

impl Greedy {
    pub fn for_gguf(metadata: &Table, words: &Tokenizer) -> Result<Self> {
        metadata.require(&json!({
            "general.sampling.penalty_repeat": 1,
            "tokenizer.ggml.suppress_tokens": [],
        }))?;
        let mut end_tokens: Vec<_> =
            GGUF_END_TEXTS.iter().filter_map(|text| words.token_to_id(text)).collect();
        for name in GGUF_END_KEYS {
            end_tokens.extend(metadata.tokens(&format!("tokenizer.ggml.{name}_token_id"))?);
        }
        Ok(Self { end_tokens, repetition_penalty: 1.0 })
    }

    pub fn for_safetensors(config: &Table, folder: &Path) -> Result<Self> {
        let file = Table::read_if_present(&folder.join("generation_config.json"))?;
        let table = file.as_ref().unwrap_or(config);
        table.require(&neutral())?;
        if table.text("cache_implementation")? == Some("quantized") {
            return Err(table.refusal("cache_implementation", UNSUPPORTED));
        }
        let mut end_tokens = table.tokens("eos_token_id")?;
        if end_tokens.is_empty() {
            end_tokens = config.tokens("eos_token_id")?;
        }
        let repetition_penalty = table.real("repetition_penalty", Some(1.0))? as f32;
        Ok(Self { end_tokens, repetition_penalty })
    }

    /// The likeliest token to follow `earlier`, which has the prompt and the answer so far.
    pub fn choose(&self, mut logits: Tensor, earlier: &[u32]) -> Result<u32> {
        let penalty = self.repetition_penalty;
        if penalty != 1.0 {
            let mut scores = logits.to_vec::<f32>()?;
            for &token in BTreeSet::from_iter(earlier) {
                let score = &mut scores[token as usize];
                *score = if *score < 0.0 { *score * penalty } else { *score / penalty };
            }
            logits = Tensor::from_vec(scores, logits.shape())?;
        }
        Ok(logits.argmax(..)?.item::<i64>()? as u32)
    }
}
