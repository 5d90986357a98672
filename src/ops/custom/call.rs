//! One call of a declared op: checking what it writes, and running its body.

use std::fmt;

use smallvec::SmallVec;

use super::Output;
use super::definition::{Code, CppBody, Definition};
use super::parameters::{Argument, Kind};
use crate::bridge::{self, Context, TensorView};
use crate::error::bail;
use crate::ops::launch::Launch;
use crate::tensor::View;
use crate::{Device, Error, ErrorKind, Result, Tensor};

/// Room for the operands of most ops, without an allocation.
type Few<T> = SmallVec<[T; 8]>;

/// How many workgroups a shader needs, given the results.
type Groups<'a> = &'a (dyn Fn(&[View<'_>]) -> usize + Sync);

/// Arguments that the op's `check` has accepted, and what it said of the results.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) op: &'static Definition,
    arguments: &'a [Argument<'a>],
    pub(crate) outputs: &'a [Output],
    #[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
    groups: Groups<'a>,
}

/// A call that nothing is wrong with.
pub(crate) struct Verified<'a> {
    call: Call<'a>,
    /// A tensor for each result, or none at all.
    given: &'a [View<'a>],
    #[cfg_attr(not(any(feature = "python", feature = "wgpu")), allow(dead_code))]
    pub device: Device,
    code: Code,
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// There is an argument of the right kind for each parameter of `op`, and an output for each
    /// result. For those, the bodies keep the promises that `custom_op!` lists. Nothing else in Rust
    /// can see an argument that is written.
    #[inline]
    pub unsafe fn new(
        op: &'static Definition,
        arguments: &'a [Argument<'a>],
        outputs: &'a [Output],
        groups: Groups<'a>,
    ) -> Self {
        Self { op, arguments, outputs, groups }
    }

    /// Runs it, with new tensors for its `N` results.
    pub fn run<const N: usize>(self) -> Result<[Tensor; N]> {
        let miscounted = |_| Error::new(ErrorKind::Kernel, "the results were miscounted");
        self.verify(&[])?.run()?.try_into().map_err(miscounted)
    }

    /// Runs it, writing the results to `given`.
    ///
    /// # Safety
    ///
    /// There is one for each result, and nothing else in Rust can see them.
    pub unsafe fn run_to(self, given: &'a [View<'a>]) -> Result<()> {
        self.verify(given)?.run().map(drop)
    }

    /// `given` has a tensor for each result, or is empty.
    pub(crate) fn verify(self, given: &'a [View<'a>]) -> Result<Verified<'a>> {
        self.op.named(self.check_arrays(given).and_then(|device| {
            let code = self.op.code_for(device.device_type())?;
            Ok(Verified { call: self, given, device, code })
        }))
    }

    /// Each tensor among the arguments and `results`, its name, and whether it is written.
    #[inline]
    fn arrays<'b>(
        self,
        results: &'b [View<'b>],
    ) -> impl Iterator<Item = (View<'b>, &'static str, bool)>
    where
        'a: 'b,
    {
        let views = self.arguments.iter().map(Argument::array);
        let operands = views.chain(results.iter().copied().map(Some)).zip(self.op.operands());
        operands.filter_map(|(view, (name, kind))| Some((view?, name, kind == Kind::Written)))
    }

    /// Sees that what is written can be, and shares no memory. It gives the tensors' one device.
    fn check_arrays(self, given: &[View<'_>]) -> Result<Device> {
        let mut earlier = Few::<(View<'_>, &str, bool)>::new();
        for (view, name, written) in self.arrays(given) {
            if written {
                view.check_writable(name, false)?;
            }
            for &(other, other_name, other_written) in &earlier {
                let (here, there) = (view.device(), other.device());
                if here != there {
                    bail!(
                        DeviceMismatch,
                        "{other_name} is on {there}, but {name} is on {here}; move one with to"
                    );
                }
                if (written || other_written) && view.overlaps(other) {
                    bail!(InvalidArgument, "{name} overlaps {other_name}, and one is written");
                }
            }
            earlier.push((view, name, written));
        }
        let device = earlier.first().map_or(Device::CPU, |(first, ..)| first.device());
        for ((view, output), name) in given.iter().zip(self.outputs).zip(self.op.results) {
            view.check_fits(name, device, &output.shape, output.dtype)?;
            output.check_strides(name, *view)?;
        }
        Ok(device)
    }
}

impl Verified<'_> {
    /// It gives the results' tensors if none were given.
    pub fn run(self) -> Result<Vec<Tensor>> {
        self.call.op.named(self.launch())
    }

    fn launch(&self) -> Result<Vec<Tensor>> {
        let Self { call, given, .. } = *self;
        // Only memory on the CPU is lent without a tensor, and it has no stream to follow.
        let tensors: Few<_> = call.arrays(given).filter_map(|(view, ..)| view.tensor()).collect();
        let launch = Launch::new(&tensors)?;
        if !given.is_empty() {
            return self.run_body(&launch, given).map(|()| Vec::new());
        }
        let new = |output: &Output| launch.output(None, &output.shape, output.dtype);
        let results = call.outputs.iter().map(new).collect::<Result<Vec<_>>>()?;
        self.run_body(&launch, &results.iter().map(Tensor::view).collect::<Few<_>>())?;
        Ok(results)
    }

    fn run_body(&self, launch: &Launch<'_>, results: &[View<'_>]) -> Result<()> {
        let (mut inputs, mut outputs, mut has_work) = (Few::new(), Few::new(), false);
        for (view, _, written) in self.call.arrays(results) {
            has_work |= written && view.numel() > 0;
            if let Some(tensor) = view.tensor() {
                if written { &mut outputs } else { &mut inputs }.push(tensor);
            }
        }
        if !has_work {
            return Ok(());
        }
        let operands = self.call.arguments.iter().copied();
        let operands = operands.chain(results.iter().copied().map(Argument::Array));
        match self.code {
            Code::Cpp(body, image) => launch.with_context(image, &inputs, &outputs, |context| {
                // SAFETY: `code_for` has matched the body's parameters with the op's, and the maker
                // of the call vouches for the body.
                unsafe { run_cpp(body, context, operands) }
            }),
            #[cfg(feature = "wgpu")]
            Code::Wgsl(source) => launch.with_context(&[], &inputs, &outputs, |_| {
                let (operands, groups) = (Few::from_iter(operands), (self.call.groups)(results));
                crate::backend::wgpu::run_custom(self.device, self.call.op, source, &operands, groups)
            }),
        }
    }
}

/// # Safety
///
/// `body` takes exactly these operands, and is sound for them.
#[inline]
unsafe fn run_cpp<'a>(
    body: &CppBody,
    context: &Context,
    operands: impl Iterator<Item = Argument<'a>> + Clone,
) -> Result<()> {
    let mut views = Few::<TensorView>::new();
    for view in operands.clone().filter_map(|operand| operand.array()) {
        views.push(view.for_kernel());
    }
    let (mut words, mut next_view) = (Few::new(), views.as_ptr());
    for operand in operands {
        words.push(match operand {
            Argument::Bits(bits) => bits,
            Argument::Array(_) => {
                let address = next_view.expose_provenance();
                next_view = next_view.wrapping_add(1);
                address as u64
            }
        });
    }
    // SAFETY: the caller's promise. The views last until it returns.
    Ok(unsafe { bridge::run_body(context, body.function, &words) }?)
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.op.name, self.arguments)
    }
}
