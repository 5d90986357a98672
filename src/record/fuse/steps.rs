//! A recording's steps while they are being fused, and what a pattern must know before it moves one.

use std::collections::BTreeSet;

use crate::abi::Location;
use crate::graph::Bound;
use crate::graph::step::{Field, Step, View};
use crate::graph::trace::Origin;
use crate::record::recording::Recording;
use crate::runtime::{self, Stream};
use crate::{DType, Device};

pub(super) struct Steps<'r> {
    recording: &'r mut Recording,
    /// A step that is dropped leaves its position empty.
    steps: Vec<Option<Step>>,
    /// For each region, the positions of the steps that read it, and of those that write it.
    readers: Vec<BTreeSet<usize>>,
    writers: Vec<BTreeSet<usize>>,
}

/// Whether a view is float32 in row-major order.
pub(super) fn is_dense(view: &View) -> bool {
    view.dtype == DType::Float32 && view.layout.is_contiguous()
}

/// Whether two views have the same elements at each index.
pub(super) fn are_same(a: &View, b: &View) -> bool {
    (a.memory, a.dtype, a.layout.offset, &a.layout.shape)
        == (b.memory, b.dtype, b.layout.offset, &b.layout.shape)
        && a.layout.steps().eq(b.layout.steps())
}

impl<'r> Steps<'r> {
    pub fn new(recording: &'r mut Recording) -> Self {
        let (given, none) =
            (std::mem::take(&mut recording.steps), vec![BTreeSet::new(); recording.memories.len()]);
        let mut steps = Self {
            recording,
            steps: vec![None; given.len()],
            readers: none.clone(),
            writers: none,
        };
        (0..).zip(given).for_each(|(at, step)| _ = steps.set(at, Some(step)));
        steps
    }

    pub fn finish(self) {
        self.recording.steps = self.steps.into_iter().flatten().collect();
    }

    pub fn get(&self, at: usize) -> Option<&Step> {
        self.steps[at].as_ref()
    }

    /// Replaces a step, and gives the old one.
    pub fn set(&mut self, at: usize, step: Option<Step>) -> Option<Step> {
        let (old, region) = (std::mem::replace(&mut self.steps[at], step), &self.recording.region);
        for view in old.iter().flat_map(Step::views) {
            self.readers[region[view.memory]].remove(&at);
            self.writers[region[view.memory]].remove(&at);
        }
        if let Some(step) = &self.steps[at] {
            step.reads().for_each(|view| _ = self.readers[region[view.memory]].insert(at));
            step.writes().for_each(|view| _ = self.writers[region[view.memory]].insert(at));
        }
        old
    }

    fn region(&self, view: &View) -> usize {
        self.recording.region[view.memory]
    }

    pub fn may_overlap(&self, a: &View, b: &View) -> bool {
        self.region(a) == self.region(b)
    }

    /// The positions of the steps that read the view's memory.
    pub fn readers(&self, view: &View) -> &BTreeSet<usize> {
        &self.readers[self.region(view)]
    }

    /// Whether the view is all of a temporary, in order, which one step writes.
    pub fn is_made_once(&self, view: &View) -> bool {
        let is_whole = matches!(self.recording.memories[view.memory].origin, Origin::Temporary { bytes, .. } if bytes == view.nbytes());
        is_whole
            && view.layout.is_contiguous()
            && self.recording.is_private(view.memory)
            && self.writers[view.memory].len() == 1
    }

    /// The step that fills a temporary which is no result, if the view is all of that.
    pub fn maker(&self, view: &View) -> Option<(usize, &Step)> {
        let is_result = self.recording.results.iter().any(|result| result.memory == view.memory);
        let at =
            *self.writers[view.memory].first().filter(|_| self.is_made_once(view) && !is_result)?;
        let step = self.get(at)?;
        let is_plain =
            step.writes().all(|out| self.is_made_once(out)) && !self.readers(view).contains(&at);
        is_plain.then_some((at, step))
    }

    /// As [`maker`](Self::maker), if only the step at `reader` needs the result, which has the view's shape.
    pub fn sole_maker(&self, view: &View, reader: usize) -> Option<(usize, &Step)> {
        let (at, step) = self.maker(view)?;
        let is_only_reader = at < reader && self.readers(view).iter().eq([&reader]);
        (is_only_reader && step.writes().all(|out| are_same(out, view))).then_some((at, step))
    }

    /// Whether the step at `from` would read the same values at `to`, on either side of it.
    pub fn can_move(&self, from: usize, to: usize) -> bool {
        let between = from.min(to) + 1..from.max(to);
        let mut inputs = self.get(from).into_iter().flat_map(Step::reads);
        inputs.all(|view| self.writers[self.region(view)].range(between.clone()).next().is_none())
    }

    /// Whether every view of a memory is float32, so that it can move to any offset.
    pub fn is_only_float32(&self, view: &View) -> bool {
        let in_steps =
            self.readers(view).iter().filter_map(|&at| self.get(at)).flat_map(Step::views);
        in_steps
            .chain(&self.recording.results)
            .all(|other| other.memory != view.memory || other.dtype == DType::Float32)
    }

    /// Moves a float32 temporary that no step writes any more to the end of another.
    pub fn append_memory(&mut self, moved: &View, to: usize) {
        let Origin::Temporary { bytes, .. } = &mut self.recording.memories[to].origin else {
            return;
        };
        let offset =
            (std::mem::replace(bytes, *bytes + moved.nbytes()) / size_of::<f32>()) as isize;
        let rename = |view: &mut View| {
            if view.memory == moved.memory {
                (view.memory, view.layout.offset) = (to, view.layout.offset + offset);
            }
        };
        for at in self.readers(moved).clone() {
            let mut step = self.set(at, None);
            step.iter_mut()
                .flat_map(|step| &mut step.fields)
                .filter_map(Field::view_mut)
                .for_each(rename);
            self.set(at, step);
        }
        self.recording.results.iter_mut().for_each(rename);
    }

    /// Asks the back end about a step of a fused family.
    ///
    /// # Safety
    ///
    /// The step is as `cpp/ops/families.def` requires.
    pub unsafe fn is_worth_fusing(&self, step: &Step) -> bool {
        // A temporary will be at the start of some buffer.
        let start_of = |memory: usize| match self.recording.memories[memory].tensor() {
            Some(held) => held.storage().location(),
            None => Location { buffer: usize::from(step.device != Device::CPU), offset: 0 },
        };
        Bound::new(step, start_of).is_some_and(|bound| {
            // SAFETY: the caller's promise.
            runtime::with_context(step.device, Stream::DEFAULT, &[], |context| unsafe {
                bound.is_worth_fusing(context)
            })
            .unwrap_or(false)
        })
    }
}
