//! Rotary position embedding, as an op on anydevice tensors.

use anydevice::ops::{self, Body, CustomOp, Output};
use anydevice::{DType, DeviceType, Error, ErrorKind, Result, Tensor};

#[cxx::bridge]
mod ffi {
    #[namespace = "anydevice"]
    extern "C++" {
        type Context = anydevice::ops::Context;
        #[cxx_name = "TensorView"]
        type View = anydevice::ops::TensorView;
    }
    unsafe extern "C++" {
        include!("rope/rope.h");
        fn rope_cpu(on: &Context, x: &View, cos: &View, sin: &View, out: &View) -> Result<()>;
        fn rope_cuda(on: &Context, x: &View, cos: &View, sin: &View, out: &View) -> Result<()>;
    }
}

/// The op, for `ops::Out::custom`.
pub struct Rope;

// SAFETY: with the shapes that `check` accepts, `Rotation::rotate` stays inside the views, and both
// bodies call it once for every pair of the output.
unsafe impl CustomOp<3> for Rope {
    const NAME: &str = "rope";
    const CUDA_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rope.image"));

    fn check(&self, inputs @ [x, cos, sin]: [&Tensor; 3]) -> Result<Output> {
        let fits =
            matches!((x.shape(), cos.shape()), (&[_, n, d], &[m, h]) if (n, d) == (m, 2 * h));
        if fits && cos.shape() == sin.shape() && inputs.iter().all(|t| t.dtype() == DType::Float32)
        {
            return Ok(Output::new(x.shape(), x.dtype()));
        }
        let needs = "needs float32 (batch, length, 2 * half) and two (length, half)";
        Err(Error::new(ErrorKind::InvalidArgument, format!("{needs}, not {inputs:?}")))
    }

    fn body(device_type: DeviceType) -> Option<Body<Self, 3>> {
        match device_type {
            DeviceType::CPU => Some(|_, on, [x, c, s], out| Ok(ffi::rope_cpu(on, x, c, s, out)?)),
            DeviceType::CUDA => Some(|_, on, [x, c, s], out| Ok(ffi::rope_cuda(on, x, c, s, out)?)),
            _ => None,
        }
    }
}

/// Turns each pair `x[b, n, i]`, `x[b, n, half + i]` by the angle of `cos[n, i]` and `sin[n, i]`.
pub fn rope(x: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    ops::custom(&Rope, [x, cos, sin])
}

#[cfg(feature = "python")]
#[pyo3::pymodule(name = "rope")]
mod python {
    use anydevice::{Tensor, ops::Out};
    use pyo3::prelude::*;

    /// Rotary position embedding of any DLPack arrays.
    #[pyfunction(signature = (x, cos, sin, *, out=None))]
    fn rope(
        py: Python,
        x: Tensor,
        cos: Tensor,
        sin: Tensor,
        out: Option<Tensor>,
    ) -> PyResult<Tensor> {
        Ok(py.detach(|| match out {
            Some(mut out) => {
                Out::new(&mut out).custom(&super::Rope, [&x, &cos, &sin]).map(|()| out)
            }
            None => super::rope(&x, &cos, &sin),
        })?)
    }
}
