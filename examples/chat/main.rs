//! Streams a language model's answer to a prompt, taking the likeliest token each time.

mod checkpoint;
#[path = "../common/hub.rs"]
mod hub;
mod llama;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anydevice::{DeviceConfig, Request, ops};
use checkpoint::Checkpoint;
use clap::Parser;
use minijinja::{Environment, context};
use tokenizers::{Result, Tokenizer};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "tokenizer_config.json"];

/// Stream a language model's answer to a prompt, taking the likeliest token each time.
#[derive(Parser)]
struct Arguments {
    prompt: String,
    /// A .gguf file, or safetensors [default: SmolLM2-135M-Instruct]
    #[arg(long)]
    model: Option<PathBuf>,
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

fn encode(prompt: &str, model: &Checkpoint, tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    let Some(template) = &model.chat_template else {
        return Ok(tokenizer.encode(prompt, true)?.get_ids().to_vec());
    };
    let word =
        |token: Option<u32>| token.and_then(|own| tokenizer.id_to_token(own)).unwrap_or_default();
    let mut jinja = Environment::new();
    jinja.set_syntax(
        minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?,
    );
    let values = context! {
        messages => vec![context! { role => "user", content => prompt }],
        add_generation_prompt => true,
        bos_token => word(model.start_token),
        eos_token => word(model.end_tokens.first().copied()),
    };
    Ok(tokenizer.encode(jinja.render_str(template, values)?, false)?.get_ids().to_vec())
}

fn run(arguments: Arguments) -> Result<()> {
    let mut config = DeviceConfig::default();
    config.set_device(arguments.device);
    config.set_backends(["builtin"])?;
    let config = arguments.config.map_or(Ok(config), DeviceConfig::from_file)?;
    config.apply()?;
    let path = arguments.model.map_or_else(|| hub::cached_weights(MODEL, &FILES), Ok)?;
    let words = arguments.tokenizer.unwrap_or(checkpoint::folder_of(&path).join("tokenizer.json"));
    let words: Tokenizer = checkpoint::read_text(&words)?.parse()?;
    let model = Checkpoint::load(&path, &config)?;
    let mut given = encode(&arguments.prompt, &model, &words)?;
    if given.is_empty() {
        return Err("the prompt has no tokens".into());
    }
    let mut llama = llama::Llama::new(&model, given.len() + arguments.tokens as usize)?;
    let all = [model.weight("token_embd")?.device()].into_iter().chain(llama.devices.clone());
    let mut devices: Vec<_> = all.map(|device| device.to_string()).collect();
    devices.dedup();
    eprintln!("running on {}", devices.join(", "));
    let (mut stream, mut out) = (words.decode_stream(true), io::stdout());
    for _ in 0..arguments.tokens {
        let token = ops::argmax(&llama.logits(&given)?, Default::default())?.item::<i64>()? as u32;
        if model.end_tokens.contains(&token) {
            break;
        }
        // A model's text must not be able to command the terminal.
        let mut text = stream.step(token)?.unwrap_or_default();
        text.retain(|letter| !letter.is_control() || matches!(letter, '\n' | '\t'));
        write!(out, "{text}").and_then(|()| out.flush())?;
        given = vec![token];
    }
    Ok(writeln!(out)?)
}

fn main() -> ExitCode {
    let failed = run(Arguments::parse()).map_err(|error| eprintln!("chat: {error}"));
    ExitCode::from(u8::from(failed.is_err()))
}
