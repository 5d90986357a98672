//! Streams a language model's answer to a prompt, taking the likeliest token each time.

mod checkpoint;
mod greedy;
#[path = "../common/hub.rs"]
#[expect(dead_code, reason = "the other examples use the rest")]
mod hub;
mod llama;
mod locate;
mod precision;
mod prompt;
mod rope;
mod settings;
mod table;
mod template;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anydevice::{DeviceConfig, Request};
use checkpoint::{Checkpoint, folder_of};
use clap::Parser;
use greedy::Greedy;
use llama::Llama;
use tokenizers::Result;

/// Stream a language model's answer to a prompt, taking the likeliest token each time.
#[derive(Parser)]
struct Arguments {
    prompt: String,
    /// A GGUF file, safetensors, or the hub name of a model that has been downloaded
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// [default: tokenizer.json beside the model]
    #[arg(long)]
    tokenizer: Option<PathBuf>,
    #[arg(long, default_value = "auto")]
    device: Request,
    /// A device config, which may split the model
    #[arg(long, conflicts_with = "device")]
    config: Option<PathBuf>,
    /// The most to generate
    #[arg(long, default_value_t = 256)]
    tokens: u32,
}

/// A model's text must not be able to command the terminal.
fn printable(mut text: String) -> String {
    text.retain(|letter| !letter.is_control() || matches!(letter, '\n' | '\t'));
    text
}

fn run(arguments: Arguments) -> Result<()> {
    let mut config = DeviceConfig::default();
    config.set_device(arguments.device);
    let config = arguments.config.map_or(Ok(config), DeviceConfig::from_file)?;
    config.apply()?;
    let path = locate::model(&arguments.model, arguments.tokenizer.is_none())?;
    let folder = folder_of(&path);
    let tokenizer = arguments.tokenizer.unwrap_or(folder.join("tokenizer.json"));
    let mut words = prompt::read_tokenizer(&tokenizer)?;
    let model = Checkpoint::load(&path, &config)?;
    let (greedy, mut tokens);
    if model.is_gguf {
        greedy = Greedy::for_gguf(&model.table, &words)?;
        tokens = prompt::for_gguf(&arguments.prompt, &words, &model.table)?;
    } else {
        greedy = Greedy::for_safetensors(&model.table, folder)?;
        let folders = [folder, folder_of(&tokenizer)];
        tokens = prompt::for_safetensors(&arguments.prompt, &mut words, folders)?;
    }
    let embedding = model.weight("token_embd")?;
    let highest = *tokens.iter().max().ok_or("the prompt has no tokens")?;
    let known = embedding.shape()[0];
    if highest as usize >= known {
        let problem =
            format!("the tokenizer gives token {highest}, but the model has only {known}");
        return Err(problem.into());
    }
    let mut llama = Llama::new(&model, tokens.len() + arguments.tokens as usize)?;
    let all = [embedding.device()].into_iter().chain(llama.devices.clone());
    let mut devices: Vec<_> = all.map(|device| device.to_string()).collect();
    devices.dedup();
    eprintln!("running on {}", devices.join(", "));
    let (mut stream, mut out) = (words.decode_stream(true), io::stdout());
    let mut answer = || -> Result<()> {
        for _ in 0..arguments.tokens {
            let token = greedy.choose(llama.logits(&tokens[llama.length..])?, &tokens)?;
            if greedy.end_tokens.contains(&token) {
                break;
            }
            write!(out, "{}", printable(stream.step(token)?.unwrap_or_default()))?;
            out.flush()?;
            tokens.push(token);
        }
        Ok(())
    };
    let result = answer();
    writeln!(out)?;
    result
}

fn main() -> ExitCode {
    let report = |error| eprintln!("{}", printable(format!("chat: {error}")));
    let failed = run(Arguments::parse()).map_err(report);
    ExitCode::from(u8::from(failed.is_err()))
}
