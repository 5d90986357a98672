//! Ops that `custom_op!` declares. They run on TEST_DEVICE, which is the CPU unless it is set.

use std::fmt::Debug;

use anydevice::ops::{Out, Output, View};
use anydevice::{DType, Device, Error, ErrorKind, Result, Tensor, custom_op};

fn two_vectors(x: View, to: View) -> Result<[Output; 0]> {
    match x.ndim() == 1 && x.shape() == to.shape() {
        true => Ok([]),
        false => Err(Error::new(ErrorKind::Shape, format!("cannot take {x:?}"))),
    }
}

custom_op! {
    fn convert(x: &Tensor, to: &mut Tensor);
    check = two_vectors;
    // SAFETY: both bodies step once through two vectors of one length.
    unsafe { cpu: convert, wgsl: ("kernels/convert.wgsl", x.numel().div_ceil(256)) }
}

custom_op! {
    // WGSL has a `min` of its own.
    fn list(a: bool, min: i32, c: i64, d: f32, e: f64, extra: Option<&Tensor>) -> (out);
    check = |_, _, _, _, _, _| Ok([Output::new([6], DType::Float32).contiguous()]);
    // SAFETY: both bodies write six neighbouring floats.
    unsafe { cpu: list, wgsl: ("kernels/list.wgsl", 1) }
}

custom_op! {
    fn mismatched(x: &Tensor, count: i64);
    check = |_, _| Ok([]);
    // SAFETY: the body is refused before it runs.
    unsafe { cpu: convert }
}

custom_op! {
    fn misspelt(y: &Tensor) -> (to);
    check = |_| Ok([Output::new([1], DType::Float32)]);
    // SAFETY: the shader does not compile, since there is no x.
    unsafe { wgsl: ("kernels/convert.wgsl", 1) }
}

fn device() -> Device {
    std::env::var("TEST_DEVICE").as_deref().unwrap_or("cpu").parse().unwrap()
}

fn zeros(shape: &[usize], dtype: DType) -> Tensor {
    Tensor::zeros(shape, dtype, device()).unwrap()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(text), "{error}");
    assert_eq!(error.kind(), kind);
}

/// Through `convert`, from the CPU to every other element of a tensor on the device, and back.
fn converted(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut to = zeros(&[2 * x.numel()], dtype).slice(0, .., -2)?;
    convert(&x.to(device())?, &mut to)?;
    to.to(Device::CPU)
}

/// The bits of each value as a float32, with all NaNs alike.
fn bits(x: &Tensor) -> Result<Vec<Option<u32>>> {
    let values = x.astype(DType::Float32)?.to_vec::<f32>()?;
    Ok(values.into_iter().map(|value| (!value.is_nan()).then(|| value.to_bits())).collect())
}

#[test]
fn halves_are_converted_as_astype_does() -> Result<()> {
    // Every half, every tie between two of them, and the neighbours of those.
    let near =
        |high: u32| [0, 1, u32::MAX].map(|step| f32::from_bits((high << 12).wrapping_add(step)));
    let floats = Tensor::from_vec((0..1 << 20).flat_map(near).collect(), [3 << 20])?;
    for half in [DType::Float16, DType::BFloat16] {
        let halves = floats.astype(half)?;
        assert!(bits(&converted(&floats, half)?)? == bits(&halves)?, "to {half}");
        assert!(bits(&converted(&halves, DType::Float32)?)? == bits(&halves)?, "from {half}");
    }
    Ok(())
}

#[test]
fn each_kind_of_scalar_arrives() -> Result<()> {
    let extra = zeros(&[0, 3], DType::Int8);
    let out = list(true, -7, -1 << 31, 0.25, -1.5, Some(&extra))?;
    assert_eq!(out.to_vec::<f32>()?, [1.0, -7.0, -2147483648.0, 0.25, -1.5, 1.0]);
    let mut rows = zeros(&[2, 6], DType::Float32);
    list::with_out(false, i32::MAX, 3, 4.0, 5.0, None, Out::new(&mut rows).at(0, 1)?)?;
    assert_eq!(rows.to_vec::<f32>()?[5..], [0.0, 0.0, 2147483648.0, 3.0, 4.0, 5.0, 0.0]);
    Ok(())
}

#[test]
fn a_tensor_that_cannot_be_written_is_refused_by_name() -> Result<()> {
    use ErrorKind::{DType as WrongType, InvalidArgument, Shape};
    let list_to = |mut out| list::with_out(true, 0, 0, 0.0, 0.0, None, Out::new(&mut out));
    let floats = |count| zeros(&[count], DType::Float32);
    assert_refused(list_to(floats(5)), Shape, "list: out has shape (5,), but the result has (6,)");
    assert_refused(list_to(zeros(&[6], DType::Int32)), WrongType, "list: out is int32");
    let strided = floats(12).slice(0, .., 2)?;
    assert_refused(list_to(strided), InvalidArgument, "list: out must be contiguous");

    let (x, mut stretched) = (floats(6), floats(1).broadcast_to([6])?);
    assert_refused(convert(&x, &mut x.clone()), InvalidArgument, "convert: to shares its storage");
    assert_refused(convert(&x, &mut stretched), InvalidArgument, "convert: to overlaps itself");
    assert_refused(convert(&x, &mut floats(2)), Shape, "convert: cannot take float32 (6,)");
    Ok(())
}

#[test]
fn a_cpu_body_that_disagrees_with_its_declaration_is_an_error() -> Result<()> {
    let mut x = Tensor::from_vec(vec![1_i16], [1])?;
    let wanted = "its cpu body must take (const Context&, const TensorView& x, int64_t count)";
    assert_refused(mismatched(&x, 1), ErrorKind::Kernel, wanted);
    let no_code = "convert: its body has no code for int16";
    assert_refused(convert(&x.copy()?, &mut x), ErrorKind::Kernel, no_code);
    let no_body =
        "misspelt: it has no body for cpu, only for vulkan, mps; move the tensors with to";
    assert_refused(misspelt(&x), ErrorKind::Unavailable, no_body);
    Ok(())
}

#[test]
#[ignore = "needs TEST_DEVICE=vulkan; test_custom.py sets it"]
fn on_vulkan_integers_are_narrowed_to_32_bits_without_wrapping() -> Result<()> {
    let wide = [0, -1, 127, -128, i32::MIN.into(), 1 << 31, i64::MAX, (-1 << 31) - 1, i64::MIN];
    let nearest = wide.map(|value| value.clamp(i32::MIN.into(), i32::MAX.into()));
    let x = Tensor::from_slice(&wide, [9])?;
    assert_eq!(converted(&x, DType::Int64)?.to_vec::<i64>()?, nearest);
    for dtype in [DType::Int8, DType::Int16, DType::Int32] {
        let narrow = converted(&x.slice(0, ..4, 1)?, dtype)?;
        assert_eq!(converted(&narrow, DType::Int64)?.to_vec::<i64>()?, wide[..4]);
    }
    let unsigned = Tensor::from_slice(&[0, 256, u64::MAX], [3])?;
    assert_eq!(converted(&unsigned, DType::UInt32)?.to_vec::<u32>()?, [0, 256, u32::MAX]);
    assert_eq!(converted(&unsigned, DType::Bool)?.to_vec::<bool>()?, [false, true, true]);
    let too_large = list(true, 0, 1 << 31, 0.0, 0.0, Some(&zeros(&[], DType::Bool)));
    assert_refused(too_large, ErrorKind::Overflow, "list: c is 2147483648");
    Ok(())
}

#[test]
#[ignore = "needs TEST_DEVICE=vulkan; test_custom.py sets it"]
fn on_vulkan_what_cannot_run_is_an_error_and_the_device_lives_on() -> Result<()> {
    let (x, mut host) = (zeros(&[1], DType::Float32), Tensor::from_vec(vec![1.0_f32], [1])?);
    assert_refused(misspelt(&x), ErrorKind::Kernel, "wgsl:3:10");
    assert_refused(mismatched(&x, 1), ErrorKind::Unavailable, "no body for vulkan, only for cpu;");
    let mixed = "convert: x is on vulkan:0, but to is on cpu";
    assert_refused(convert(&x, &mut host), ErrorKind::DeviceMismatch, mixed);
    assert_refused(converted(&host, DType::Float8E5M2), ErrorKind::DType, "to is float8_e5m2");
    assert_eq!(converted(&host, DType::Float32)?.to_vec::<f32>()?, [1.0]);
    Ok(())
}
