//! Custom ops that bring a cxx bridge of their own.

use smallvec::SmallVec;

use super::{Output, no_body};
use crate::bridge::{self, Context, TensorView};
use crate::error::{bail, named};
use crate::graph::node::{Kernel, Slot};
use crate::graph::{Graph, execute};
use crate::ops::Out;
use crate::tensor::View;
use crate::{DeviceType, Result, Tensor, runtime};

/// An op's code for one type of device: it gets the op, the context, the inputs and the output, and
/// passes them to a function of its own cxx bridge that returns `Result<()>`. `?` converts that
/// function's error.
pub type Body<Op, const N: usize> = fn(&Op, &Context, &[TensorView; N], &TensorView) -> Result<()>;

/// An op with `N` tensor inputs, to run by [`custom`] or [`Out::custom`]. Its other arguments are
/// fields of the implementing type.
///
/// anydevice sees that the tensors are on one device, finds the output, lends threads or a stream,
/// keeps the memory alive, and turns any C++ exception into an error with the op's name. The body is
/// not called for an empty output.
///
/// [`custom_op!`](crate::custom_op) needs less code, and does more. This trait is for a body that is
/// Rust, or whose arguments need a cxx bridge of your own.
///
/// # Safety
///
/// For any inputs that `check` accepts, whatever their strides and values, each body reads only its
/// views' elements, writes only the output's, and writes all of those unless it fails. It keeps no
/// pointer, and starts GPU work only on the context's stream.
pub unsafe trait CustomOp<const N: usize> {
    /// What errors call it.
    const NAME: &'static str;

    /// The PTX or fatbin in which `Context::launch` finds the op's CUDA kernels.
    const CUDA_IMAGE: &'static [u8] = &[];

    /// Says what the result is.
    ///
    /// # Errors
    ///
    /// For shapes or dtypes that the bodies cannot take.
    fn check(&self, inputs: [&Tensor; N]) -> Result<Output>;

    /// The body for a type of device, if there is one.
    fn body(device_type: DeviceType) -> Option<Body<Self, N>>;
}

fn run<Op: CustomOp<N>, const N: usize>(
    op: &Op,
    inputs: [&Tensor; N],
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::NAME, || {
        let output = op.check(inputs)?;
        #[expect(clippy::needless_late_init, reason = "it must outlive the graph")]
        let call;
        let mut graph = Graph::new(out);
        graph.require_alignment();
        let read = inputs.iter().map(|input| graph.input(input).map(Slot::Read));
        let mut slots = read.collect::<Result<SmallVec<[_; 8]>>>()?;
        let (device, device_type) = (graph.device(), graph.device().device_type());
        let Some(body) = Op::body(device_type) else {
            // A body of this kind cannot run where memory has no addresses.
            let usable = |&other: &DeviceType| {
                bridge::has_backend(other)
                    && bridge::has_addresses(other.into()).unwrap_or(false)
                    && Op::body(other).is_some()
            };
            let types = (0..=i8::MAX).map(|repr| DeviceType { repr });
            return Err(no_body(device_type, types.filter(usable)));
        };
        if !runtime::has_addresses(device)? {
            bail!(
                Unavailable,
                "memory on {device} has no addresses for its body; move the tensors with to"
            );
        }
        out.map_or(Ok(()), |out| output.check_strides("out", out.view()))?;
        let result = graph.output(&output.shape, output.dtype)?;
        slots.push(Slot::Written(result));
        call = move |context: &Context, arrays: &[View<'_>]| {
            let views: SmallVec<[_; 8]> = arrays.iter().map(|array| array.for_kernel()).collect();
            // There is a view for each input, and then the output's.
            views.first_chunk().map_or(Ok(()), |inputs| body(op, context, inputs, &views[N]))
        };
        // SAFETY: `CustomOp` promises that the body is sound for inputs that `check` accepts.
        unsafe { graph.push_node(Kernel::Rust(&call, Op::CUDA_IMAGE), &slots) };
        execute(&mut graph)?;
        graph.take_tensor(result)
    })
}

/// Runs a [`CustomOp`], on the device of its inputs.
pub fn custom<Op: CustomOp<N>, const N: usize>(op: &Op, inputs: [&Tensor; N]) -> Result<Tensor> {
    run(op, inputs, None)
}

impl Out<'_> {
    /// [`custom`], to this output. A body that fails may have written part of it.
    pub fn custom<Op: CustomOp<N>, const N: usize>(
        self,
        op: &Op,
        inputs: [&Tensor; N],
    ) -> Result<()> {
        run(op, inputs, Some(&*self.claim(Op::NAME)?)).map(drop)
    }
}
