//! The `anydevice` command.

fn main() -> std::process::ExitCode {
    anydevice::cli::run(std::env::args_os()).into()
}
