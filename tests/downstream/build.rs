//! With TORCH_INCLUDE, the folder of torch's headers, the C++ is compiled against the real c10.

fn main() {
    println!("cargo::rerun-if-env-changed=TORCH_INCLUDE");
    println!("cargo::rerun-if-changed=src");
    let mut build = cxx_build::bridge("src/lib.rs");
    if let Some(torch) = std::env::var_os("TORCH_INCLUDE") {
        build.flag("-isystem").flag(torch).define("WITH_TORCH", None);
    }
    build.std("c++20").compile("downstream");
    anydevice_build::compile("kernels");
}
