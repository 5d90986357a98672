//! One call of a declared op: checking what it writes, and running its body.

use std::fmt;

use smallvec::SmallVec;

use super::Output;
use super::definition::{Code, Definition};
use super::parameters::{Argument, Kind};
use crate::error::bail;
use crate::graph::node::{Kernel, Slot};
use crate::graph::{Graph, execute};
use crate::tensor::View;
use crate::{Device, Error, ErrorKind, Result, Tensor};
#[cfg(feature = "wgpu")]
use {super::shader, crate::bridge::Context};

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
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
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
        self.call.op.named(self.run_graph())
    }

    fn run_graph(&self) -> Result<Vec<Tensor>> {
        let Self { call, given, .. } = *self;
        #[cfg(feature = "wgpu")]
        let shader;
        let kernel = match self.code {
            Code::Cpp(body, image) => Kernel::Cpp(body.function, image),
            #[cfg(feature = "wgpu")]
            Code::Wgsl(source) => {
                shader = move |context: &Context, arrays: &[View<'_>]| {
                    let results = &arrays[arrays.len() - call.outputs.len()..];
                    let groups = (call.groups)(results);
                    shader::run(context.device(), call.op, source, call.arguments, results, groups)
                };
                Kernel::Rust(&shader, &[])
            }
        };
        let (mut graph, mut slots) = (Graph::new(None), SmallVec::<[Slot; 12]>::new());
        for (argument, (_, kind)) in call.arguments.iter().zip(call.op.operands()) {
            slots.push(match argument {
                Argument::Bits(bits) => Slot::Bits(*bits),
                Argument::Array(view) if kind != Kind::Written => {
                    Slot::Read(graph.read_view(view)?)
                }
                // SAFETY: `check_arrays` has found it writable and apart from the others, and the maker
                // of the call has promised that nothing else sees it.
                Argument::Array(view) => Slot::Written(unsafe { graph.written_view(view) }?),
            });
        }
        for result in given {
            // SAFETY: `check_arrays` has found the same of each result as of a written argument.
            slots.push(Slot::Written(unsafe { graph.written_view(result) }?));
        }
        let mut results = Few::new();
        for output in &call.outputs[given.len()..] {
            let result = graph.temporary(&output.shape, output.dtype)?;
            results.push(result);
            slots.push(Slot::Written(result));
        }
        // SAFETY: `code_for` has matched the body's parameters with the op's, and the maker of the call
        // vouches for the body.
        unsafe { graph.push_node(kernel, &slots) };
        execute(&mut graph)?;
        results.iter().map(|&result| graph.take_tensor(result)).collect()
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.op.name, self.arguments)
    }
}
