//! Reads either kind of file into one form, with GGUF's names for the weights.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anydevice::{
    DType, DeviceConfig, Error, ErrorKind, LoadOptions, Tensor, Weight, load_gguf, load_safetensors,
};
use tokenizers::Result;

use crate::settings::Settings;
use crate::table::Table;

type Weights = BTreeMap<String, Weight>;

pub struct Checkpoint {
    pub settings: Settings,
    /// A weight's name has no ".weight". Has "output" and "token_embd" even where they are one.
    weights: Weights,
    /// Rope has one frequency for each pair of a head's features.
    pub frequencies: Tensor,
    /// The GGUF file's metadata, or config.json.
    pub table: Table,
    pub is_gguf: bool,
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|_| !path.is_dir()).unwrap_or(path)
}

impl Checkpoint {
    pub fn load(path: &Path, config: &DeviceConfig) -> Result<Self> {
        let (options, is_gguf) = (LoadOptions::default().config(config), is_gguf(path));
        let (settings, table, mut stored): (_, _, Weights) = if is_gguf {
            let file = load_gguf(path, options)?;
            let table = Table::of_gguf(path, file.metadata);
            (Settings::from_gguf(&table)?, table, file.tensors)
        } else {
            let table = Table::read(&folder_of(path).join("config.json"))?;
            let settings = Settings::from_config(&table)?;
            let tensors = load_safetensors(path, options)?.into_iter();
            (settings, table, tensors.map(|(name, tensor)| (name, tensor.into())).collect())
        };
        let factors = if is_gguf { stored.remove("rope_freqs.weight") } else { None };
        let weights = arrange(stored, &settings, is_gguf)?;
        let pairs = settings.head_size / 2;
        let mut frequencies = Tensor::from_vec(settings.rope.frequencies(pairs), pairs)?;
        if let Some(factors) = factors
            && let Weight::Dense(factors) = checked("rope_freqs.weight", factors, &[pairs])?
        {
            frequencies = (frequencies / factors.to("cpu"))?;
        }
        Ok(Self { settings, weights, frequencies, table, is_gguf })
    }

    pub fn weight(&self, module: &str) -> anydevice::Result<&Weight> {
        self.weights
            .get(module)
            .ok_or_else(|| Error::new(ErrorKind::Format, format!("the model has no {module}")))
    }

    /// The half type that all of a layer's matrices have. Quantized ones round x for themselves.
    pub fn half_of(&self, layer: usize) -> Option<DType> {
        let prefix = format!("blk.{layer}.");
        [DType::BFloat16, DType::Float16].into_iter().find(|&half| {
            let own = self.weights.iter().filter(|(name, _)| name.starts_with(&prefix));
            let mut matrices = own.map(|(_, weight)| weight).filter(|w| w.shape().len() > 1);
            matrices.all(|weight| matches!(weight, Weight::Dense(w) if w.dtype() == half))
        })
    }

    pub fn bias(&self, module: &str) -> Option<&Tensor> {
        self.dense(&format!("{module}.bias")).ok()
    }

    pub fn dense(&self, module: &str) -> anydevice::Result<&Tensor> {
        match self.weight(module)? {
            Weight::Dense(tensor) => Ok(tensor),
            Weight::Quantized(_) => {
                Err(Error::new(ErrorKind::Format, format!("{module} must not be quantized")))
            }
        }
    }
}

fn is_gguf(path: &Path) -> bool {
    let mut magic = [0; 4];
    let readable = File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
    let named = path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("gguf"));
    !path.is_dir() && (named || readable && &magic == b"GGUF")
}

/// Each tensor's name in GGUF and in transformers, without any ".weight", and its shape.
fn modules(
    settings: &Settings,
    words: usize,
) -> impl Iterator<Item = (String, String, Vec<usize>)> {
    let Settings { layers, width, inner_width, heads, key_heads, head_size, .. } = *settings;
    let (queries, keys) = (heads.saturating_mul(head_size), key_heads.saturating_mul(head_size));
    let outer = [
        ("token_embd", "model.embed_tokens", vec![words, width]),
        ("output", "lm_head", vec![words, width]),
        ("output_norm", "model.norm", vec![width]),
    ];
    let more = match settings.architecture.as_str() {
        "qwen2" => vec![
            ("attn_q.bias", "self_attn.q_proj.bias", vec![queries]),
            ("attn_k.bias", "self_attn.k_proj.bias", vec![keys]),
            ("attn_v.bias", "self_attn.v_proj.bias", vec![keys]),
        ],
        "qwen3" => vec![
            ("attn_q_norm", "self_attn.q_norm", vec![head_size]),
            ("attn_k_norm", "self_attn.k_norm", vec![head_size]),
        ],
        _ => vec![],
    };
    let layer = move |layer| {
        [
            ("attn_norm", "input_layernorm", vec![width]),
            ("attn_q", "self_attn.q_proj", vec![queries, width]),
            ("attn_k", "self_attn.k_proj", vec![keys, width]),
            ("attn_v", "self_attn.v_proj", vec![keys, width]),
            ("attn_output", "self_attn.o_proj", vec![width, queries]),
            ("ffn_norm", "post_attention_layernorm", vec![width]),
            ("ffn_gate", "mlp.gate_proj", vec![inner_width, width]),
            ("ffn_up", "mlp.up_proj", vec![inner_width, width]),
            ("ffn_down", "mlp.down_proj", vec![width, inner_width]),
        ]
        .into_iter()
        .chain(more.clone())
        .map(move |(ours, theirs, shape)| {
            (format!("blk.{layer}.{ours}"), format!("model.layers.{layer}.{theirs}"), shape)
        })
    };
    let outer = outer.map(|(ours, theirs, shape)| (ours.into(), theirs.into(), shape));
    outer.into_iter().chain((0..layers).flat_map(layer))
}

/// Renames the tensors, which must be exactly those that the settings call for.
fn arrange(mut stored: Weights, settings: &Settings, is_gguf: bool) -> Result<Weights> {
    let (embedding, head) = match is_gguf {
        true => ("token_embd.weight", "output.weight"),
        false => ("model.embed_tokens.weight", "lm_head.weight"),
    };
    let shared = stored.get(embedding).or(stored.get(head).filter(|_| !is_gguf));
    if let Some(shared) = shared.filter(|_| settings.tied).cloned() {
        for name in [embedding, head] {
            stored.entry(name.into()).or_insert_with(|| shared.clone());
        }
    }
    let words = stored.get(embedding).and_then(|rows| rows.shape().first().copied());
    let mut weights = Weights::new();
    for (ours, theirs, shape) in modules(settings, words.unwrap_or(0)) {
        let suffix = if ours.ends_with(".bias") { "" } else { ".weight" };
        let name = format!("{}{suffix}", if is_gguf { &ours } else { &theirs });
        let Some(weight) = stored.remove(&name) else {
            let hint = if name == head { ", and tie_word_embeddings is not set" } else { "" };
            return Err(format!("the model has no tensor {name}{hint}").into());
        };
        weights.insert(ours, checked(&name, weight, &shape)?);
    }
    // Old checkpoints keep rope's frequencies, which transformers too computes afresh.
    match stored.keys().find(|name| !name.ends_with("rotary_emb.inv_freq")) {
        Some(name) => {
            Err(format!("the model has a tensor {name}, which this example would not use").into())
        }
        None => Ok(weights),
    }
}

/// Checks a tensor's shape and type, and makes a vector float32.
fn checked(name: &str, weight: Weight, shape: &[usize]) -> Result<Weight> {
    if weight.shape() != shape {
        let problem = format!("has shape {:?}, but the settings give {shape:?}", weight.shape());
        return Err(format!("the tensor {name} {problem}").into());
    }
    let floats = [DType::Float32, DType::Float16, DType::BFloat16];
    Ok(match weight {
        Weight::Dense(tensor) if !floats.contains(&tensor.dtype()) => {
            let problem = format!("is {}, which this example does not run", tensor.dtype());
            return Err(format!("the tensor {name} {problem}").into());
        }
        matrix if shape.len() > 1 => matrix,
        Weight::Dense(vector) => Weight::Dense(vector.astype(DType::Float32)?),
        Weight::Quantized(vector) => Weight::Dense(vector.dequantize()?),
    })
}
