//! Prints the words whose embeddings are nearest to a word's.

#[path = "../common/hub.rs"]
mod hub;
mod nearest;

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anydevice::{Device, LoadOptions};
use clap::Parser;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Print the words whose embeddings are nearest to WORD's.
#[derive(Parser)]
struct Arguments {
    word: String,
    /// Where to run [default: the best device]
    #[arg(long)]
    device: Option<Device>,
    /// A BERT-style safetensors file, with its vocab.txt beside it [default: all-MiniLM-L6-v2]
    #[arg(long)]
    model: Option<PathBuf>,
    #[arg(long, default_value_t = 10)]
    count: usize,
}

fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let model = arguments.model.map_or_else(|| hub::cached_weights(MODEL, &["vocab.txt"]), Ok)?;
    let weights = anydevice::load_safetensors(&model, LoadOptions::default())?;
    let (_, embeddings) = weights
        .iter()
        .find(|(name, tensor)| name.ends_with("word_embeddings.weight") && tensor.ndim() == 2)
        .ok_or_else(|| format!("{model:?} has no word_embeddings.weight matrix"))?;

    let path = model.with_file_name("vocab.txt");
    let vocabulary = fs::read_to_string(&path).map_err(|error| format!("{path:?}: {error}"))?;
    let words: Vec<_> = vocabulary.lines().collect();
    let row_of = |word: &str| words.iter().position(|known| *known == word);
    let query = row_of(&arguments.word)
        .or_else(|| row_of(&arguments.word.to_lowercase()))
        .ok_or_else(|| format!("{:?} is not in the vocabulary", arguments.word))?;

    let best = || anydevice::select_device("auto").map(|choice| choice.device());
    let device = arguments.device.map_or_else(best, Ok)?;
    let embeddings = embeddings.i(..words.len())?;
    for (row, score) in nearest::nearest(&embeddings, query, arguments.count, device)? {
        println!("{score:.4}  {}", words[row].replace(char::is_control, "?"));
    }
    Ok(())
}

fn main() -> ExitCode {
    let failed = run(Arguments::parse()).map_err(|error| eprintln!("similar_words: {error}"));
    ExitCode::from(u8::from(failed.is_err()))
}
