//! What [`custom_op!`](crate::custom_op) records of an op: its names, its check and its bodies.
//!
//! Each of its functions gets a *word* for each operand: the address of a `TensorView`, 0 for a tensor that
//! is absent, or a scalar in the low bits.

use std::ffi::c_char;
use std::{fmt, slice};

use super::{Context, Output, Reporter};
use crate::layout_checks::assert_layout;

/// A `&'static [T]` with a fixed layout.
#[repr(C)]
pub struct List<T: 'static> {
    first: *const T,
    length: usize,
}

// SAFETY: it is a shared reference.
unsafe impl<T: Sync> Sync for List<T> {}

impl<T> List<T> {
    /// The list of these items.
    pub const fn new(items: &'static [T]) -> Self {
        Self { first: items.as_ptr(), length: items.len() }
    }

    /// The items.
    #[inline]
    pub fn get(&self) -> &'static [T] {
        // SAFETY: `new` had this slice. Python never unloads the library that it is in.
        unsafe { slice::from_raw_parts(self.first, self.length) }
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// A `&'static str` with a fixed layout.
#[derive(Debug)]
#[repr(transparent)]
pub struct Text(List<u8>);

impl Text {
    /// The form of this text.
    pub const fn new(text: &'static str) -> Self {
        Self(List::new(text.as_bytes()))
    }

    /// The text.
    #[inline]
    pub fn get(&self) -> &'static str {
        // SAFETY: `new` had these bytes as text.
        unsafe { str::from_utf8_unchecked(self.0.get()) }
    }
}

/// What a parameter or a result is to a body.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "only the macro names these")]
#[repr(u8)]
pub enum Kind {
    Read,
    Optional,
    Written,
    Bool,
    I32,
    I64,
    F32,
    F64,
    /// The address of a reference, which only Rust can follow.
    Rust,
}

/// A parameter or a result.
#[derive(Debug)]
#[repr(C)]
pub struct Operand(pub Text, pub Kind);

/// An op, as it was declared.
#[derive(Debug)]
#[repr(C)]
pub struct Definition {
    /// What errors and Python call it.
    pub name: Text,
    /// The parameters, and then the results.
    pub operands: List<Operand>,
    /// How many of those are results.
    pub results: usize,
    /// It gets the parameters alone, and writes an output for each result unless it fails.
    pub check: unsafe extern "C" fn(words: *const u64, outputs: *mut Output, &Reporter),
    /// Its code for the CPU.
    pub cpu: Option<&'static Body>,
    /// Its host code for CUDA.
    pub cuda: Option<&'static Body>,
    /// The PTX or fatbin in which that code finds its kernels.
    pub cuda_image: List<u8>,
    /// Its shader for Vulkan and Metal.
    pub wgsl: Option<&'static Text>,
    /// It writes how many workgroups the shader needs.
    pub groups: unsafe extern "C" fn(words: *const u64, groups: &mut usize, &Reporter),
}

impl Definition {
    /// The name and kind of each parameter, and then of each result.
    #[cfg(feature = "runtime")]
    #[inline]
    pub(crate) fn operands(&self) -> impl Iterator<Item = (&'static str, Kind)> + Clone + use<> {
        self.operands.get().iter().map(|Operand(name, kind)| (name.get(), *kind))
    }

    /// How many parameters it has.
    #[allow(dead_code, reason = "only a runtime that Python calls needs it")]
    #[inline]
    pub(crate) fn parameters(&self) -> usize {
        self.operands.length - self.results
    }
}

/// An op's code on the host. `ANYDEVICE_BODY` exports one for a C++ function.
#[derive(Debug)]
#[repr(C)]
pub struct Body {
    /// `detail::BodyFunction`.
    pub function: unsafe extern "C" fn(&Context, words: *const u64, &Reporter),
    /// A letter for the type of each of a C++ function's parameters after the context. It is null for
    /// Rust, whose compiler has checked those.
    pub letters: *const c_char,
}

assert_layout!(Body = "anydevice::detail::Body", size 16, {
    function = "function" at 0,
    letters = "letters" at 8,
});

// SAFETY: it and its text are constants.
unsafe impl Sync for Body {}
