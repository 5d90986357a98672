//! `anydevice plan`.

use std::io::Write;
use std::path::PathBuf;

use super::{Failure, warn};
use crate::weights::Caller;
use crate::weights::placing::{plan_checkpoint, plan_for_hosts};
use crate::{DType, DeviceConfig, Inventory, LoadOptions, Plan};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A .safetensors or .gguf file, an index of shards, or a model's folder
    checkpoint: PathBuf,
    /// The devices, budgets and device_map [default: device_map = "auto"]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Plan for a saved inventory instead of this machine; repeat it for each host of a cluster
    #[arg(long, value_name = "FILE")]
    inventory: Vec<PathBuf>,
    /// Count the float tensors as cast to this
    #[arg(long)]
    dtype: Option<DType>,
    /// Print the plan as JSON, or for a cluster a list of them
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
    let hosts: Vec<_> =
        arguments.inventory.iter().map(Inventory::from_file).collect::<Result<_, _>>()?;
    let options = arguments.dtype.into_iter().fold(LoadOptions::default(), LoadOptions::dtype);
    let path = &arguments.checkpoint;
    let text = if hosts.len() > 1 {
        let plans = plan_for_hosts(&config, path, &hosts, &options, &mut Terminal)?;
        match arguments.json {
            true => crate::text::to_json(&plans),
            false => plans.iter().map(Plan::explain).collect::<Vec<_>>().join("\n"),
        }
    } else {
        let plan = plan_checkpoint(&config, path, hosts.first(), &options, &mut Terminal)?;
        if arguments.json { plan.to_json() } else { plan.explain() }
    };
    Ok(writeln!(out, "{text}")?)
}
