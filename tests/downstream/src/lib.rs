//! Tests of what another crate can do with anydevice's headers and extern types.

#[cfg(test)]
mod declared;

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
        fn without_index(device: Device) -> Device;
        fn c10_name(device_type: DeviceType) -> String;
    }
}

#[cfg(test)]
mod tests {
    use anydevice::ops::{self, Body, CustomOp, Output};
    use anydevice::{DType, Device, DeviceType, Error, ErrorKind, Result, Tensor};

    use super::ffi;

    /// How to misbehave, and whether inside the parallel-for.
    struct Count<const ON_CUDA: bool>(&'static str, bool);

    // SAFETY: the output is a vector of int64, and `count` writes exactly its elements or fails.
    unsafe impl<const ON_CUDA: bool> CustomOp<1> for Count<ON_CUDA> {
        const NAME: &str = "count";
        const CUDA_IMAGE: &[u8] = b"this is not PTX";

        fn check(&self, [x]: [&Tensor; 1]) -> Result<Output> {
            match x.shape() {
                shape @ [_] => Ok(Output::new(shape, DType::Int64)),
                _ => Err(Error::new(ErrorKind::Shape, "needs a vector")),
            }
        }

        fn body(device_type: DeviceType) -> Option<Body<Self, 1>> {
            let body: Body<Self, 1> =
                |op, context, _, out| Ok(ffi::count(context, out, op.0, op.1)?);
            ((device_type == DeviceType::CUDA) == ON_CUDA).then_some(body)
        }
    }

    fn run<const ON_CUDA: bool>(
        op: Count<ON_CUDA>,
        shape: &[usize],
        device: &str,
    ) -> Result<Tensor> {
        anydevice::set_num_threads(4)?;
        ops::custom(&op, [&Tensor::zeros(shape, DType::Bool, device.parse()?)?])
    }

    #[track_caller]
    fn assert_refused(result: Result<Tensor>, kind: ErrorKind, message: &str) {
        let error = result.unwrap_err();
        assert!(error.to_string().starts_with(&format!("count: {message}")), "{error}");
        assert_eq!(error.kind(), kind);
    }

    #[test]
    fn whatever_a_kernel_throws_is_an_error_and_the_pool_lives_on() {
        for in_parallel in [false, true] {
            let count = |how| run(Count::<false>(how, in_parallel), &[1000], "cpu");
            assert_refused(count("int"), ErrorKind::Kernel, "the kernel threw something that");
            assert_refused(count("exception"), ErrorKind::Kernel, "a reason");
            assert_refused(count("fail"), ErrorKind::Index, "position 9");
            assert_refused(count("scratch"), ErrorKind::OutOfMemory, "cannot allocate");
            assert_refused(count("launch"), ErrorKind::Kernel, "cannot launch count");
            assert!(count("").unwrap().to_vec::<i64>().unwrap().into_iter().eq(0..1000));
        }
    }

    #[test]
    fn a_failed_check_and_a_missing_body_name_the_op() {
        assert_refused(
            run(Count::<false>("", false), &[], "cpu"),
            ErrorKind::Shape,
            "needs a vector",
        );
        assert_refused(
            run(Count::<true>("", false), &[1], "cpu"),
            ErrorKind::Unavailable,
            "it has no body for cpu, only for cuda; move the tensors with to",
        );
    }

    #[test]
    #[ignore = "needs a CUDA driver; test_custom.py runs it on the stand-in"]
    fn invalid_ptx_names_the_op() {
        assert_refused(
            run(Count::<true>("launch", false), &[1], "cuda"),
            ErrorKind::Kernel,
            "CUDA could not load the PTX",
        );
    }

    #[test]
    fn a_device_crosses_by_value() {
        assert_eq!(ffi::without_index("mps:3".parse().unwrap()), Device::from(DeviceType::MPS));
    }

    #[test]
    #[ignore = "needs TORCH_INCLUDE; test_custom.py sets it"]
    fn a_function_compiled_against_c10_takes_our_device_type() {
        for device_type in
            [DeviceType::CPU, DeviceType::CUDA, DeviceType::MPS, DeviceType::PrivateUse1]
        {
            assert_eq!(ffi::c10_name(device_type), format!("{device_type:?}"));
        }
        assert_eq!(ffi::c10_name(DeviceType { repr: -7 }), "");
    }
}
