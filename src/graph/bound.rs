//! A kernel's step on memory that exists, in the form that crosses to C++.

use std::{ptr, slice};

#[cfg(feature = "wgpu")]
use super::argument::Argument;
use super::node::Kernel;
use super::step::{Action, Field, Step};
use super::value::Scalar;
use crate::abi::{Context, Location, TensorView};
use crate::error::bail;
use crate::{Result, backend};

const VIEW_WORDS: usize = size_of::<TensorView>() / size_of::<u64>();
const LINE_WORDS: usize = 8;

pub(crate) struct Bound {
    kernel: Kernel,
    /// The node's words, and then all that they point to. A model's weights push this out of the cache
    /// between replays, and in one piece it comes back in about the time of one miss.
    words: Vec<u64>,
}

fn words_after(field: &Field) -> usize {
    match field {
        Field::Read(view) | Field::Written(view) => VIEW_WORDS + 2 * view.layout.shape.len(),
        Field::Scalar(_) => VIEW_WORDS + 1,
        Field::Bits(_) => 0,
    }
}

impl Bound {
    /// `start_of` gives the place of each memory. `None` unless the step is a kernel's.
    pub fn new(step: &Step, start_of: impl Fn(usize) -> Location) -> Option<Self> {
        let Action::Kernel(kernel) = step.action else { return None };
        let mut next = step.fields.len();
        let mut words = vec![0_u64; next + step.fields.iter().map(words_after).sum::<usize>()];
        let first = words.as_mut_ptr();
        for (at, field) in step.fields.iter().enumerate() {
            let (place, rest) = (first.wrapping_add(next), first.wrapping_add(next + VIEW_WORDS));
            // SAFETY: each field has `words_after` of its own from `place`, which never move. A size and a
            // stride are each a word, and no element is read before `run`, whose caller vouches for the memory.
            unsafe {
                let view = match field {
                    Field::Bits(bits) => {
                        first.add(at).write(*bits);
                        continue;
                    }
                    Field::Scalar(Scalar { bits, dtype }) => {
                        rest.write(*bits);
                        TensorView::scalar(&*rest, *dtype)
                    }
                    Field::Read(view) | Field::Written(view) => {
                        let (array, axes) =
                            (view.at(start_of(view.memory), step.device), view.layout.shape.len());
                        let shape = slice::from_raw_parts_mut(rest.cast(), axes);
                        let strides = slice::from_raw_parts_mut(rest.add(axes).cast(), axes);
                        shape.copy_from_slice(array.shape());
                        strides.copy_from_slice(array.strides());
                        TensorView::new(array.location, shape, strides, view.dtype, step.device)
                    }
                };
                place.cast::<TensorView>().write(view);
                first.add(at).write(place.expose_provenance() as u64);
            }
            next += words_after(field);
        }
        Some(Self { kernel, words })
    }

    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// Whether the back end wants this step of a fused family.
    ///
    /// # Safety
    ///
    /// The step is as its family requires.
    pub unsafe fn is_worth_fusing(&self, context: &Context) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { backend::fuses(context, &self.kernel.raw(&self.words)) }
    }

    /// Runs the kernel. Only a shader needs the step and `start_of` again.
    ///
    /// # Safety
    ///
    /// The step and `start_of` are the ones that were bound, and the step is as its kernel requires. The
    /// memories are still there, hold its views, and are ready for the context's stream.
    #[inline]
    #[cfg_attr(not(feature = "wgpu"), allow(unused_variables))]
    pub unsafe fn run(
        &self,
        step: &Step,
        start_of: impl Fn(usize) -> Location,
        context: &Context,
    ) -> Result<()> {
        #[cfg(feature = "wgpu")]
        if let Kernel::Shader(op) = self.kernel {
            let arguments = step.fields.iter().map(|field| match field {
                Field::Read(view) | Field::Written(view) => {
                    // SAFETY: the caller's promise.
                    Argument::Array(unsafe { view.at(start_of(view.memory), step.device) })
                }
                Field::Scalar(Scalar { bits, .. }) | Field::Bits(bits) => Argument::Bits(*bits),
            });
            return super::shader::run(step.device, op, &Vec::from_iter(arguments));
        }
        // These loads overlap, as those of a kernel that follows the pointers would not.
        for word in self.words.iter().step_by(LINE_WORDS) {
            // SAFETY: this is a reference, and a view has no padding.
            unsafe { ptr::read_volatile(word) };
        }
        // SAFETY: the caller's promise.
        if unsafe { backend::run(context, &[self.kernel.raw(&self.words)]) }?.is_some() {
            bail!(Unavailable, "{} has no kernel for it", context.device());
        }
        Ok(())
    }
}
