//! Run with NORM_DEVICE=cuda for the CUDA body, or with NORM_DEVICE=vulkan and the `wgpu` feature
//! for the WGSL one.

use anydevice::ops::Out;
use anydevice::{DType, Device, Result, Tensor};
use fused_norm::add_rms_norm;

fn device() -> Device {
    std::env::var("NORM_DEVICE").as_deref().unwrap_or("cpu").parse().unwrap()
}

/// Every other row of a larger tensor, backwards and without its first column.
fn sliced(rows: usize, width: usize, dtype: DType, phase: f32) -> Result<Tensor> {
    let values = (0..6 * rows * (width + 1)).map(|n| (n as f32 + phase).sin()).collect();
    let whole = Tensor::from_vec(values, [3, 2 * rows, width + 1])?.astype(dtype)?;
    whole.to(device())?.slice(1, .., -2)?.i((.., .., 1..))
}

fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f32) -> Result<()> {
    assert_eq!((found.shape(), found.dtype()), (expected.shape(), expected.dtype()));
    let values = |tensor: &Tensor| tensor.astype(DType::Float32)?.to_vec::<f32>();
    for (found, expected) in values(found)?.into_iter().zip(values(expected)?) {
        assert!(
            (found - expected).abs() <= tolerance * (expected.abs() + 0.01),
            "{found} {expected}"
        );
    }
    Ok(())
}

#[test]
fn it_is_an_add_and_then_a_norm() -> Result<()> {
    let dtypes = [(DType::Float32, 1e-5), (DType::Float16, 2e-3), (DType::BFloat16, 2e-2)];
    for (dtype, tolerance) in dtypes {
        for (rows, width) in [(1, 1), (0, 4), (5, 7), (4, 777)] {
            let x = sliced(rows, width, dtype, 0.0)?;
            let mut residual = sliced(rows, width, dtype, 1.0)?;
            let weight = sliced(1, width, dtype, 2.0)?.i((1, 0))?;
            let sum = (&x + &residual)?;
            let (out, scale) = add_rms_norm(&x, &mut residual, Some(&weight), 1e-3)?;
            assert_close(&residual, &sum, 0.0)?;
            assert_close(&out, &sum.rms_norm((&weight, 1e-3))?, tolerance)?;
            assert_eq!((scale.shape(), scale.device()), (&[3, rows][..], x.device()));
        }
    }
    Ok(())
}

#[test]
fn results_can_go_to_parts_of_other_tensors() -> Result<()> {
    let x = Tensor::new([1.0_f32, -1.0], device())?;
    let mut residual = x.copy()?;
    let mut outs = Tensor::zeros([2, 2], DType::Float32, device())?;
    let mut scales = Tensor::zeros(2, DType::Float32, device())?;
    let (out, scale) = (Out::new(&mut outs).i(1)?, Out::new(&mut scales).i(1)?);
    add_rms_norm::with_out(&x, &mut residual, None, 0.0, out, scale)?;
    assert_close(&outs, &Tensor::new([[0.0_f32, 0.0], [1.0, -1.0]], "cpu")?, 1e-6)?;
    assert_close(&scales, &Tensor::new([0.0_f32, 0.5], "cpu")?, 1e-6)
}
