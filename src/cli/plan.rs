//! `anydevice plan`.

use std::io::Write;
use std::path::PathBuf;

use super::{Failure, warn};
use crate::weights::Caller;
use crate::weights::placing::plan_checkpoint;
use crate::{DType, DeviceConfig, Inventory, LoadOptions};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A .safetensors or .gguf file, an index of shards, or a model's folder
    checkpoint: PathBuf,
    /// The devices, budgets and device_map [default: device_map = "auto"]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Plan for a saved inventory instead of this machine
    #[arg(long, value_name = "FILE")]
    inventory: Option<PathBuf>,
    /// Count the float tensors as cast to this
    #[arg(long)]
    dtype: Option<DType>,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
}

struct Terminal;

impl Caller for Terminal {
    fn warn(&mut self, message: &str) -> crate::Result<()> {
        warn(message);
        Ok(())
    }

    fn check_interrupt(&mut self) -> crate::Result<()> {
        Ok(())
    }
}

pub(super) fn run(arguments: Arguments, out: &mut dyn Write) -> Result<(), Failure> {
    let mut config = DeviceConfig::default();
    match arguments.config {
        Some(path) => config = DeviceConfig::from_file(path)?,
        None => config.set_strategy("auto")?,
    }
    let inventory = arguments.inventory.map(Inventory::from_file).transpose()?;
    let options = arguments.dtype.into_iter().fold(LoadOptions::default(), LoadOptions::dtype);
    let plan = plan_checkpoint(
        &config,
        &arguments.checkpoint,
        inventory.as_ref(),
        &options,
        &mut Terminal,
    )?;
    Ok(writeln!(out, "{}", if arguments.json { plan.to_json() } else { plan.explain() })?)
}
