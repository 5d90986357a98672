//! Tests of what another crate can do with anydevice's headers and extern types.

#[cfg(test)]
mod declared;
#[cfg(test)]
mod rust_bodies;

#[cxx::bridge]
#[allow(missing_docs)]
pub mod ffi {
    #[namespace = "anydevice"]
    extern "C++" {
        #[namespace = "c10"]
        type DeviceType = anydevice::DeviceType;
        type Device = anydevice::Device;
        type Context = anydevice::ops::Context;
        type TensorView = anydevice::ops::TensorView;
    }
    unsafe extern "C++" {
        include!("downstream/src/kernels.h");
        fn count(context: &Context, out: &TensorView, how: &str, in_parallel: bool) -> Result<()>;
        fn with_index(device_type: DeviceType, index: i64) -> Result<Device>;
    }
}

#[test]
fn cpp_makes_a_device_only_of_an_index_that_fits() {
    let cuda =
        |index| ffi::with_index(anydevice::DeviceType::CUDA, index).map(|d| d.to_string()).ok();
    assert_eq!(
        [-1, 0, 127].map(cuda),
        ["cuda", "cuda:0", "cuda:127"].map(|name| Some(name.into()))
    );
    assert_eq!([-2, 128, 256, 1 << 32, i64::MIN].map(cuda), [const { None }; 5]);
}
