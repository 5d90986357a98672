//! A BERT encoder with mean pooling, in anydevice's public ops.

use std::collections::BTreeMap;

use anydevice::ops::{
    self, Activation, AttentionOptions, LayerNormOptions, LinearOptions, Operand, Out,
    ReduceOptions, TakeOptions,
};
use anydevice::{Device, Error, ErrorKind, Result, Tensor};

/// The part of the model's `config.json` that the weights' shapes don't give.
#[derive(serde::Deserialize)]
pub struct Settings {
    num_hidden_layers: usize,
    num_attention_heads: isize,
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

    fn linear(&self, name: &str, x: &Tensor, options: LinearOptions<'_>) -> Result<Tensor> {
        ops::linear(x, self.get(name, "weight")?, options.bias(self.get(name, "bias")?))
    }

    fn add_and_norm(&self, name: &str, mut x: Tensor, other: &Tensor) -> Result<Tensor> {
        Out::new(&mut x).add(Operand::OUT, other)?;
        let options = LayerNormOptions::default()
            .weight(self.get(name, "LayerNorm.weight")?)
            .bias(self.get(name, "LayerNorm.bias")?)
            .eps(self.settings.layer_norm_eps);
        ops::layer_norm(&x, options)
    }

    fn layer(&self, layer: &str, x: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let plain = LinearOptions::default();
        let [batch, length] = [0, 1].map(|axis| x.shape()[axis] as isize);
        let by_head = |t: Tensor| {
            t.reshape(&[batch, length, self.settings.num_attention_heads, -1])?
                .permute(&[0, 2, 1, 3])
        };
        let [q, k, v] = ["query", "key", "value"].map(|part| {
            by_head(self.linear(&format!("{layer}.attention.self.{part}"), x, plain)?)
        });
        // Writing through a view leaves the heads side by side, with no copy afterwards.
        let mut heads = by_head(Tensor::zeros(x.shape(), x.dtype(), x.device())?)?;
        Out::new(&mut heads).attention(&q?, &k?, &v?, AttentionOptions::default().mask(mask))?;
        let joined = heads.permute(&[0, 2, 1, 3])?.reshape(&[batch, length, -1])?;

        let y = self.linear(&format!("{layer}.attention.output.dense"), &joined, plain)?;
        let x = self.add_and_norm(&format!("{layer}.attention.output"), y, x)?;
        let y = self.linear(
            &format!("{layer}.intermediate.dense"),
            &x,
            plain.activation(Activation::Gelu),
        )?;
        let y = self.linear(&format!("{layer}.output.dense"), &y, plain)?;
        self.add_and_norm(&format!("{layer}.output"), y, &x)
    }

    /// Unit vectors for (batch, length) token ids, of which the bool `mask` marks the real ones.
    pub fn embed(&self, ids: &Tensor, mask: &Tensor) -> Result<Tensor> {
        // The ids stay on the host, where `take` can check them without waiting for a GPU.
        let length = ids.shape()[1];
        let mask = mask.to(self.device()?)?.reshape(&[-1, 1, 1, length as isize])?;
        let table = |kind| self.get("embeddings", &format!("{kind}_embeddings.weight"));
        let extra =
            ops::add(&table("position")?.slice(0, ..length, 1)?, &table("token_type")?.at(0, 0)?)?;
        let words = ops::take(table("word")?, ids, TakeOptions::default())?;
        let mut x = self.add_and_norm("embeddings", words, &extra)?;
        for number in 0..self.settings.num_hidden_layers {
            x = self.layer(&format!("encoder.layer.{number}"), &x, &mask)?;
        }
        // The sum over real tokens has the direction of their mean.
        let total = ops::matmul(&mask.at(1, 0)?.astype(x.dtype())?, &x)?.at(1, 0)?;
        let squares = ops::sum(
            &ops::multiply(&total, &total)?,
            ReduceOptions::default().axis(-1).keepdims(true),
        )?;
        ops::divide(&total, &ops::sqrt(&squares)?)
    }
}
