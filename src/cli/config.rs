//! `anydevice config`.

use std::io::Write;
use std::path::PathBuf;

use super::Failure;
use crate::config::Format;
use crate::hardware::discover::discover_only;
use crate::hardware::select::check_names;
use crate::{DeviceConfig, ProcessorTarget};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A .json, .toml or .yaml file
    file: PathBuf,
    /// The format to print [default: the file's]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Option<Format>,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<(), Failure> {
    let config = DeviceConfig::from_file(&arguments.file)?;
    // Only an NPU can bring a name that is not known in advance.
    let npus = discover_only(|probe| probe.target == ProcessorTarget::Npu);
    check_names(config.device(), &config.select_options(), &npus)
        .map_err(|e| e.in_file(&arguments.file))?;
    let format = arguments.to.map_or_else(|| Format::of(&arguments.file), Ok)?;
    Ok(out.write_all(format.write(&config)?.as_bytes())?)
}
