//! A Llama-family language model, from a GGUF file or from transformers' safetensors.

use anydevice::ops::{
    self, AttentionOptions, LinearOptions, Operand, Out, RmsNormOptions, RopeOptions,
};
use anydevice::{DType, Device, Tensor, Weight};
use tokenizers::Result;

use crate::checkpoint::Checkpoint;

pub struct Llama<'a> {
    model: &'a Checkpoint,
    /// Each layer runs where its weights are.
    pub devices: Vec<Device>,
    /// For each layer.
    frequencies: Vec<Tensor>,
    /// Each layer's keys and values.
    caches: Vec<[Tensor; 2]>,
    capacity: usize,
    /// How many tokens the caches hold now.
    pub length: usize,
}

impl<'a> Llama<'a> {
    /// The cache holds `capacity` tokens, or the model's context length if that is less.
    pub fn new(model: &'a Checkpoint, capacity: usize) -> Result<Self> {
        let settings = &model.settings;
        let capacity = capacity.min(settings.context);
        let shape = [1, settings.key_heads, capacity, settings.head_size];
        let (mut devices, mut frequencies, mut caches) = (Vec::new(), Vec::new(), Vec::new());
        for layer in 0..settings.layers {
            let device = model.weight(&format!("blk.{layer}.attn_norm"))?.device();
            let cache = || Tensor::zeros(&shape, settings.cache_dtype, device);
            devices.push(device);
            frequencies.push(model.frequencies.to(device)?);
            caches.push([cache()?, cache()?]);
        }
        Ok(Self { model, devices, frequencies, caches, capacity, length: 0 })
    }

    /// Takes the next tokens, and scores each one that could follow them.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let (start, end) = (self.length, self.length + tokens.len());
        let (settings, capacity) = (&self.model.settings, self.capacity);
        if end > capacity {
            let at_limit = capacity == settings.context;
            let limit = if at_limit { "model's context length" } else { "cache's capacity" };
            return Err(format!("{end} tokens are more than the {limit} of {capacity}").into());
        }
        let mut positions = Tensor::arange(start as i64, end as i64, 1, DType::Int64, Device::CPU)?;
        let tokens = Tensor::from_slice(tokens, &[tokens.len()])?;
        let mut x = match self.model.weight("token_embd")? {
            Weight::Dense(rows) => ops::take(rows, &tokens, Default::default())?,
            Weight::Quantized(rows) => ops::take_quantized(rows, &tokens)?,
        }
        .astype(DType::Float32)?;
        for layer in 0..settings.layers {
            (x, positions) = (x.to(self.devices[layer])?, positions.to(self.devices[layer])?);
            let name = |part: &str| format!("blk.{layer}.{part}");
            let mixed = self.attend(layer, &self.norm(&x, &name("attn_norm"))?, &positions)?;
            Out::new(&mut x).add(Operand::OUT, &mixed)?;
            let h = self.norm(&x, &name("ffn_norm"))?;
            let activated = LinearOptions::default().activation(settings.activation);
            let gate = self.linear(&h, &name("ffn_gate"), activated)?;
            let gated = ops::multiply(&gate, &self.project(&h, &name("ffn_up"))?)?;
            Out::new(&mut x).add(Operand::OUT, &self.project(&gated, &name("ffn_down"))?)?;
        }
        self.length = end;
        let last = x.at(0, -1)?.to(self.model.weight("output_norm")?.device())?;
        let last = self.norm(&last, "output_norm")?;
        self.project(&last.to(self.model.weight("output")?.device())?, "output")
    }

    fn attend(&mut self, layer: usize, x: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let count = x.shape()[0] as isize;
        let (start, end) = (self.length, self.length + x.shape()[0]);
        let heads = |part: &str| -> Result<Tensor> {
            let all = self.project(x, &format!("blk.{layer}.{part}"))?;
            let size = self.model.settings.head_size as isize;
            Ok(all.reshape(&[1, count, -1, size])?.permute(&[0, 2, 1, 3])?)
        };
        let (q, k, v) = (heads("attn_q")?, heads("attn_k")?, heads("attn_v")?);
        let pairing = RopeOptions::default().interleaved(self.model.settings.interleaved);
        let turn = |part| ops::rope(part, positions, &self.frequencies[layer], pairing);
        let [keys, values] = &mut self.caches[layer];
        Out::new(keys).slice(2, start..end, 1)?.assign(&turn(&k)?)?;
        Out::new(values).slice(2, start..end, 1)?.assign(&v)?;
        let (keys, values) = (keys.slice(2, ..end, 1)?, values.slice(2, ..end, 1)?);
        let causal = AttentionOptions::default().causal(true);
        let mixed = ops::attention(&turn(&q)?, &keys, &values, causal)?;
        let joined = mixed.permute(&[0, 2, 1, 3])?.reshape(&[count, -1])?;
        self.project(&joined, &format!("blk.{layer}.attn_output"))
    }

    fn norm(&self, x: &Tensor, name: &str) -> Result<Tensor> {
        let options = RmsNormOptions::default().weight(self.model.dense(name)?);
        Ok(ops::rms_norm(x, options.eps(self.model.settings.eps))?)
    }

    fn project(&self, x: &Tensor, name: &str) -> Result<Tensor> {
        self.linear(x, name, LinearOptions::default())
    }

    fn linear(&self, x: &Tensor, name: &str, options: LinearOptions) -> Result<Tensor> {
        Ok(match self.model.weight(name)? {
            Weight::Dense(weight) => ops::linear(x, weight, options)?,
            Weight::Quantized(weight) => ops::linear_quantized(x, weight, options)?,
        })
    }
}
