//! A residual add and an RMS norm, fused into one op.

use anydevice::ops::{Output, View};
use anydevice::{DType, Error, ErrorKind, Result, Tensor};

anydevice::custom_op! {
    /// Adds `x` to `residual` in place. Gives the RMS norm of each row of that sum, times `weight`,
    /// and the factor that each row was scaled by.
    pub fn add_rms_norm(
        x: &Tensor, residual: &mut Tensor, weight: Option<&Tensor> = None, eps: f32 = 1e-6,
    ) -> (out, scale);
    check = check;
    python = true;
    // SAFETY: each body goes once through each row of the shapes that `check` accepts.
    unsafe {
        cpu: norm_cpu,
        cuda: (norm_cuda, "kernels/norm.cu"),
        wgsl: ("kernels/norm.wgsl", scale.numel()),
    }
}

fn check(x: View, residual: View, weight: Option<View>, _eps: f32) -> Result<[Output; 2]> {
    let (rows, row) = x.shape().split_at(x.ndim().saturating_sub(1));
    let fits = |t: View, shape: &[usize]| {
        t.dtype() == x.dtype() && t.shape() == shape && (row == [1] || t.strides().ends_with(&[1]))
    };
    let is_float = matches!(x.dtype(), DType::Float32 | DType::Float16 | DType::BFloat16);
    let all_fit = [x, residual].iter().all(|&t| fits(t, x.shape()));
    if is_float && x.ndim() <= 4 && all_fit && weight.is_none_or(|weight| fits(weight, row)) {
        let scale = Output::new(rows, DType::Float32).contiguous();
        return Ok([Output::new(x.shape(), x.dtype()).contiguous(), scale]);
    }
    let needs =
        "needs 1 to 4 axes, and contiguous rows of one length and dtype (float32 or a half)";
    Err(Error::new(ErrorKind::InvalidArgument, format!("{needs}: {x:?}, {residual:?}, {weight:?}")))
}

#[cfg(feature = "python")]
#[pyo3::pymodule]
fn fused_norm(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
    add_rms_norm::add_to(module)
}
