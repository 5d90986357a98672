//! Samples one token for each random number, with top-k, top-p and a repetition penalty.

mod sampler;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use anydevice::{DType, Device, LoadOptions, Tensor, load_safetensors};
use clap::Parser;

/// Sample one token for each random number.
#[derive(Parser)]
struct Arguments {
    /// Random numbers from 0 to 1
    #[arg(required = true)]
    chances: Vec<f64>,
    /// A safetensors file with logits [default: made-up ones]
    #[arg(long)]
    file: Option<PathBuf>,
    /// Where to run [default: the best device]
    #[arg(long)]
    device: Option<Device>,
    #[command(flatten)]
    sampler: sampler::Sampler,
}

fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    if !arguments.chances.iter().all(|chance| (0.0..=1.0).contains(chance)) {
        return Err("each random number must be from 0 to 1".into());
    }
    let best = || anydevice::select_device("auto").map(|choice| choice.device());
    let device = arguments.device.map_or_else(best, Ok)?;
    let logits = match arguments.file {
        None => (Tensor::arange(0, 1000, 1, DType::Float32, device)?.sin()? * 4)?,
        Some(file) => load_safetensors(&file, LoadOptions::default())?
            .remove("logits")
            .ok_or_else(|| format!("{file:?} has no tensor named logits"))?
            .reshape(-1)?
            .to(device)?,
    };
    let mut history = Vec::new();
    for chance in arguments.chances {
        history.push(arguments.sampler.sample(&logits, &history, chance)?.item::<i64>()?);
    }
    println!("{}", history.iter().map(i64::to_string).collect::<Vec<_>>().join(" "));
    Ok(())
}

fn main() -> ExitCode {
    let failed = run(Arguments::parse()).map_err(|error| eprintln!("sample: {error}"));
    ExitCode::from(u8::from(failed.is_err()))
}
