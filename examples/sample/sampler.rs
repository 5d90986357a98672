//! Choosing a language model's next token, without leaving the device.

use anydevice::ops::{CumulativeSumOptions, Out};
use anydevice::{DType, Error, ErrorKind, Result, Tensor};

#[derive(clap::Args)]
pub struct Sampler {
    #[arg(long, default_value_t = 0.8)]
    temperature: f64,
    #[arg(long, default_value_t = 40)]
    top_k: usize,
    #[arg(long, default_value_t = 0.95)]
    top_p: f64,
    #[arg(long, default_value_t = 1.3)]
    penalty: f64,
}

impl Sampler {
    /// The token for a random number from 0 to 1. Nothing here waits for the device.
    pub fn sample(&self, logits: &Tensor, history: &[i64], chance: f64) -> Result<Tensor> {
        if !(self.temperature > 0.0 && self.top_k > 0 && self.top_p > 0.0 && self.penalty > 0.0) {
            let problem = "the temperature, top-k, top-p and penalty must be above 0";
            return Err(Error::new(ErrorKind::InvalidArgument, problem));
        }
        let mut logits = logits.astype(DType::Float32)?.copy()?;
        let history = Tensor::new(history, "cpu")?;
        let seen = logits.take(&history, 0)?;
        let (smaller, larger) = ((&seen / self.penalty)?, (&seen * self.penalty)?);
        let penalised = seen.greater(0)?.r#where(smaller, larger)?;
        Out::new(&mut logits).put(&history, penalised, Default::default())?;

        let count = self.top_k.min(logits.numel());
        let (best, tokens) = logits.top_k(count, -1)?;
        let from_zero = CumulativeSumOptions::default().include_initial(true);
        let totals = (best / self.temperature)?.softmax(-1)?.cumulative_sum(from_zero)?;
        let (before, after) = (totals.i(..count)?, totals.i(1..)?);
        // The fewest tokens that together reach top_p. The first is always one of them.
        let kept = before.less(self.top_p)?;
        let threshold = (kept.r#where(after, 0)?.max(..)? * chance)?;
        let choice = (kept & before.less(threshold))?.i(1..)?.sum(..)?;
        // `take` would wait, to check the index.
        let places = Tensor::arange(0, count, 1, DType::Int64, tokens.device())?;
        places.equal(choice)?.r#where(tokens, 0)?.max(..)
    }
}
