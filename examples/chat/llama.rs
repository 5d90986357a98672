//! Llama; Qwen2, which adds biases; and Qwen3, which normalizes each head's query and key.

use anydevice::ops::{AttentionOptions, Out};
use anydevice::{DType, Device, Recorded, Result, Tensor};

use crate::checkpoint::Checkpoint;
use crate::precision::{FEW_ROWS, with_tensor_cores};

pub struct Llama<'a> {
    model: &'a Checkpoint,
    pub devices: Vec<Device>,
    /// After the first two tokens, each replays the ops that those made.
    step: Recorded<'a, 2>,
    capacity: usize,
    /// How many tokens the caches hold now.
    pub length: usize,
}

impl<'a> Llama<'a> {
    /// The cache holds `capacity` tokens, or the model's context length if that is less.
    pub fn new(model: &'a Checkpoint, capacity: usize) -> Result<Self> {
        let capacity = capacity.min(model.settings.context);
        let fast = with_tensor_cores();
        let layers = (0..model.settings.layers).map(|n| Layer::new(model, n, capacity, &fast));
        let mut layers = layers.collect::<Result<Vec<_>>>()?;
        let devices = layers.iter().map(|layer| layer.frequencies.device()).collect();
        // The arguments and the result are on the host, so a GPU is waited for only at the end.
        let step = anydevice::record(move |[tokens, positions]| {
            let mut x = model.weight("token_embd")?.take(tokens, 0)?.astype(DType::Float32)?;
            for layer in &mut layers {
                x = layer.run(&x, positions)?;
            }
            let (norm, head) = (model.dense("output_norm")?, model.weight("output")?);
            let last = x.i(-1)?.to(norm.device())?.rms_norm((norm, model.settings.eps))?;
            last.to(head.device())?.linear(head, ())?.to("cpu")
        });
        Ok(Self { model, devices, step, capacity, length: 0 })
    }

    /// Takes the next tokens, and scores each one that could follow them.
    pub fn logits(&mut self, tokens: &[u32]) -> tokenizers::Result<Tensor> {
        let (end, capacity) = (self.length + tokens.len(), self.capacity);
        if end > capacity {
            let at_limit = capacity == self.model.settings.context;
            let limit = if at_limit { "model's context length" } else { "cache's capacity" };
            return Err(format!("{end} tokens are more than the {limit} of {capacity}").into());
        }
        let positions = Tensor::arange(self.length, end, 1, DType::Int64, "cpu")?;
        let logits = self.step.call([&Tensor::new(tokens, "cpu")?, &positions])?;
        self.length = end;
        Ok(logits)
    }
}

/// A layer runs where its weights are.
struct Layer<'a> {
    model: &'a Checkpoint,
    number: usize,
    has_tensor_cores: bool,
    /// The dtype of a prompt's activations.
    dtype: DType,
    frequencies: Tensor,
    keys: Tensor,
    values: Tensor,
}

impl<'a> Layer<'a> {
    fn new(model: &'a Checkpoint, number: usize, capacity: usize, fast: &[Device]) -> Result<Self> {
        let (settings, device) =
            (&model.settings, model.weight(&format!("blk.{number}.attn_norm"))?.device());
        let shape = [1, settings.key_heads, capacity, settings.head_size];
        let has_tensor_cores = fast.contains(&device);
        let half = model.half_of(number).filter(|_| has_tensor_cores);
        let cache = || Tensor::zeros(shape, half.unwrap_or(settings.cache_dtype), device);
        Ok(Self {
            model,
            number,
            has_tensor_cores,
            dtype: half.unwrap_or(DType::Float32),
            frequencies: model.frequencies.to(device)?,
            keys: cache()?,
            values: cache()?,
        })
    }

    fn run(&mut self, x: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let x = x.to(self.frequencies.device())?;
        // The sum of the parts' results stays float32.
        let dtype = if x.shape()[0] > FEW_ROWS { self.dtype } else { DType::Float32 };
        let h = self.norm(&x, "attn_norm")?.astype(dtype)?;
        let x = (&x + self.attend(&h, positions)?)?;
        let h = self.norm(&x, "ffn_norm")?.astype(dtype)?;
        let gate =
            h.linear(self.model.weight(&self.name("ffn_gate"))?, self.model.settings.activation)?;
        x + self.project(&(gate * self.project(&h, "ffn_up")?)?, "ffn_down")?
    }

    fn attend(&mut self, x: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let (settings, [count, _], here) =
            (&self.model.settings, x.dims()?, positions.to(x.device())?);
        let heads = |part| {
            self.project(x, part)?.reshape((1, count, -1, settings.head_size))?.transpose(1, 2)
        };
        let (mut q, mut k, v) = (heads("attn_q")?, heads("attn_k")?, heads("attn_v")?);
        if settings.architecture == "qwen3" {
            (q, k) = (self.norm(&q, "attn_q_norm")?, self.norm(&k, "attn_k_norm")?);
        }
        let turn = |x: Tensor| x.rope(&here, &self.frequencies, settings.interleaved);
        let (q, k) = (turn(q)?, turn(k)?);
        let (rows, lengths) = (positions.reshape((1, 1, count, 1))?, (positions.i(-1)? + 1)?);
        Out::new(&mut self.keys).put_along_axis(&rows, k, 2)?;
        Out::new(&mut self.values).put_along_axis(&rows, v, 2)?;
        let options = AttentionOptions::default().lengths(&lengths).causal(true);
        let is_half = self.has_tensor_cores && count > FEW_ROWS;
        let q = if is_half { q.astype(self.keys.dtype())? } else { q };
        let mixed = q.attention(&self.keys, &self.values, options)?.astype(x.dtype())?;
        self.project(&mixed.transpose(1, 2)?.reshape((count, -1))?, "attn_output")
    }

    fn name(&self, part: &str) -> String {
        format!("blk.{}.{part}", self.number)
    }

    fn norm(&self, x: &Tensor, part: &str) -> Result<Tensor> {
        x.rms_norm((
            &self.model.dense(&self.name(part))?.astype(x.dtype())?,
            self.model.settings.eps,
        ))
    }

    fn project(&self, x: &Tensor, part: &str) -> Result<Tensor> {
        let name = self.name(part);
        let bias = self.model.bias(&name).map(|bias| bias.astype(x.dtype())).transpose()?;
        x.linear(self.model.weight(&name)?, bias.as_ref())
    }
}
