//! The back end of tests/support/toy, beside the stand-in CUDA. These need a build that has it, which
//! tests/python/backends/test_toy_backend.py makes. Budgets belong to the process, so they run on
//! one thread.

use std::fmt::Debug;

use anydevice::ops::{self, Out, Output, View};
use anydevice::{DType, Device, DeviceConfig, ErrorKind, Placement, Result, Tensor};

fn device(name: &str) -> Device {
    name.parse().unwrap()
}

fn on_toy(values: &[f32]) -> Tensor {
    let host = Tensor::from_vec(values.to_vec(), [values.len()]).unwrap();
    host.to(device("privateuseone")).unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(message), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
}

#[test]
#[ignore = "needs a build with the toy back end"]
fn views_move_between_the_toy_and_cuda_and_compute_on_each() {
    let x = on_toy(&[1.0, 2.0, 3.0, 4.0]);
    // Both buffers start at offset 0, which must not be taken for an overlap.
    let mut out = on_toy(&[0.0, 0.0]);
    Out::new(&mut out).add(x.slice(0, ..2, -1).unwrap(), x.slice(0, 2.., 1).unwrap()).unwrap();
    let on_cuda = ops::negative(out.to(device("cuda")).unwrap()).unwrap();
    let back = ops::multiply(on_cuda.to(device("privateuseone:1")).unwrap(), 2).unwrap();
    assert_eq!(back.device(), device("privateuseone:1"));
    assert_eq!(back.to_vec::<f32>().unwrap(), [-10.0, -10.0]);
    assert_eq!(x.at(0, 2).unwrap().to_vec::<f32>().unwrap(), [3.0]);
    assert_refused(
        ops::add(&out, &on_cuda),
        ErrorKind::DeviceMismatch,
        "cannot mix tensors on privateuseone:0 and cuda:0",
    );
}

#[test]
#[ignore = "needs a build with the toy back end"]
fn each_device_has_its_own_budget_though_their_indices_are_equal() {
    let mut config = DeviceConfig::default();
    config.add_budget(Placement::Device(device("privateuseone:0")), 1000).unwrap();
    config.add_budget(Placement::Index(0), 5000).unwrap();
    config.apply().unwrap();
    let bytes = |count, name| Tensor::zeros([count], DType::UInt8, device(name));
    let full = [bytes(1000, "privateuseone:0").unwrap(), bytes(5000, "cuda:0").unwrap()];
    let refusal =
        "out of memory on privateuseone:0: max_memory is 1000 bytes, 1000 bytes is in use";
    assert_refused(bytes(1, "privateuseone:0"), ErrorKind::OutOfMemory, refusal);
    assert_refused(bytes(1, "cuda:0"), ErrorKind::OutOfMemory, "cuda:0: max_memory is 4.9 KiB");
    bytes(10_000, "privateuseone:1").unwrap();
    let [toy, _cuda] = full;
    drop(toy);
    bytes(1000, "privateuseone:0").unwrap();
    assert_refused(bytes(1, "cuda:0"), ErrorKind::OutOfMemory, "cuda:0");
    DeviceConfig::default().apply().unwrap();
    bytes(10_000, "privateuseone:0").unwrap();
}

#[test]
#[ignore = "needs a build with the toy back end"]
fn what_the_back_end_does_not_support_is_refused_by_name() {
    let (toy, x) = (device("privateuseone"), on_toy(&[1.0]));
    let no_float64 = "privateuseone:0 does not support float64";
    assert_refused(Tensor::zeros([0], DType::Float64, toy), ErrorKind::DType, no_float64);
    assert_refused(x.astype(DType::Float64), ErrorKind::DType, no_float64);
    let double = Tensor::from_vec(vec![1.0_f64], [1]).unwrap();
    assert_refused(double.to(toy), ErrorKind::DType, no_float64);
    assert_eq!(double.to(device("cuda")).unwrap().to_vec::<f64>().unwrap(), [1.0]);

    let no_exp = "exp: privateuseone:0 has no kernel for it on float32";
    assert_refused(ops::exp(&x), ErrorKind::Unavailable, no_exp);
    let integers = Tensor::zeros([1], DType::Int32, toy).unwrap();
    assert_refused(ops::add(&integers, 1), ErrorKind::Unavailable, "no kernel for it on int32");
    let absent = Tensor::zeros([1], DType::Int32, device("privateuseone:2"));
    assert_refused(absent, ErrorKind::Unavailable, "the toy has two devices");
}

anydevice::custom_op! {
    fn on_the_host(x: &Tensor) -> (out);
    check = |x: View| Ok([Output::new(x.shape(), x.dtype())]);
    // SAFETY: the body touches no memory, and fails.
    unsafe { cpu: rust(|_, _, _| Err(anydevice::Error::new(ErrorKind::Kernel, "the body ran"))) }
}

#[test]
#[ignore = "needs a build with the toy back end"]
fn nothing_that_needs_an_address_gets_memory_without_one() {
    let x = on_toy(&[1.0]);
    let refusal = "memory on privateuseone:0 has no addresses";
    assert_refused(on_the_host(&x), ErrorKind::Unavailable, "no body for privateuseone");
    // SAFETY: no export is made.
    assert_refused(unsafe { x.to_dlpack() }, ErrorKind::Exchange, refusal);
}

#[test]
#[ignore = "needs a build with the toy back end"]
fn the_op_table_passes_where_the_back_end_has_kernels() {
    let command = "anydevice doctor --quick --device=privateuseone --op=add --op=zeros --op=exp";
    assert_eq!(anydevice::cli::run(command.split(' ').map(Into::into)), 0);
}
