//! `anydevice doctor`.

use std::io::Write;

use super::Failure;
use crate::error::bail;
use crate::{bridge, check, runtime};

/// The most failures of one op that are printed.
const SHOWN_FAILURES: usize = 5;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The device to check, as a request
    #[arg(long, default_value = "auto")]
    device: String,
    /// Leave out the large cases
    #[arg(long)]
    quick: bool,
    /// Check only this op; may be repeated
    #[arg(long = "op", value_name = "OP")]
    ops: Vec<String>,
    /// Also say which CUDA kernels the checks launched
    #[arg(long, hide = true)]
    kernels: bool,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<(), Failure> {
    let device = runtime::open(crate::select_device(&arguments.device)?.device())?;
    let kernels = bridge::describe_device(device).map_err(crate::Error::from)?;
    writeln!(out, "anydevice {} on {device}: {kernels}", env!("CARGO_PKG_VERSION"))?;

    let (mut passed, mut failed) = (0, 0);
    for outcome in check::run(device, arguments.quick, &arguments.ops)? {
        let verdict = if outcome.failures.is_empty() { "ok" } else { "FAILED" };
        let cases = outcome.passed + outcome.failures.len();
        writeln!(out, "  {:<12} {cases:>5} cases  {verdict}", outcome.op)?;
        for failure in outcome.failures.iter().take(SHOWN_FAILURES) {
            writeln!(out, "    {failure}")?;
        }
        passed += outcome.passed;
        failed += outcome.failures.len();
    }
    for name in crate::ops::ptx::kernel_names().filter(|_| arguments.kernels) {
        let launched = bridge::has_launched(device, name).map_err(crate::Error::from)?;
        writeln!(out, "  kernel {name} {}", if launched { "launched" } else { "not launched" })?;
    }
    writeln!(out, "{passed} passed, {failed} failed")?;
    if failed > 0 {
        bail!(Kernel, "{failed} kernel checks failed on {device}");
    }
    Ok(())
}
