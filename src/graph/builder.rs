//! [`Graph`], and the ways in which an op adds to one.

use std::ops::Range;

use smallvec::SmallVec;

use super::node::{self, Family, Kernel, Node, Slot};
use super::value::{Entry, Scalar, Source, Value, Values};
use crate::bridge::Op;
use crate::error::bail;
use crate::tensor::TensorRef;
use crate::tensor::layout::{Dims, Layout, MAX_DIMS, Tuple, check_addressable};
use crate::{DType, Device, Result, Tensor, runtime};

/// The work of one op, on one device. Its inputs are added before its output.
pub(crate) struct Graph<'a> {
    device: Option<Device>,
    pub(super) values: Values<'a>,
    /// In the order in which they run. None has only empty outputs.
    pub(super) nodes: SmallVec<[Node; 4]>,
    /// The slots of all the nodes, one node after another.
    pub(super) slots: SmallVec<[Slot; 24]>,
    /// The caller's tensor for the output.
    pub(super) out: Option<&'a Tensor>,
    /// Whether `out` may be one of the inputs.
    pub(super) in_place: bool,
    /// Whether even on the CPU each tensor must be aligned for its dtype.
    strict_alignment: bool,
}

impl<'a> Graph<'a> {
    #[inline]
    pub fn new(out: Option<&'a Tensor>) -> Self {
        Self {
            device: None,
            values: Values::new(),
            nodes: SmallVec::new(),
            slots: SmallVec::new(),
            out,
            in_place: false,
            strict_alignment: false,
        }
    }

    /// The device of the inputs, or the CPU if there are none.
    #[inline]
    pub fn device(&self) -> Device {
        self.device.unwrap_or(Device::CPU)
    }

    /// Puts the graph on `device`, unless it is on another already.
    #[inline]
    pub fn on(&mut self, device: Device) -> Result<()> {
        match self.device {
            // In a forked child this fails before any lock is taken.
            None => self.device = Some(runtime::open(device)?),
            Some(first) if first == device => {}
            Some(first) => {
                bail!(
                    DeviceMismatch,
                    "cannot mix tensors on {first} and {device}; move one with to"
                )
            }
        }
        Ok(())
    }

    /// For kernels that need each tensor aligned for its dtype, as all but the CPU's built-in ones do.
    pub fn require_alignment(&mut self) {
        self.strict_alignment = true;
    }

    #[inline]
    fn takes_any_alignment(&self) -> bool {
        !self.strict_alignment && self.device() == Device::CPU
    }

    #[inline(always)]
    fn add(&mut self, source: Source<'a>, dtype: DType, is_written: bool) -> Value {
        self.values.entries.push(Entry { source, dtype, is_written });
        Value(self.values.entries.len() - 1)
    }

    #[inline]
    fn entry(&self, value: Value) -> &Entry<'a> {
        &self.values.entries[value.0]
    }

    /// An argument that nodes read. The value is a copy if they could not take its address.
    #[inline]
    pub fn input(&mut self, tensor: &'a Tensor) -> Result<Value> {
        let value = self.input_as_it_is(tensor)?;
        if self.takes_any_alignment() || tensor.is_aligned() {
            Ok(value)
        } else {
            self.realign(value)
        }
    }

    /// An argument, which is cast if it has another dtype.
    #[inline]
    pub fn input_as(&mut self, tensor: &'a Tensor, dtype: DType) -> Result<Value> {
        let value = self.input(tensor)?;
        if tensor.dtype() == dtype { Ok(value) } else { self.copy_of(value, dtype) }
    }

    /// An argument that is never copied.
    #[inline]
    pub fn input_as_it_is(&mut self, tensor: &'a Tensor) -> Result<Value> {
        self.on(tensor.device())?;
        Ok(self.add(Source::Given(tensor), tensor.dtype(), false))
    }

    #[inline]
    pub fn optional_input(&mut self, tensor: Option<&'a Tensor>) -> Result<Option<Value>> {
        tensor.map(|tensor| self.input(tensor)).transpose()
    }

    /// An array that nodes read just as it is.
    #[inline]
    pub fn read_view(&mut self, view: &'a TensorRef<'a>) -> Result<Value> {
        self.on(view.device())?;
        Ok(self.add(Source::Viewed(view), view.dtype(), false))
    }

    /// An array that nodes write.
    ///
    /// # Safety
    ///
    /// It can be written, overlaps no other argument, and nothing else in Rust can see it.
    #[inline]
    pub unsafe fn written_view(&mut self, view: &'a TensorRef<'a>) -> Result<Value> {
        self.on(view.device())?;
        Ok(self.add(Source::Viewed(view), view.dtype(), true))
    }

    #[inline]
    pub fn scalar(&mut self, scalar: Scalar) -> Value {
        self.add(Source::Scalar(scalar.bits), scalar.dtype, false)
    }

    /// An argument on the graph's device, or a contiguous one on the host, which is then copied there
    /// without a wait. Nothing may write that one later.
    pub fn input_or_upload(&mut self, tensor: &'a Tensor) -> Result<Value> {
        if tensor.device() != Device::CPU || self.device() == Device::CPU {
            return self.input(tensor);
        }
        let at = self.values.hold(tensor.clone());
        Ok(self.add(Source::Upload(at), tensor.dtype(), false))
    }

    /// A new contiguous tensor, which nodes must fill.
    #[inline]
    pub fn temporary(&mut self, shape: &[usize], dtype: DType) -> Result<Value> {
        check_addressable(shape, dtype.itemsize())?;
        let start = self.values.sizes.len() as u32;
        // This is quicker than a call of memcpy.
        shape.iter().for_each(|&size| self.values.sizes.push(size));
        Ok(self.add(Source::New { start, end: start + shape.len() as u32 }, dtype, true))
    }

    /// The op's result, which nodes must fill: the caller's tensor if there is one, or else a new one.
    #[inline]
    pub fn output(&mut self, shape: &[usize], dtype: DType) -> Result<Value> {
        let Some(out) = self.out else { return self.temporary(shape, dtype) };
        out.view().check_fits("out", self.device(), shape, dtype)?;
        out.view().check_writable("out", self.takes_any_alignment())?;
        Ok(self.add(Source::Given(out), dtype, true))
    }

    /// As [`output`](Self::output), but it may be one of the inputs. That is for kernels that read each
    /// element only to write that element.
    #[inline]
    pub fn output_in_place(&mut self, shape: &[usize], dtype: DType) -> Result<Value> {
        self.in_place = true;
        self.output(shape, dtype)
    }

    #[inline]
    pub fn shape(&self, value: Value) -> &[usize] {
        self.values.shape(self.entry(value))
    }

    pub fn is_empty(&self, value: Value) -> bool {
        !self.shape(value).iter().all(|&size| size > 0)
    }

    pub(super) fn is_scalar(&self, value: Value) -> bool {
        matches!(self.entry(value).source, Source::Scalar(_))
    }

    #[inline]
    pub fn dtype(&self, value: Value) -> DType {
        self.entry(value).dtype
    }

    #[inline]
    pub fn is_contiguous(&self, value: Value) -> bool {
        self.values.layout(self.entry(value)).is_none_or(Layout::is_contiguous)
    }

    /// The layout from which a view of `value` starts.
    #[inline]
    pub fn layout(&self, value: Value) -> Layout {
        let entry = self.entry(value);
        match (entry.source, self.values.layout(entry)) {
            (Source::Part { .. }, Some(layout)) => layout.clone(),
            (_, Some(layout)) => Layout { offset: 0, ..layout.clone() },
            (_, None) => Layout::row_major(self.shape(value)),
        }
    }

    /// Another view of a tensor's memory, as `dtype`. `change` gets its [`layout`](Self::layout), and
    /// must leave one that names only memory which that has.
    #[inline]
    pub fn view_as(
        &mut self,
        value: Value,
        dtype: DType,
        change: impl FnOnce(&mut Layout),
    ) -> Value {
        let (entry, mut changed) = (*self.entry(value), self.layout(value));
        let whole =
            if let Source::Part { whole, .. } = entry.source { whole } else { value.0 as u32 };
        let layout = self.values.layouts.len() as u32;
        change(&mut changed);
        self.values.layouts.push(changed);
        self.add(Source::Part { whole, layout }, dtype, entry.is_written)
    }

    /// As [`view_as`](Self::view_as), in the same dtype.
    #[inline]
    pub fn view(&mut self, value: Value, change: impl FnOnce(&mut Layout)) -> Value {
        self.view_as(value, self.dtype(value), change)
    }

    /// The positions of `range`, which must be in bounds, along `axis`.
    pub fn slice(&mut self, value: Value, axis: usize, range: Range<usize>) -> Value {
        self.view(value, |layout| layout.slice(axis, range.start, range.len(), 1))
    }

    /// Adds a built-in node.
    ///
    /// # Safety
    ///
    /// Its shapes, dtypes and parameters are those that `cpp/ops/families.def` gives for `op`.
    #[inline]
    pub unsafe fn push<F: Family>(&mut self, op: Op, fields: F) {
        debug_assert_eq!(op.family(), F::NAME);
        // SAFETY: the caller's promise.
        unsafe { self.push_node(Kernel::Builtin(op), fields.slots().as_ref()) }
    }

    /// Adds a node, unless it writes only empty tensors.
    ///
    /// # Safety
    ///
    /// Its kernel is sound for these slots, and those that it writes are outputs, temporaries or views
    /// of them.
    #[inline(always)]
    pub unsafe fn push_node(&mut self, kernel: Kernel, slots: &[Slot]) {
        let (mut writes, mut has_work) = (false, false);
        for slot in slots {
            if let Slot::Written(value) = *slot {
                debug_assert!(self.entry(value).is_written);
                (writes, has_work) = (true, has_work || !self.is_empty(value));
            }
        }
        if has_work || !writes {
            self.nodes.push(Node { kernel, first_slot: self.slots.len() });
            slots.iter().for_each(|&slot| self.slots.push(slot));
        }
    }

    /// As [`output`](Self::output), for a kernel that needs it contiguous. `write` adds the node that
    /// fills the output, or a contiguous stand-in for it.
    pub fn contiguous_output(
        &mut self,
        shape: &[usize],
        dtype: DType,
        write: impl FnOnce(&mut Self, Value),
    ) -> Result<Value> {
        let out = self.output(shape, dtype)?;
        if self.is_contiguous(out) {
            write(self, out);
            return Ok(out);
        }
        let dense = self.temporary(shape, dtype)?;
        write(self, dense);
        // SAFETY: both have this shape and dtype.
        unsafe { self.push(Op::Copy, node::Copy { x: dense, out }) };
        Ok(out)
    }

    /// A contiguous copy of a value, as `dtype`.
    fn copy_of(&mut self, x: Value, dtype: DType) -> Result<Value> {
        let out = self.temporary(&Dims::from_slice(self.shape(x)), dtype)?;
        // SAFETY: the shapes are equal, and a copy takes any two dtypes.
        unsafe { self.push(Op::Copy, node::Copy { x, out }) };
        Ok(out)
    }

    /// A tensor as `dtype`: a copy, unless it has that dtype already.
    #[inline]
    pub fn cast(&mut self, value: Value, dtype: DType) -> Result<Value> {
        if self.dtype(value) == dtype { Ok(value) } else { self.copy_of(value, dtype) }
    }

    /// A tensor as `dtype` and in row-major order: a copy, unless it is both already.
    #[inline]
    pub fn dense(&mut self, value: Value, dtype: DType) -> Result<Value> {
        let suits = self.dtype(value) == dtype && self.is_contiguous(value);
        if suits { Ok(value) } else { self.copy_of(value, dtype) }
    }

    /// A copy of a misaligned tensor, which is made byte by byte.
    #[cold]
    fn realign(&mut self, value: Value) -> Result<Value> {
        let (shape, dtype) = (self.shape(value).to_vec(), self.dtype(value));
        if shape.iter().filter(|&&size| size > 1).count() >= MAX_DIMS {
            bail!(Shape, "a misaligned array of shape {} has too many axes", Tuple(&shape));
        }
        let copy = self.temporary(&shape, dtype)?;
        let [x, out] = [value, copy].map(|tensor| {
            self.view_as(tensor, DType::UInt8, |layout| layout.split_into_bytes(dtype.itemsize()))
        });
        // SAFETY: these are the bytes of two tensors of one shape and dtype.
        unsafe { self.push(Op::Copy, node::Copy { x, out }) };
        Ok(copy)
    }

    /// The tensors that the caller has given: the inputs in order, and then any for the output.
    pub(super) fn arguments(&self) -> impl Iterator<Item = &Tensor> + Clone {
        let given = self.values.entries.iter().filter_map(|entry| match entry.source {
            Source::Given(_) | Source::Viewed(_) => self.values.tensor(entry),
            _ => None,
        });
        given.chain(self.out.filter(|out| out.device() == self.device()))
    }

    /// The slots of the node at `position`.
    pub(super) fn slots_of(&self, position: usize) -> &[Slot] {
        let end = self.nodes.get(position + 1).map_or(self.slots.len(), |next| next.first_slot);
        &self.slots[self.nodes[position].first_slot..end]
    }

    /// Drops the nodes and the temporaries, which an empty result does not need.
    #[cold]
    pub(super) fn keep_only(&mut self, result: Value) {
        self.nodes.clear();
        for (at, entry) in self.values.entries.iter_mut().enumerate() {
            if at != result.0 && matches!(entry.source, Source::New { .. } | Source::Upload(_)) {
                entry.source = Source::Scalar(0);
            }
        }
    }

    /// The tensor of a whole value, once the graph has run.
    #[inline]
    pub fn take_tensor(&mut self, value: Value) -> Result<Tensor> {
        let tensor = match self.entry(value).source {
            Source::Held(at) => self.values.held[at].take(),
            _ => self.values.tensor(self.entry(value)).cloned(),
        };
        let Some(tensor) = tensor else { bail!(Kernel, "the result is no tensor") };
        Ok(tensor)
    }
}
