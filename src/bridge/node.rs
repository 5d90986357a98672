//! The form in which a node crosses to C++.

use super::Op;
use crate::layout_checks::assert_layout;

/// `Node` of `cpp/ops/call.h`, which describes the words.
#[repr(C)]
pub(crate) struct RawNode {
    pub words: *const u64,
    /// The address of a custom op's `detail::BodyFunction`, or 0 for the built-in `op`.
    pub body: usize,
    pub op: Op,
}

assert_layout!(RawNode = "anydevice::Node", size 24, {
    words = "words" at 0,
    body = "body" at 8,
    op = "op" at 16,
});
