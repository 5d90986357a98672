//! An op's call as a value, and the one executor that runs it.
//!
//! An op describes its work in a [`Graph`]: the tensors that it is given, those that it needs, and the
//! nodes between them. That allocates nothing and starts nothing. [`execute`] then chooses the stream,
//! joins any capture, allocates, and hands the nodes to the device's back end as one list.

mod argument;
mod bound;
mod builder;
mod capture;
mod check;
mod executor;
pub(crate) mod node;
mod queue;
#[cfg(feature = "wgpu")]
mod shader;
pub(crate) mod step;
pub(crate) mod timing;
pub(crate) mod trace;
mod transfer;
mod value;

pub(crate) use self::argument::{Argument, with_words};
pub(crate) use self::bound::Bound;
pub(crate) use self::builder::Graph;
pub(crate) use self::check::{Bounds, Check};
pub(crate) use self::executor::execute;
pub(crate) use self::queue::{Queue, check_can_wait, recording_refused};
pub(crate) use self::transfer::{copy_across, transfer};
pub(crate) use self::value::{Scalar, Value};
#[cfg(feature = "cli")]
pub(crate) use self::{executor::is_unsupported, queue::holds};
use crate::{Result, Tensor};

/// Runs at once the graph that `describe` builds, and gives the tensor of the value that it returns.
/// `out` is the caller's tensor for the graph's output, if there is one.
#[inline]
pub(crate) fn eager<'a>(
    out: Option<&'a Tensor>,
    describe: impl FnOnce(&mut Graph<'a>) -> Result<Value>,
) -> Result<Tensor> {
    let mut graph = Graph::new(out);
    let result = describe(&mut graph)?;
    if graph.is_empty(result) {
        graph.keep_only(result);
    }
    execute(&mut graph)?;
    graph.take_tensor(result)
}

/// As [`eager`], with the name of the op in front of any error.
#[inline]
pub(crate) fn run_op<'a>(
    name: &str,
    out: Option<&'a Tensor>,
    describe: impl FnOnce(&mut Graph<'a>) -> Result<Value>,
) -> Result<Tensor> {
    eager(out, describe).map_err(|error| error.within(name))
}
