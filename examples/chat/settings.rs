//! The model's sizes and constants. A setting that llama.rs would not honour is refused.

use anydevice::DType;
use anydevice::ops::Activation;
use serde_json::{Value, json};
use tokenizers::Result;

use crate::table::{Table, UNSUPPORTED};

const ONLY_LLAMA: &str = "this example runs only Llama models";

/// The other keys of config.json that change transformers' result, each with the value that does
/// not.
fn config_neutral() -> Value {
    json!({
        "attention_bias": false,
        "attention_chunk_size": null,
        "auto_map": null,
        "is_causal": true,
        "layer_types": null,
        "mlp_bias": false,
        "num_local_experts": 0,
        "partial_rotary_factor": 1,
        "per_layer_config": null,
        "quantization_config": null,
        "sliding_window": null,
    })
}

/// A GGUF key under "llama." is refused unless this object or `GGUF_KNOWN` has it.
fn gguf_neutral() -> Value {
    json!({
        "llama.attention.causal": true,
        "llama.attention.sliding_window": 0,
        "llama.expert_count": 0,
        "llama.expert_used_count": 0,
        "llama.rope.scaling.attn_factor": 1,
    })
}

const GGUF_KNOWN: &[&str] = &[
    "llama.attention.head_count",
    "llama.attention.head_count_kv",
    "llama.attention.key_length",
    "llama.attention.layer_norm_rms_epsilon",
    "llama.attention.value_length",
    "llama.block_count",
    "llama.context_length",
    "llama.embedding_length",
    "llama.feed_forward_length",
    "llama.rope.dimension_count",
    "llama.rope.freq_base",
    "llama.rope.scale_linear",
    "llama.rope.scaling.factor",
    "llama.rope.scaling.type",
    // The rest change nothing in a model that is not refused for another key.
    "llama.rope.scaling.finetuned",
    "llama.rope.scaling.original_context_length",
    "llama.tensor_data_layout",
    "llama.vocab_size",
];

pub struct Settings {
    pub layers: usize,
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub eps: f64,
    pub activation: Activation,
    pub rope_base: f64,
    /// Linear rope scaling divides each position by this.
    pub rope_scale: f64,
    pub interleaved: bool,
    /// The most tokens in a text.
    pub context: usize,
    /// Whether the embedding and the head may stand in for each other.
    pub tied: bool,
    pub cache_dtype: DType,
}

impl Settings {
    /// Reads transformers' config.json.
    pub fn from_config(config: &Table) -> Result<Self> {
        if config.text("model_type")? != Some("llama") {
            return Err(config.refusal("model_type", ONLY_LLAMA));
        }
        let classes: Vec<&str> = config.get("architectures")?.unwrap_or_default();
        if classes.iter().any(|class| !class.eq_ignore_ascii_case("LlamaForCausalLM")) {
            return Err(config.refusal("architectures", "this example runs only LlamaForCausalLM"));
        }
        config.require(&config_neutral())?;
        let activation = match config.text("hidden_act")? {
            None | Some("silu" | "swish") => Activation::Silu,
            Some("relu") => Activation::Relu,
            Some("gelu") => Activation::Gelu,
            Some(_) => {
                let reason = "this example runs only silu, relu and gelu";
                return Err(config.refusal("hidden_act", reason));
            }
        };
        let (rope_base, rope_scale) = rope_of_config(config)?;
        let width = config.count("hidden_size", None)?;
        let heads = config.count("num_attention_heads", None)?;
        Self {
            layers: config.count("num_hidden_layers", None)?,
            width,
            inner_width: config.count("intermediate_size", None)?,
            heads,
            key_heads: config.count("num_key_value_heads", Some(heads))?,
            head_size: config.count("head_dim", Some(width / heads))?,
            eps: config.real("rms_norm_eps", Some(1e-6))?,
            activation,
            rope_base,
            rope_scale,
            interleaved: false,
            context: context(config, "max_position_embeddings", rope_scale)?,
            tied: config.get("tie_word_embeddings")?.unwrap_or(false),
            cache_dtype: DType::Float32,
        }
        .checked()
    }

    pub fn from_gguf(metadata: &Table) -> Result<Self> {
        if metadata.text("general.architecture")? != Some("llama") {
            return Err(metadata.refusal("general.architecture", ONLY_LLAMA));
        }
        let (rope_scale, neutral) = (rope_scale_of_gguf(metadata)?, gguf_neutral());
        let known = |key: &str| GGUF_KNOWN.contains(&key) || neutral.get(key).is_some();
        if let Some(key) = metadata.values.keys().find(|k| k.starts_with("llama.") && !known(k)) {
            return Err(metadata.refusal(key, UNSUPPORTED));
        }
        metadata.require(&neutral)?;
        let width = metadata.count("llama.embedding_length", None)?;
        let heads = metadata.count("llama.attention.head_count", None)?;
        let head_size = metadata.count("llama.attention.key_length", Some(width / heads))?;
        metadata.require(&json!({
            "llama.attention.value_length": head_size,
            "llama.rope.dimension_count": head_size,
        }))?;
        Self {
            layers: metadata.count("llama.block_count", None)?,
            width,
            inner_width: metadata.count("llama.feed_forward_length", None)?,
            heads,
            key_heads: metadata.count("llama.attention.head_count_kv", Some(heads))?,
            head_size,
            eps: metadata.real("llama.attention.layer_norm_rms_epsilon", None)?,
            activation: Activation::Silu,
            rope_base: metadata.real("llama.rope.freq_base", Some(10_000.0))?,
            rope_scale,
            interleaved: true,
            context: context(metadata, "llama.context_length", rope_scale)?,
            tied: true,
            cache_dtype: DType::Float16,
        }
        .checked()
    }

    fn checked(self) -> Result<Self> {
        let Self { heads, key_heads, head_size, .. } = self;
        if !heads.is_multiple_of(key_heads) {
            return Err(format!("{heads} heads cannot share {key_heads} key heads evenly").into());
        }
        if !head_size.is_multiple_of(2) || head_size == 0 {
            return Err(format!("rope cannot pair the {head_size} features of a head").into());
        }
        Ok(self)
    }
}

/// Linear scaling stretches the stated context length. A model that states none has no limit.
fn context(table: &Table, key: &str, rope_scale: f64) -> Result<usize> {
    Ok((table.count(key, Some(usize::MAX))? as f64 * rope_scale.max(1.0)) as usize)
}

/// Gives rope's base and its linear scale.
fn rope_of_config(config: &Table) -> Result<(f64, f64)> {
    let read = |name| -> Result<Table> {
        let values = config.get(name)?.unwrap_or_default();
        Ok(Table::new(format!("{name} in {}", config.origin), values))
    };
    let older = read("rope_scaling")?;
    let rope = if older.values.is_empty() { read("rope_parameters")? } else { older };
    let kind_key = if rope.has("rope_type") { "rope_type" } else { "type" };
    let scale = match rope.text(kind_key)? {
        None | Some("default") => rope.require(&json!({"factor": 1})).map(|()| 1.0),
        Some("linear") => rope.real("factor", None),
        Some(_) => Err(rope.refusal(kind_key, "this example runs only default and linear rope")),
    }?;
    let known = ["rope_type", "type", "rope_theta", "factor", "partial_rotary_factor"];
    if let Some(key) = rope.values.keys().find(|key| !known.contains(&key.as_str())) {
        return Err(rope.refusal(key, UNSUPPORTED));
    }
    rope.require(&json!({"partial_rotary_factor": 1}))?;
    Ok((rope.real("rope_theta", Some(config.real("rope_theta", Some(10_000.0))?))?, scale))
}

/// As in llama.cpp, a factor without a type is linear, and a factor of 0 means none.
fn rope_scale_of_gguf(metadata: &Table) -> Result<f64> {
    let (kind, newer) = ("llama.rope.scaling.type", "llama.rope.scaling.factor");
    let key = if metadata.has(newer) { newer } else { "llama.rope.scale_linear" };
    match metadata.text(kind)? {
        Some("none") => Ok(1.0),
        None | Some("linear") if metadata.get(key)? == Some(0.0) => Ok(1.0),
        None | Some("linear") => metadata.real(key, Some(1.0)),
        Some(_) => Err(metadata.refusal(kind, "this example runs only none and linear")),
    }
}
