//! A BERT encoder with mean pooling, in anydevice's public ops.

use std::collections::BTreeMap;

use anydevice::ops::{Activation, KeepDims};
use anydevice::{Device, Error, ErrorKind, Result, Tensor};

/// The part of the model's `config.json` that the weights' shapes don't give.
#[derive(serde::Deserialize)]
pub struct Settings {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

pub struct Bert {
    pub settings: Settings,
    pub weights: BTreeMap<String, Tensor>,
}

impl Bert {
    fn get(&self, module: &str, part: &str) -> Result<&Tensor> {
        let name = format!("{module}.{part}");
        self.weights
            .get(&name)
            .ok_or_else(|| Error::new(ErrorKind::Format, format!("the model has no {name}")))
    }

    pub fn device(&self) -> Result<Device> {
        Ok(self.get("embeddings", "word_embeddings.weight")?.device())
    }

    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        x.linear(self.get(name, "weight")?, self.get(name, "bias")?)
    }

    fn norm(&self, name: &str, x: Tensor) -> Result<Tensor> {
        let [weight, bias] =
            ["LayerNorm.weight", "LayerNorm.bias"].map(|part| self.get(name, part));
        x.layer_norm((weight?, bias?, self.settings.layer_norm_eps))
    }

    fn layer(&self, layer: &str, x: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let [batch, length, _] = x.dims()?;
        let by_head = (batch, length, self.settings.num_attention_heads, -1);
        let [q, k, v] = ["query", "key", "value"].map(|part| {
            let all = self.linear(&format!("{layer}.attention.self.{part}"), x)?;
            all.reshape(by_head)?.transpose(1, 2)
        });
        let joined = q?.attention(&k?, &v?, mask)?.transpose(1, 2)?.reshape(x.shape())?;
        let y = self.linear(&format!("{layer}.attention.output.dense"), &joined)?;
        let x = self.norm(&format!("{layer}.attention.output"), (y + x)?)?;

        let inner = |part| self.get(layer, &format!("intermediate.dense.{part}"));
        let y = x.linear(inner("weight")?, (inner("bias")?, Activation::Gelu))?;
        let y = self.linear(&format!("{layer}.output.dense"), &y)?;
        self.norm(&format!("{layer}.output"), (y + x)?)
    }

    /// Unit vectors for (batch, length) token ids, of which the bool `mask` marks the real ones.
    pub fn embed(&self, ids: &Tensor, mask: &Tensor) -> Result<Tensor> {
        // The ids stay on the host, where `take` can check them without waiting for a GPU.
        let [batch, length] = ids.dims()?;
        let mask = mask.to(self.device()?)?.reshape([batch, 1, 1, length])?;
        let table = |kind| self.get("embeddings", &format!("{kind}_embeddings.weight"));
        let extra = table("position")?.i(..length)? + table("token_type")?.i(0)?;
        let mut x = self.norm("embeddings", (table("word")?.take(ids, 0)? + extra)?)?;
        for number in 0..self.settings.num_hidden_layers {
            x = self.layer(&format!("encoder.layer.{number}"), &x, &mask)?;
        }
        // The sum over real tokens has the direction of their mean.
        let total = mask.squeeze(1)?.astype(x.dtype())?.matmul(&x)?.squeeze(1)?;
        &total / (&total * &total)?.sum(KeepDims(-1))?.sqrt()
    }
}
