fn main() {
    println!("cargo::rerun-if-changed=src");
    cxx_build::bridge("src/lib.rs").std("c++17").compile("downstream");
    anydevice_build::compile("kernels");
}
