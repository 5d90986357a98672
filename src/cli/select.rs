//! `anydevice list` and `anydevice select`.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::Failure;
use crate::hardware::select::{parse_backends, select_in};
use crate::{Candidate, DeviceConfig, Inventory, MemorySize, Prefer};

#[derive(clap::Args)]
pub(super) struct ListArguments {
    /// Print the inventory that `select --inventory` reads
    #[arg(long)]
    json: bool,
}

pub(super) fn list(arguments: &ListArguments, out: &mut dyn Write) -> Result<(), Failure> {
    let inventory = crate::discover();
    let text = if arguments.json { inventory.to_json() } else { inventory.to_string() };
    Ok(writeln!(out, "{text}")?)
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// auto, gpu, a back end, a device, a UUID or pci:ADDRESS; or several, with commas [default: auto]
    request: Option<String>,
    /// Say why each other device lost
    #[arg(long)]
    explain: bool,
    /// Print the choice and every candidate as JSON
    #[arg(long)]
    json: bool,
    /// Choose from a saved inventory instead of this machine
    #[arg(long, value_name = "FILE")]
    inventory: Option<PathBuf>,
    /// Take the request and its options from a config file, unless they are given here
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The back ends that auto and gpu may use, with commas, or builtin or all [default: builtin]
    #[arg(long, value_name = "NAMES")]
    backends: Option<String>,
    /// The least free memory, such as 8GiB
    #[arg(long, value_name = "SIZE")]
    min_memory: Option<MemorySize>,
    /// Rank GPUs by their total or their free memory [default: total]
    #[arg(long, value_name = "MEMORY")]
    prefer: Option<Prefer>,
    /// This process's rank on its machine [default: the launcher's]
    #[arg(long, value_name = "RANK")]
    local_rank: Option<usize>,
}

fn candidate_json(candidate: &Candidate) -> Value {
    let reasons = candidate.reasons().iter();
    let reasons: Map<_, _> =
        reasons.map(|r| (r.kind().to_string(), r.to_string().into())).collect();
    json!({ "info": candidate.info(), "reasons": reasons })
}

pub(super) fn run(arguments: Arguments, out: &mut dyn Write) -> Result<(), Failure> {
    let config = arguments.config.map(DeviceConfig::from_file).transpose()?.unwrap_or_default();
    let (mut request, mut options) = (config.device().clone(), config.select_options());
    if let Some(text) = arguments.request {
        request = text.parse()?;
    }
    if let Some(names) = arguments.backends {
        options = options.backends(parse_backends(&[names])?);
    }
    if let Some(size) = arguments.min_memory {
        options = options.min_memory(size);
    }
    if let Some(prefer) = arguments.prefer {
        options = options.prefer(prefer);
    }
    if let Some(rank) = arguments.local_rank {
        options = options.local_rank(rank);
    }
    let inventory = arguments.inventory.map(Inventory::from_file).transpose()?;
    let (selection, warning) = select_in(&request, inventory.as_ref(), options)?;
    if let Some(warning) = warning {
        super::warn(&warning);
    }

    if arguments.json {
        let candidates: Vec<_> = selection.candidates().iter().map(candidate_json).collect();
        let (device, explanation) = (selection.device(), selection.explain());
        let report =
            json!({ "device": device, "explanation": explanation, "candidates": candidates });
        writeln!(out, "{}", crate::text::to_json(&report))?;
    } else if arguments.explain {
        writeln!(out, "{}\n{}", selection.device(), selection.explain())?;
    } else {
        writeln!(out, "{}", selection.device())?;
    }
    Ok(())
}
