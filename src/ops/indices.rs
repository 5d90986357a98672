//! Indices and lengths, on their way to a kernel.

use super::{ReduceOptions, StackOptions};
use crate::error::bail;
use crate::graph::{Bounds, Check, Graph, check_can_wait};
use crate::{DType, Device, Result, Tensor};

/// A GPU sends up to this many values for a check, and of more only the extremes.
const MOST_DOWNLOADED: usize = 4096;

impl Check {
    pub(super) fn of_indices(op: &'static str, axis: usize, size: usize) -> Self {
        Self { op, bounds: Bounds::Indices { axis, size }, can_be_late: true }
    }

    /// Fails if [`checked`](Self::checked) would for any values. An op calls this before work of its
    /// own, which a capture would keep. `beside` are its other arguments, which are on one device.
    pub(super) fn admit(self, given: &Tensor, beside: &[&Tensor]) -> Result<()> {
        if !given.dtype().is_integer() {
            let what = if let Bounds::Lengths { .. } = self.bounds { "lengths" } else { "indices" };
            bail!(DType, "{what} must be int32 or int64, or other integers, not {}", given.dtype());
        }
        if given.device() != Device::CPU {
            let (mut graph, all) = (Graph::new(None), [beside, &[given]].concat());
            all.iter().try_for_each(|argument| graph.on(argument.device()))?;
            check_can_wait(given.device(), &all)?;
        }
        Ok(())
    }

    /// Our own contiguous int64 copy of the values, on their device, once they have passed the check.
    /// It waits for values on a GPU.
    pub(super) fn checked(self, given: &Tensor, beside: &[&Tensor]) -> Result<Tensor> {
        self.admit(given, beside)?;
        let copy = widened(given)?;
        if copy.device() == Device::CPU || copy.numel() <= MOST_DOWNLOADED {
            self.run(&copy.moved(Device::CPU)?)?;
        } else {
            self.run_on_extremes(&copy)?;
        }
        Ok(if copy.dtype() == DType::Int64 { copy } else { copy.bitcast(DType::Int64) })
    }

    /// Like [`checked`](Self::checked), for a kernel that reads int32 too and in any layout. Many
    /// values on a GPU then need no copy.
    pub(super) fn checked_for_take(self, given: &Tensor, beside: &[&Tensor]) -> Result<Tensor> {
        let is_readable = matches!(given.dtype(), DType::Int32 | DType::Int64);
        if !is_readable || given.device() == Device::CPU || given.numel() <= MOST_DOWNLOADED {
            return self.checked(given, beside);
        }
        self.admit(given, beside)?;
        self.run_on_extremes(given).map(|()| given.clone())
    }

    fn run_on_extremes(self, values: &Tensor) -> Result<()> {
        let all = ReduceOptions::default();
        let extremes = [super::min(values, all.clone())?, super::max(values, all)?];
        self.run(&widened(&super::stack(extremes, StackOptions::default())?)?.moved(Device::CPU)?)
    }
}

/// A contiguous copy with 64 bits for each value.
fn widened(values: &Tensor) -> Result<Tensor> {
    values.copy_as(if values.dtype() == DType::UInt64 { DType::UInt64 } else { DType::Int64 }, None)
}
