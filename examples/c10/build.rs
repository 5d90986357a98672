//! Compiles the bridge against the torch that Python has, and links its libc10.

use std::env;
use std::error::Error;
use std::process::Command;

/// Prints torch's folder without importing it, which takes seconds.
const FIND_TORCH: &str =
    "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=PYO3_PYTHON");
    let python = env::var("PYO3_PYTHON").unwrap_or("python3".into());
    let found = Command::new(&python).args(["-c", FIND_TORCH]).output();
    let Some(found) = found.ok().filter(|found| found.status.success()) else {
        return Err(
            format!("{python} has no torch; run pip install torch, or set PYO3_PYTHON").into()
        );
    };
    let torch = str::from_utf8(&found.stdout)?.trim_end();

    let headers = format!("{torch}/include");
    cxx_build::bridge("src/lib.rs")
        .std("c++20")
        .flags(["-isystem", &headers])
        .compile("c10_devices");
    println!("cargo::rustc-link-search={torch}/lib");
    println!("cargo::rustc-link-lib=c10");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{torch}/lib");
    Ok(())
}
