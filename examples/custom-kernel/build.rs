fn main() {
    anydevice_build::compile("kernels");
}
