//! A Llama-family language model, from a GGUF file or from transformers' safetensors.

use anydevice::ops::{AttentionOptions, Out};
use anydevice::{DType, Device, Tensor};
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
            let cache = || Tensor::zeros(shape, settings.cache_dtype, device);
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
        let mut positions = Tensor::arange(start, end, 1, DType::Int64, "cpu")?;
        let rows = self.model.weight("token_embd")?.take(&Tensor::new(tokens, "cpu")?, 0)?;
        let mut x = rows.astype(DType::Float32)?;
        for layer in 0..settings.layers {
            (x, positions) = (x.to(self.devices[layer])?, positions.to(self.devices[layer])?);
            let name = |part: &str| format!("blk.{layer}.{part}");
            x = (&x + self.attend(layer, &self.norm(&x, &name("attn_norm"))?, &positions)?)?;
            let h = self.norm(&x, &name("ffn_norm"))?;
            let gate = h.linear(self.model.weight(&name("ffn_gate"))?, settings.activation)?;
            let gated = (gate * self.project(&h, &name("ffn_up"))?)?;
            x = (x + self.project(&gated, &name("ffn_down"))?)?;
        }
        self.length = end;
        let last = x.i(-1)?.to(self.model.weight("output_norm")?.device())?;
        let last = self.norm(&last, "output_norm")?;
        self.project(&last.to(self.model.weight("output")?.device())?, "output")
    }

    fn attend(&mut self, layer: usize, x: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let (settings, start, [count, _]) = (&self.model.settings, self.length, x.dims()?);
        let heads = |part: &str| -> Result<Tensor> {
            let all = self.project(x, &format!("blk.{layer}.{part}"))?;
            Ok(all.reshape((1, count, -1, settings.head_size))?.transpose(1, 2)?)
        };
        let turn = |x: Tensor| x.rope(positions, &self.frequencies[layer], settings.interleaved);
        let (q, k, v) = (turn(heads("attn_q")?)?, turn(heads("attn_k")?)?, heads("attn_v")?);
        let [keys, values] = &mut self.caches[layer];
        Out::new(keys).narrow(2, start, count)?.assign(k)?;
        Out::new(values).narrow(2, start, count)?.assign(v)?;
        let (seen, causal) = ((.., .., ..start + count), AttentionOptions::default().causal(true));
        let mixed = q.attention(&keys.i(seen)?, &values.i(seen)?, causal)?;
        let joined = mixed.transpose(1, 2)?.reshape((count, -1))?;
        self.project(&joined, &format!("blk.{layer}.attn_output"))
    }

    fn norm(&self, x: &Tensor, name: &str) -> Result<Tensor> {
        Ok(x.rms_norm((self.model.dense(name)?, self.model.settings.eps))?)
    }

    fn project(&self, x: &Tensor, name: &str) -> Result<Tensor> {
        Ok(x.linear(self.model.weight(name)?, ())?)
    }
}
