//! The `anydevice` command, for the binary and for the wheel's script. This is not public API.

mod config;
mod doctor;
mod plan;
mod select;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

/// Name, discover and select ML devices, and check the kernels that run on them.
#[derive(Parser)]
#[command(name = "anydevice", version)]
enum Command {
    /// List this machine's devices, and say why there are no more
    List(select::ListArguments),
    /// Print the device that a request resolves to
    Select(select::Arguments),
    /// Place a checkpoint on the devices, and show how full each is
    Plan(plan::Arguments),
    /// Check a config file, and print its canonical form
    Config(config::Arguments),
    /// Run every kernel against a float64 reference
    Doctor(doctor::Arguments),
}

/// Why a command exits with status 1.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Refused(#[from] crate::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "anydevice: warning: {message}");
}

/// Runs a command line, the program's name first, and gives the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let out = &mut io::stdout().lock();
    let result = match command {
        Command::List(arguments) => select::list(&arguments, out),
        Command::Select(arguments) => select::run(arguments, out),
        Command::Plan(arguments) => plan::run(arguments, out),
        Command::Config(arguments) => config::run(&arguments, out),
        Command::Doctor(arguments) => doctor::run(&arguments, out),
    };
    match result.and_then(|()| Ok(out.flush()?)) {
        Ok(()) => 0,
        // The reader has all that it wanted, as `head` does.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            let _ = writeln!(io::stderr(), "anydevice: {failure}");
            1
        }
    }
}
