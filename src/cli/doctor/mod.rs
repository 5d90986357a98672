//! `anydevice doctor`, which runs the op table. The tests run it too.

mod cases;
mod compare;
mod placed;
mod reference;
mod table;
mod timings;
mod values;

use std::io::Write;

use self::cases::Size;
use super::Failure;
use crate::error::bail;
use crate::{DType, Device, backend, runtime};

/// The most failures of one op that are printed.
const SHOWN_FAILURES: usize = 5;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The device to check, as a request
    #[arg(long, default_value = "auto")]
    device: String,
    /// Print a short report for an issue: the small cases' total, and the speed of quantized weights
    #[arg(long)]
    brief: bool,
    /// Leave out the large cases
    #[arg(long)]
    quick: bool,
    /// Leave out the cases with very long axes, which are slow on a stand-in for a GPU
    #[arg(long, hide = true)]
    no_huge: bool,
    /// Check only this op; may be repeated
    #[arg(long = "op", value_name = "OP")]
    ops: Vec<String>,
    /// Check only this dtype, which spares a software GPU most of its compiling; may be repeated
    #[arg(long = "dtype", value_name = "DTYPE", hide = true)]
    dtypes: Vec<DType>,
    /// Also say which GPU kernels the checks launched
    #[arg(long, hide = true)]
    kernels: bool,
}

/// The device that selection chooses. Discovery does not know every back end, so a device that it
/// does not list is still checked if the request names it and it opens.
fn open(request: &str) -> crate::Result<Device> {
    match crate::select_device(request) {
        Ok(selection) => runtime::open(selection.device()),
        Err(error) => request.parse().ok().and_then(|named| runtime::open(named).ok()).ok_or(error),
    }
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<(), Failure> {
    let device = open(&arguments.device)?;
    let kernels = backend::describe(device)?;
    writeln!(out, "anydevice {} on {device}: {kernels}", env!("CARGO_PKG_VERSION"))?;

    let (mut passed, mut failed) = (0, 0);
    let largest = match (arguments.quick || arguments.brief, arguments.no_huge) {
        (true, _) => Size::Small,
        (false, true) => Size::Large,
        (false, false) => Size::Huge,
    };
    for outcome in table::run(device, largest, &arguments.ops, &arguments.dtypes)? {
        let verdict = match (outcome.failures.len(), outcome.has_run, outcome.unsupported) {
            (1.., _, _) => "FAILED",
            (0, _, 0) => "ok",
            (0, false, _) => "not supported",
            (0, _, _) => "ok, but some dtypes are not supported",
        };
        let cases = outcome.passed + outcome.failures.len();
        if !arguments.brief || !outcome.failures.is_empty() {
            writeln!(out, "  {:<14} {cases:>5} cases  {verdict}", outcome.op)?;
        }
        for failure in
            outcome.failures.iter().take(if arguments.brief { 1 } else { SHOWN_FAILURES })
        {
            writeln!(out, "    {failure}")?;
        }
        passed += outcome.passed;
        failed += outcome.failures.len();
    }
    if arguments.kernels {
        for line in backend::list_kernels(device)?.lines() {
            writeln!(out, "  kernel {line}")?;
        }
    }
    writeln!(out, "{passed} passed, {failed} failed")?;
    if failed > 0 {
        bail!(Kernel, "{failed} kernel checks failed on {device}");
    }
    if arguments.brief {
        timings::report(
            device,
            if arguments.no_huge { timings::TINY } else { timings::LLAMA_8B },
            out,
        )?;
    }
    Ok(())
}
