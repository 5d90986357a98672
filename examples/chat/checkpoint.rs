//! Reads either kind of file into one form, with GGUF's names for the weights.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anydevice::{
    DType, Device, DeviceConfig, Gguf, LoadOptions, MetadataValue, Tensor, Weight, load_gguf,
    load_safetensors, ops,
};
use serde_json::Value;
use tokenizers::Result;

const NAMES: [(&str, &str); 13] = [
    ("model.embed_tokens", "token_embd"),
    ("model.layers", "blk"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];
const UNSUPPORTED: &str =
    "this example runs only Llama models without biases, experts or scaled rope";

pub struct Checkpoint {
    weights: BTreeMap<String, Weight>,
    pub layers: usize,
    heads: usize,
    pub key_heads: usize,
    pub eps: f64,
    rope_base: f64,
    pub interleaved: bool,
    pub cache_dtype: DType,
    /// The token that starts a text, if there is one, and those that end an answer.
    pub start_token: Option<u32>,
    pub end_tokens: Vec<u32>,
    pub chat_template: Option<String>,
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|_| !path.is_dir()).unwrap_or(path)
}

pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{path:?}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn missing(name: &str) -> String {
    format!("the model has no {name:?}")
}

impl Checkpoint {
    pub fn load(path: &Path, config: &DeviceConfig) -> Result<Self> {
        let options = LoadOptions::default().config(config);
        let mut model = match path.extension().is_some_and(|own| own.eq_ignore_ascii_case("gguf")) {
            true => Self::from_gguf(load_gguf(path, options)?)?,
            false => Self::from_safetensors(load_safetensors(path, options)?, folder_of(path))?,
        };
        for (name, weight) in &mut model.weights {
            if name.ends_with(".bias") || name.contains("_exps") {
                return Err(UNSUPPORTED.into());
            }
            if let (true, Weight::Dense(tensor)) = (name.ends_with("norm.weight"), weight) {
                *tensor = tensor.astype(DType::Float32)?;
            }
        }
        Ok(model)
    }

    pub fn weight(&self, module: &str) -> Result<&Weight> {
        let name = format!("{module}.weight");
        Ok(self.weights.get(&name).ok_or_else(|| missing(&name))?)
    }

    pub fn dense(&self, module: &str) -> Result<&Tensor> {
        match self.weight(module)? {
            Weight::Dense(tensor) => Ok(tensor),
            Weight::Quantized(_) => Err(format!("{module} must not be quantized").into()),
        }
    }

    /// One for each pair of a head's features.
    pub fn frequencies(&self) -> Result<Tensor> {
        let features = self.weight("blk.0.attn_q")?.shape().first().copied().unwrap_or(0);
        let pairs = features / self.heads.max(1) / 2;
        let plain = (0..pairs).map(|i| self.rope_base.powf(-(i as f64) / pairs as f64) as f32);
        let plain = Tensor::from_vec(plain.collect(), &[pairs])?;
        Ok(match self.dense("rope_freqs") {
            Ok(factors) => ops::divide(&plain, &factors.to(Device::CPU)?)?,
            Err(_) => plain,
        })
    }

    fn from_gguf(file: Gguf) -> Result<Self> {
        let text = |key: &str| file.metadata.get(key).and_then(MetadataValue::as_str);
        let real =
            |key: &str| file.metadata.get(key).and_then(MetadataValue::as_f64).ok_or(missing(key));
        let count = |key: &str| real(key).map(|value| value as usize);
        let token =
            |name: &str| Some(count(&format!("tokenizer.ggml.{name}_token_id")).ok()? as u32);
        if text("general.architecture") != Some("llama")
            || text("llama.rope.scaling.type").is_some_and(|kind| kind != "none")
        {
            return Err(UNSUPPORTED.into());
        }
        let heads = count("llama.attention.head_count")?;
        Ok(Self {
            layers: count("llama.block_count")?,
            heads,
            key_heads: count("llama.attention.head_count_kv").unwrap_or(heads),
            eps: real("llama.attention.layer_norm_rms_epsilon")?,
            rope_base: real("llama.rope.freq_base").unwrap_or(10_000.0),
            interleaved: true,
            cache_dtype: DType::Float16,
            start_token: token("bos"),
            end_tokens: ["eos", "eot"].into_iter().filter_map(token).collect(),
            chat_template: text("tokenizer.chat_template").map(Into::into),
            weights: file.tensors,
        })
    }

    fn from_safetensors(weights: BTreeMap<String, Tensor>, folder: &Path) -> Result<Self> {
        let json =
            |name| -> Result<Value> { Ok(serde_json::from_str(&read_text(&folder.join(name))?)?) };
        let settings = json("config.json")?;
        let rope = settings.get("rope_parameters").unwrap_or(&settings);
        let real = |key: &str| settings[key].as_f64().ok_or(missing(key));
        let count = |key: &str| real(key).map(|value| value as usize);
        let token = |value: &Value| Some(value.as_u64()? as u32);
        if settings["model_type"] != "llama"
            || !settings["rope_scaling"].is_null()
            || rope.get("rope_type").is_some_and(|kind| kind != "default")
        {
            return Err(UNSUPPORTED.into());
        }
        let chat_template = if folder.join("chat_template.jinja").exists() {
            Some(read_text(&folder.join("chat_template.jinja"))?)
        } else if folder.join("tokenizer_config.json").exists() {
            json("tokenizer_config.json")?["chat_template"].as_str().map(Into::into)
        } else {
            None
        };
        let renamed = |name: String| {
            NAMES.iter().fold(name, |name, (theirs, ours)| name.replace(theirs, ours))
        };
        let (heads, ends) = (count("num_attention_heads")?, &settings["eos_token_id"]);
        Ok(Self {
            weights: weights
                .into_iter()
                .map(|(name, own)| (renamed(name), Weight::Dense(own)))
                .collect(),
            layers: count("num_hidden_layers")?,
            heads,
            key_heads: count("num_key_value_heads").unwrap_or(heads),
            eps: real("rms_norm_eps")?,
            rope_base: rope["rope_theta"].as_f64().unwrap_or(10_000.0),
            interleaved: false,
            cache_dtype: DType::Float32,
            start_token: token(&settings["bos_token_id"]),
            end_tokens: ends
                .as_array()
                .into_iter()
                .flatten()
                .chain([ends])
                .filter_map(token)
                .collect(),
            chat_template,
        })
    }
}
