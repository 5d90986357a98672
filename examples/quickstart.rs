//! The pipeline of `similar_words` on a few built-in embeddings. It runs on the device that its
//! argument names, or else on the best one.

#[path = "similar_words/nearest.rs"]
mod nearest;

use std::process::ExitCode;

use anydevice::Tensor;

/// Made-up scores for: royal, male, female, animal, edible.
const WORDS: [(&str, [f32; 5]); 8] = [
    ("king", [0.9, 0.6, 0.1, 0.0, 0.0]),
    ("queen", [0.9, 0.1, 0.6, 0.0, 0.0]),
    ("prince", [0.7, 0.7, 0.1, 0.0, 0.0]),
    ("man", [0.1, 0.9, 0.1, 0.1, 0.0]),
    ("woman", [0.1, 0.1, 0.9, 0.1, 0.0]),
    ("lion", [0.3, 0.3, 0.1, 0.9, 0.0]),
    ("salmon", [0.0, 0.1, 0.1, 0.8, 0.7]),
    ("apple", [0.0, 0.0, 0.0, 0.0, 0.9]),
];

fn run() -> anydevice::Result<()> {
    let device = match std::env::args_os().nth(1) {
        Some(name) => name.to_string_lossy().parse()?,
        None => anydevice::select_device("auto")?.device(),
    };

    let embeddings = Tensor::new(WORDS.map(|(_, scores)| scores), device)?;
    let found = nearest::nearest(&embeddings, 0, 3, device)?;
    println!("Nearest to \"{}\", on {device}:", WORDS[0].0);
    for (row, score) in found {
        println!("{score:.4}  {}", WORDS[row].0);
    }
    Ok(())
}

fn main() -> ExitCode {
    let failed = run().map_err(|error| eprintln!("quickstart: {error}"));
    ExitCode::from(u8::from(failed.is_err()))
}
