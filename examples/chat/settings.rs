//! The model's sizes and constants. A setting that llama.rs would not honour is refused.

use anydevice::DType;
use anydevice::ops::Activation;
use serde_json::{Value, json};
use tokenizers::Result;

use crate::rope::Rope;
use crate::table::{Table, UNSUPPORTED};

/// The other keys of config.json that change transformers' result, each with the value that does
/// not.
fn config_neutral() -> Value {
    json!({
        "attention_bias": false,
        "attention_chunk_size": null,
        "auto_map": null,
        "is_causal": true,
        "mlp_bias": false,
        "num_local_experts": 0,
        "partial_rotary_factor": 1,
        "per_layer_config": null,
        "quantization_config": null,
        "use_sliding_window": false,
    })
}

/// A GGUF key under the architecture's name is refused unless this object or `GGUF_KNOWN` has it.
fn gguf_neutral() -> Value {
    json!({
        "attention.causal": true,
        "attention.sliding_window": 0,
        "expert_count": 0,
        "expert_used_count": 0,
        "rope.scaling.attn_factor": 1,
    })
}

const GGUF_KNOWN: &[&str] = &[
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.layer_norm_rms_epsilon",
    "attention.value_length",
    "block_count",
    "context_length",
    "embedding_length",
    "feed_forward_length",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.scale_linear",
    "rope.scaling.factor",
    "rope.scaling.type",
    // The rest change nothing in a model that is not refused for another key.
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "tensor_data_layout",
    "vocab_size",
];

pub struct Settings {
    /// "llama", "qwen2" or "qwen3".
    pub architecture: String,
    pub layers: usize,
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub eps: f64,
    pub activation: Activation,
    pub rope: Rope,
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
        let name = architecture(config, "model_type")?;
        let classes: Vec<&str> = config.get("architectures")?.unwrap_or_default();
        if classes.iter().any(|class| class.to_lowercase() != format!("{name}forcausallm")) {
            let reason = "this example runs only causal language models";
            return Err(config.refusal("architectures", reason));
        }
        config.require(&config_neutral())?;
        // Qwen's files give a window, which counts only with use_sliding_window.
        if name == "llama" {
            config.require(&json!({"sliding_window": null}))?;
        }
        let kinds: Vec<&str> = config.get("layer_types")?.unwrap_or_default();
        if kinds.iter().any(|kind| *kind != "full_attention") {
            return Err(config.refusal("layer_types", UNSUPPORTED));
        }
        let activation = match config.text("hidden_act")? {
            None | Some("silu" | "swish") => Activation::Silu,
            Some("relu") => Activation::Relu,
            Some("gelu") => Activation::Gelu,
            Some(_) => {
                let reason = "this example runs only silu, relu and gelu";
                return Err(config.refusal("hidden_act", reason));
            }
        };
        let rope = Rope::from_config(config)?;
        let width = config.count("hidden_size", None)?;
        let heads = config.count("num_attention_heads", None)?;
        // transformers has defaults of its own for Qwen.
        let key_heads = if name == "llama" { heads } else { 32 };
        let head_size = if name == "qwen3" { 128 } else { width / heads };
        Self {
            architecture: name.into(),
            layers: config.count("num_hidden_layers", None)?,
            width,
            inner_width: config.count("intermediate_size", None)?,
            heads,
            key_heads: config.count("num_key_value_heads", Some(key_heads))?,
            head_size: config.count("head_dim", Some(head_size))?,
            eps: config.real("rms_norm_eps", Some(1e-6))?,
            activation,
            context: context(config, "max_position_embeddings", &rope)?,
            rope,
            interleaved: false,
            tied: config.get("tie_word_embeddings")?.unwrap_or(false),
            cache_dtype: DType::Float32,
        }
        .checked()
    }

    pub fn from_gguf(metadata: &Table) -> Result<Self> {
        let name = architecture(metadata, "general.architecture")?;
        let (rope, neutral) = (Rope::from_gguf(metadata, name)?, gguf_neutral());
        let key = |rest: &str| format!("{name}.{rest}");
        for rest in metadata.values.keys().filter_map(|found| found.strip_prefix(&key(""))) {
            if !GGUF_KNOWN.contains(&rest) {
                metadata.require(&json!({key(rest): neutral[rest]}))?;
            }
        }
        let count = |rest, default| metadata.count(&key(rest), default);
        let (width, heads) =
            (count("embedding_length", None)?, count("attention.head_count", None)?);
        let head_size = count("attention.key_length", Some(width / heads))?;
        metadata.require(&json!({
            key("attention.value_length"): head_size,
            key("rope.dimension_count"): head_size,
        }))?;
        Self {
            architecture: name.into(),
            layers: count("block_count", None)?,
            width,
            inner_width: count("feed_forward_length", None)?,
            heads,
            key_heads: count("attention.head_count_kv", Some(heads))?,
            head_size,
            eps: metadata.real(&key("attention.layer_norm_rms_epsilon"), None)?,
            activation: Activation::Silu,
            context: context(metadata, &key("context_length"), &rope)?,
            rope,
            interleaved: name == "llama",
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

/// A model that states no context length has no limit.
fn context(table: &Table, key: &str, rope: &Rope) -> Result<usize> {
    Ok((table.count(key, Some(usize::MAX))? as f64 * rope.stretch()) as usize)
}

fn architecture<'a>(table: &'a Table, key: &str) -> Result<&'a str> {
    let name = table.text(key)?.filter(|name| ["llama", "qwen2", "qwen3"].contains(name));
    name.ok_or_else(|| table.refusal(key, "this example runs only Llama, Qwen2 and Qwen3"))
}
