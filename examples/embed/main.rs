//! Prints sentence embeddings from all-MiniLM-L6-v2, on the device that a config file selects.

mod bert;
#[path = "../common/hub.rs"]
mod hub;

use std::path::PathBuf;
use std::process::ExitCode;

use anydevice::{DType, DeviceConfig, LoadOptions, Tensor, load_safetensors};
use clap::Parser;
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// What the model was trained on.
const MOST_TOKENS: usize = 256;

/// Print an embedding for each sentence, as a line of JSON.
#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    sentences: Vec<String>,
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/embed/devices.toml"))]
    config: PathBuf,
    /// Weights, beside config.json and tokenizer.json [default: all-MiniLM-L6-v2]
    #[arg(long)]
    model: Option<PathBuf>,
}

fn run(arguments: Arguments) -> tokenizers::Result<()> {
    let config = DeviceConfig::from_file(arguments.config)?;
    config.apply()?;
    let model = arguments
        .model
        .map_or_else(|| hub::cached_weights(MODEL, &["config.json", "tokenizer.json"]), Ok)?;
    let beside = |name| {
        let path = model.with_file_name(name);
        std::fs::read(&path).map_err(|error| format!("{path:?}: {error}"))
    };
    let bert = bert::Bert {
        weights: load_safetensors(&model, LoadOptions::default().config(&config))?,
        settings: serde_json::from_slice(&beside("config.json")?)?,
    };

    let mut tokenizer = Tokenizer::from_bytes(beside("tokenizer.json")?)?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer.with_truncation(Some(TruncationParams {
        max_length: MOST_TOKENS,
        ..Default::default()
    }))?;
    let tokens = tokenizer.encode_batch(arguments.sentences, true)?;
    let ids = Tensor::new(Vec::from_iter(tokens.iter().map(|t| t.get_ids())), "cpu")?;
    let mask = Tensor::new(Vec::from_iter(tokens.iter().map(|t| t.get_attention_mask())), "cpu")?;

    eprintln!("embedding on {}", bert.device()?);
    let embeddings = bert.embed(&ids, &mask.not_equal(0)?)?.astype(DType::Float32)?;
    for row in embeddings.to_nested::<Vec<Vec<f32>>>()? {
        println!("{}", serde_json::to_string(&row)?);
    }
    Ok(())
}

fn main() -> ExitCode {
    let failed = run(Arguments::parse()).map_err(|error| eprintln!("embed: {error}"));
    ExitCode::from(u8::from(failed.is_err()))
}
