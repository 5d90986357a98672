use std::{env, fs, process::Command};

fn main() {
    for file in ["src/lib.rs", "rope.h", "rope.cpp", "rope.cu", "rope.ptx"] {
        println!("cargo::rerun-if-changed={file}");
    }
    cxx_build::bridge("src/lib.rs").file("rope.cpp").std("c++17").opt_level(3).compile("rope");

    // With a toolkit, compile the CUDA kernel. Without one, use the PTX that was saved from it.
    let image = env::var("OUT_DIR").unwrap() + "/rope.image";
    match Command::new("nvcc").args(["--ptx", "-arch=sm_75", "rope.cu", "-o", &image]).status() {
        Ok(status) => assert!(status.success(), "nvcc failed"),
        Err(_) => drop(fs::copy("rope.ptx", image).unwrap()),
    }
}
