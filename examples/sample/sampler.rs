//! Choosing a language model's next token, without leaving the device.

use anydevice::ops::{self, CumulativeSumOptions, Out};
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
        let history = Tensor::from_slice(history, &[history.len()])?;
        let seen = ops::take(&logits, &history, Default::default())?;
        let (smaller, larger) =
            (ops::divide(&seen, self.penalty)?, ops::multiply(&seen, self.penalty)?);
        let penalised = ops::r#where(&ops::greater(&seen, 0)?, &smaller, &larger)?;
        Out::new(&mut logits).put(&history, &penalised, Default::default())?;

        let (best, tokens) =
            ops::top_k(&logits, self.top_k.min(logits.numel()), Default::default())?;
        let shares = ops::softmax(&ops::divide(&best, self.temperature)?, Default::default())?;
        let totals =
            ops::cumulative_sum(&shares, CumulativeSumOptions::default().include_initial(true))?;
        let (before, after) = (totals.slice(0, ..tokens.numel(), 1)?, totals.slice(0, 1.., 1)?);
        // The fewest tokens that together reach top_p. The first is always one of them.
        let kept = ops::less(&before, self.top_p)?;
        let threshold = ops::multiply(
            &ops::max(&ops::r#where(&kept, &after, 0)?, Default::default())?,
            chance,
        )?;
        let reached = ops::logical_and(&kept, &ops::less(&before, &threshold)?)?;
        let choice = ops::sum(&reached.slice(0, 1.., 1)?, Default::default())?;
        // `take` would wait, to check the index.
        let places = Tensor::arange(0, tokens.numel() as i64, 1, DType::Int64, tokens.device())?;
        ops::max(&ops::r#where(&ops::equal(&places, &choice)?, &tokens, 0)?, Default::default())
    }
}
