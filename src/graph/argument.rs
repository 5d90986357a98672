//! The values of a custom op's operands, and the words in which its Rust code gets them.

use std::ptr;

use smallvec::SmallVec;

use crate::abi::TensorView;
use crate::tensor::TensorRef;

#[derive(Clone, Copy)]
pub(crate) enum Argument<'a> {
    Array(TensorRef<'a>),
    /// A scalar, in the low bits; or 0 for a tensor that is absent.
    Bits(u64),
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn array(&self) -> Option<TensorRef<'a>> {
        if let Self::Array(array) = self { Some(*array) } else { None }
    }
}

/// Calls `function` with a word for each argument. Unlike a kernel's views, those of empty tensors keep
/// their strides.
#[inline]
pub(crate) fn with_words<T>(
    arguments: &[Argument<'_>],
    function: impl FnOnce(*const u64) -> T,
) -> T {
    let mut views = SmallVec::<[TensorView; 8]>::new();
    for array in arguments.iter().filter_map(Argument::array) {
        views.push(TensorView { strides: array.strides().as_ptr(), ..array.for_kernel() });
    }
    let (mut views, mut words) = (views.iter(), SmallVec::<[u64; 12]>::new());
    for argument in arguments {
        words.push(match argument {
            Argument::Bits(bits) => *bits,
            Argument::Array(_) => {
                views.next().map_or(0, |view| ptr::from_ref(view).expose_provenance() as u64)
            }
        });
    }
    function(words.as_ptr())
}
