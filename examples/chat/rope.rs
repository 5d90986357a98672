//! The frequencies of a model's rotary position embedding, and the settings that give them.

use std::f64::consts::TAU;

use serde_json::json;
use tokenizers::Result;

use crate::table::{Table, UNSUPPORTED};

const KEYS: &[&str] = &["rope_type", "type", "rope_theta", "factor", "partial_rotary_factor"];
const LLAMA3_KEYS: &[&str] =
    &["low_freq_factor", "high_freq_factor", "original_max_position_embeddings"];

pub struct Rope {
    base: f64,
    /// Scaling divides a frequency by this.
    factor: f64,
    /// Llama 3 scales the frequencies below this range, keeps those above it, and blends the rest.
    blended: Option<(f64, f64)>,
}

impl Rope {
    pub fn from_config(config: &Table) -> Result<Self> {
        let read = |name| -> Result<Table> {
            let values = config.get(name)?.unwrap_or_default();
            Ok(Table::new(format!("{name} in {}", config.origin), values))
        };
        let older = read("rope_scaling")?;
        let rope = if older.values.is_empty() { read("rope_parameters")? } else { older };
        let kind_key = if rope.has("rope_type") { "rope_type" } else { "type" };
        let (factor, blended) = match rope.text(kind_key)? {
            None | Some("default") => (rope.require(&json!({"factor": 1})).map(|()| 1.0)?, None),
            Some("linear") => (rope.real("factor", None)?, None),
            Some("llama3") => (rope.real("factor", None)?, Some(blended(&rope)?)),
            Some(_) => {
                let reason = "this example runs only default, linear and llama3 rope";
                return Err(rope.refusal(kind_key, reason));
            }
        };
        let known = |key| KEYS.contains(&key) || blended.is_some() && LLAMA3_KEYS.contains(&key);
        if let Some(key) = rope.values.keys().find(|key| !known(key.as_str())) {
            return Err(rope.refusal(key, UNSUPPORTED));
        }
        rope.require(&json!({"partial_rotary_factor": 1}))?;
        let base = rope.real("rope_theta", Some(config.real("rope_theta", Some(10_000.0))?))?;
        Ok(Self { base, factor, blended })
    }

    /// As in llama.cpp, a factor without a type is linear, and a factor of 0 means none.
    pub fn from_gguf(metadata: &Table, architecture: &str) -> Result<Self> {
        let key = |name| format!("{architecture}.rope.{name}");
        let (kind, newer) = (key("scaling.type"), key("scaling.factor"));
        let scale = if metadata.has(&newer) { newer } else { key("scale_linear") };
        let factor = match metadata.text(&kind)? {
            Some("none") => Ok(1.0),
            None | Some("linear") if metadata.get(&scale)? == Some(0.0) => Ok(1.0),
            None | Some("linear") => metadata.real(&scale, Some(1.0)),
            Some(_) => Err(metadata.refusal(&kind, "this example runs only none and linear")),
        }?;
        Ok(Self { base: metadata.real(&key("freq_base"), Some(10_000.0))?, factor, blended: None })
    }

    /// Linear scaling makes the context this many times the length that a model states.
    pub fn stretch(&self) -> f64 {
        if self.blended.is_some() { 1.0 } else { self.factor.max(1.0) }
    }

    pub fn frequencies(&self, pairs: usize) -> Vec<f32> {
        let scaled = |pair| {
            let frequency = self.base.powf(-(pair as f64) / pairs as f64);
            let share = |(low, high): (f64, f64)| (frequency - low) / (high - low);
            let kept = self.blended.map_or(0.0, share).clamp(0.0, 1.0);
            (frequency * (kept + (1.0 - kept) / self.factor)) as f32
        };
        (0..pairs).map(scaled).collect()
    }
}

fn blended(rope: &Table) -> Result<(f64, f64)> {
    let one_turn = TAU / rope.count("original_max_position_embeddings", None)? as f64;
    let (low, high) = (rope.real("low_freq_factor", None)?, rope.real("high_freq_factor", None)?);
    if high <= low {
        return Err(rope.refusal("high_freq_factor", "it must be above low_freq_factor"));
    }
    Ok((low * one_turn, high * one_turn))
}
