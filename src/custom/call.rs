//! One call of a declared op: its check, the check of what it writes, and running its body.

use smallvec::SmallVec;

use super::bodies::kernel_for;
use crate::abi::definition::{Definition, Kind};
use crate::abi::{Output, Reporter};
use crate::error::{bail, named};
use crate::graph::node::{Kernel, Slot};
use crate::graph::{Argument, Graph, execute, with_words};
use crate::tensor::TensorRef;
use crate::tensor::layout::{MAX_DIMS, Tuple};
use crate::{Device, Result, Tensor};

/// Room for the operands of most ops, without an allocation.
pub(crate) type Few<T> = SmallVec<[T; 8]>;

/// Arguments that the op's `check` has accepted, and what it said of the results.
pub(crate) struct Call<'a> {
    op: &'static Definition,
    arguments: &'a [Argument<'a>],
    pub outputs: SmallVec<[Output; 2]>,
}

/// A call that nothing is wrong with.
pub(crate) struct Verified<'a> {
    call: &'a Call<'a>,
    /// A tensor for each result, or none at all.
    given: &'a [TensorRef<'a>],
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub device: Device,
    kernel: Kernel,
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// `custom_op!` has made `op`, and there is an argument of the right kind for each of its parameters.
    /// Each array is aligned if it is only read, and nothing else in Rust can see one that is written.
    #[inline]
    pub unsafe fn checked(op: &'static Definition, arguments: &'a [Argument<'a>]) -> Result<Self> {
        let mut outputs = SmallVec::<[Output; 2]>::with_capacity(op.results);
        named(op.name.get(), || {
            // SAFETY: the caller's promise. Unless it fails, the check fills the room for the outputs.
            unsafe {
                with_words(arguments, |words| {
                    Reporter::collect(|reporter| (op.check)(words, outputs.as_mut_ptr(), reporter))
                })?;
                outputs.set_len(op.results);
            }
            if let Some(Output { ndim, .. }) = outputs.iter().find(|output| output.ndim > MAX_DIMS)
            {
                bail!(Shape, "a shape of {ndim} axes is over the limit of {MAX_DIMS}");
            }
            Ok(())
        })?;
        Ok(Self { op, arguments, outputs })
    }

    /// # Safety
    ///
    /// `given` has a tensor for each result, which nothing else in Rust can see; or it is empty.
    pub unsafe fn verify(&'a self, given: &'a [TensorRef<'a>]) -> Result<Verified<'a>> {
        named(self.op.name.get(), || {
            let device = self.check_arrays(given)?;
            let kernel = kernel_for(self.op, device.device_type())?;
            Ok(Verified { call: self, given, device, kernel })
        })
    }

    /// Sees that what is written can be, and shares no memory. It gives the tensors' one device.
    fn check_arrays(&self, given: &[TensorRef<'_>]) -> Result<Device> {
        let arrays =
            self.arguments.iter().map(Argument::array).chain(given.iter().copied().map(Some));
        let mut earlier = Few::<(TensorRef<'_>, &str, bool)>::new();
        for (array, (name, kind)) in arrays.zip(self.op.operands()) {
            let (Some(array), written) = (array, kind == Kind::Written) else { continue };
            if written {
                array.check_writable(name, false)?;
            }
            for &(other, other_name, other_written) in &earlier {
                let (here, there) = (array.device(), other.device());
                if here != there {
                    bail!(
                        DeviceMismatch,
                        "{other_name} is on {there}, but {name} is on {here}; move one with to"
                    );
                }
                if (written || other_written) && array.overlaps(other) {
                    bail!(InvalidArgument, "{name} overlaps {other_name}, and one is written");
                }
            }
            earlier.push((array, name, written));
        }
        let device = earlier.first().map_or(Device::CPU, |(first, ..)| first.device());
        let results = &earlier[earlier.len() - given.len()..];
        for (&(array, name, _), output) in results.iter().zip(&self.outputs) {
            array.check_fits(name, device, output.shape(), output.dtype)?;
            if output.contiguous && !array.is_contiguous() {
                let (shape, strides) = (Tuple(array.shape()), Tuple(array.strides()));
                bail!(
                    InvalidArgument,
                    "{name} must be contiguous, but it has shape {shape} and strides {strides}"
                );
            }
        }
        Ok(device)
    }
}

impl Verified<'_> {
    /// It gives the results' tensors if none were given.
    pub fn run(self) -> Result<Vec<Tensor>> {
        named(self.call.op.name.get(), || self.run_graph())
    }

    fn run_graph(&self) -> Result<Vec<Tensor>> {
        let Self { call, given, kernel, .. } = *self;
        let (mut graph, mut slots) = (Graph::new(None), SmallVec::<[Slot; 12]>::new());
        for (argument, (_, kind)) in call.arguments.iter().zip(call.op.operands()) {
            slots.push(match argument {
                Argument::Bits(bits) => Slot::Bits(*bits),
                Argument::Array(array) if kind != Kind::Written => {
                    Slot::Read(graph.read_view(array)?)
                }
                // SAFETY: `check_arrays` has found it writable and apart from the others, and the maker
                // of the call has promised that nothing else sees it.
                Argument::Array(array) => Slot::Written(unsafe { graph.written_view(array) }?),
            });
        }
        for result in given {
            // SAFETY: `check_arrays` has found the same of each result as of a written argument.
            slots.push(Slot::Written(unsafe { graph.written_view(result) }?));
        }
        let mut results = Few::new();
        for output in &call.outputs[given.len()..] {
            let result = graph.temporary(output.shape(), output.dtype)?;
            results.push(result);
            slots.push(Slot::Written(result));
        }
        // SAFETY: `kernel_for` has matched the body's parameters with the op's, whose author vouches for
        // the body.
        unsafe { graph.push_node(kernel, &slots) };
        execute(&mut graph)?;
        results.iter().map(|&result| graph.take_tensor(result)).collect()
    }
}
