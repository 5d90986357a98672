//! A program with memory of its own, which one thread at a time replays.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::program::{Program, Stage};
use super::recording::Outcome;
use crate::abi::Location;
use crate::backend::{Entered, Kept};
use crate::graph::step::{Action, View};
use crate::graph::{Bound, Queue, copy_across, timing};
use crate::runtime::{self, Observer, Stream};
use crate::tensor::layout::Layout;
use crate::{DType, Device, Result, Tensor};

pub(super) struct Instance {
    /// For each stage, its work as a GPU keeps it.
    kept: Vec<Option<Kept>>,
    /// For each step that is a kernel's.
    bound: Vec<Option<Bound>>,
    blocks: Vec<Tensor>,
    scratch: Scratch,
    pub program: Arc<Program>,
}

/// The kernels' scratch memory. Each kernel in turn may have any of the blocks, which stay where they are.
#[derive(Default)]
struct Scratch(Mutex<Vec<(Tensor, usize)>>);

impl Scratch {
    /// Each block, with the number of the last step that had it.
    fn blocks(&self) -> MutexGuard<'_, Vec<(Tensor, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lend(&self, device: Device, bytes: usize, step: usize) -> Result<(Location, ())> {
        let mut blocks = self.blocks();
        let suits = |(block, user): &&mut (Tensor, usize)| {
            *user != step && block.device() == device && block.nbytes() >= bytes
        };
        if let Some((block, user)) =
            blocks.iter_mut().filter(suits).min_by_key(|(block, _)| block.nbytes())
        {
            *user = step;
            return Ok((block.location(), ()));
        }
        // Attention's scratch on the CPU grows with its lengths, and no kept work names that memory.
        let is_host = device == Device::CPU;
        blocks.retain(|(block, user)| !is_host || *user == step || block.device() != device);
        let block = block_of(device, bytes)?;
        blocks.push((block.clone(), step));
        Ok((block.location(), ()))
    }

    fn release_all(&self) {
        self.blocks().iter_mut().for_each(|(_, user)| *user = usize::MAX);
    }
}

fn block_of(device: Device, bytes: usize) -> Result<Tensor> {
    Tensor::uninitialised(&[bytes], DType::UInt8, device, Stream::DEFAULT)
}

impl Instance {
    /// The program's devices are open.
    pub fn new(program: Arc<Program>) -> Result<Self> {
        let blocks = program.blocks.iter().map(|&(device, bytes)| block_of(device, bytes));
        let (blocks, scratch) = (blocks.collect::<Result<_>>()?, Scratch::default());
        let mut instance = Self {
            kept: Vec::new(),
            bound: Vec::new(),
            blocks,
            scratch,
            program: Arc::clone(&program),
        };
        let start_of = |memory| instance.start_of(memory);
        instance.bound =
            program.recording.steps.iter().map(|step| Bound::new(step, start_of)).collect();
        for stage in &program.stages {
            let Stage::Kernels { steps, .. } = stage else {
                instance.kept.push(None);
                continue;
            };
            let device = program.recording.steps[steps.start].device;
            // SAFETY: the stream is the device's until `Kept::new` returns, and does not run the kernels.
            let give = |at, stream| unsafe { instance.run_kernel(at, device, Stream::new(stream)) };
            let kept =
                Kept::new(device, |stream| steps.clone().try_for_each(|at| give(at, stream)))?;
            instance.kept.push(kept);
        }
        Ok(instance)
    }

    /// A tensor whose storage is this memory.
    fn base(&self, memory: usize) -> &Tensor {
        let block = self.program.places[memory].map(|block| &self.blocks[block]);
        block
            .or(self.program.recording.memories[memory].tensor())
            .expect("each temporary in use has a block")
    }

    fn start_of(&self, memory: usize) -> Location {
        self.base(memory).storage().location()
    }

    fn tensor(&self, view: &View) -> Tensor {
        // SAFETY: the view lay in the memory when it was recorded, and a block is no smaller.
        unsafe { self.base(view.memory).reuse_as(view.layout.clone(), view.dtype) }
    }

    /// The place of argument number `at`, whose shape and dtype are those that were recorded.
    fn copy_of(&self, at: usize, argument: &Tensor) -> Tensor {
        self.tensor(&View {
            memory: at,
            layout: Layout::row_major(argument.shape()),
            dtype: argument.dtype(),
        })
    }

    /// # Safety
    ///
    /// `device` is the step's, and its memories are ready for the stream.
    #[inline]
    unsafe fn run_kernel(&self, at: usize, device: Device, stream: Stream) -> Result<()> {
        let (step, Some(bound)) = (&self.program.recording.steps[at], &self.bound[at]) else {
            return Ok(());
        };
        let scratch = |bytes| self.scratch.lend(device, bytes, at);
        // SAFETY: the caller's promise. The op that made the step has vouched for it, and each pass keeps that.
        let run = |context: &_| unsafe { bound.run(step, |memory| self.start_of(memory), context) };
        runtime::with_scratch_from(scratch, device, stream, bound.kernel().image(), run)
            .map_err(|error| error.within(step.name()))
    }

    fn run_kernels(
        &self,
        queue: &Queue,
        steps: Range<usize>,
        memories: &[(usize, bool)],
        kept: Option<&Kept>,
    ) -> Result<()> {
        let is_timed = Observer::Profiler.is_active();
        let scratch = self
            .scratch
            .blocks()
            .iter()
            .map(|(block, _)| block)
            .filter(|block| queue.device != Device::CPU && block.device() == queue.device)
            .cloned()
            .collect::<Vec<_>>();
        let used = memories.iter().map(|&(memory, is_written)| (self.base(memory), is_written));
        queue.in_order(used.chain(scratch.iter().map(|block| (block, true))), || {
            if let (Some(kept), false) = (kept, is_timed) {
                // SAFETY: the instance and its program hold the memory, which is in the stream's order.
                return unsafe {
                    kept.run(queue.stream.handle(), self.program.downloads_at(steps.end))
                };
            }
            self.scratch.release_all();
            // SAFETY: the memories are in the stream's order.
            let run = |at| unsafe { self.run_kernel(at, queue.device, queue.stream) };
            let label = |at: usize| Arc::clone(&self.program.labels()[at]);
            match is_timed {
                true => steps
                    .into_iter()
                    .try_for_each(|at| timing::measure(queue, || label(at), || run(at))),
                false => steps.into_iter().try_for_each(run),
            }
        })
    }

    fn run_stage(&self, stage: &Stage, kept: Option<&Kept>, queues: &[Queue]) -> Result<()> {
        let (Stage::Kernels { steps: Range { start: at, .. }, .. }
        | Stage::Transfer { step: at, .. }
        | Stage::Check { step: at }) = *stage;
        let step = &self.program.recording.steps[at];
        let queue = queues.iter().find(|queue| queue.device == step.device).unwrap_or(&Queue::HOST);
        let mut tensors = step.views().map(|view| self.tensor(view));
        match (stage, step.action) {
            (Stage::Kernels { steps, memories }, _) => {
                self.run_kernels(queue, steps.clone(), memories, kept)
            }
            (_, Action::Check(check)) => tensors
                .try_for_each(|values| check.run(&values))
                .map_err(|error| error.within(check.op)),
            _ => {
                let (wait, ends) = (
                    !matches!(stage, Stage::Transfer { wait: false, .. }),
                    Vec::from_iter(tensors),
                );
                // SAFETY: these are the ends of a recorded transfer, and the second is at the start of a block.
                // Without a wait, the first is kept unchanged until a later stage or `replay` has waited.
                unsafe { copy_across(queue, &ends[0], &ends[1], wait) }
            }
        }
    }

    /// Runs the program on arguments of the shapes, dtypes and devices that were recorded. There is a queue
    /// for each of its GPUs.
    pub fn replay(&mut self, arguments: &[&Tensor], queues: &[Queue]) -> Result<Outcome> {
        let Program { recording, sharing, stages, .. } = &*self.program;
        // SAFETY: a queue's device is open, and this is the only entry that outlasts a call of the bridge.
        let _entered =
            queues.first().map(|queue| unsafe { Entered::new(queue.device) }).transpose()?;
        let copies: SmallVec<[_; 4]> =
            (0..).zip(arguments).map(|(at, argument)| self.copy_of(at, argument)).collect();
        for (argument, copy) in arguments.iter().zip(&copies) {
            argument.copy_as(copy.dtype(), Some(copy))?;
        }
        let mut stages = stages.iter().zip(&self.kept);
        if let Err(error) =
            stages.try_for_each(|(stage, kept)| self.run_stage(stage, kept.as_ref(), queues))
        {
            // An upload may still be reading the host's blocks.
            queues.iter().for_each(|queue| drop(queue.stream.synchronize(queue.device)));
            return Err(error);
        }
        let results =
            recording.results.iter().map(|view| self.tensor(view).copy_as(view.dtype, None));
        let results = results.collect::<Result<_>>()?;
        Ok(Outcome {
            results,
            form: recording.form,
            written: sharing.write_back(arguments, &copies)?,
        })
    }
}
