//! One call's trace, with its arguments and results, and the questions that the passes ask of it.

use crate::error::bail;
use crate::graph::step::{Step, View};
use crate::graph::trace::{Memory, Origin};
use crate::{Device, Result, Tensor};

/// How a caller wants the results: a number whose meaning is the caller's own.
pub(crate) type Form = u8;

/// What a call gives.
pub(crate) struct Outcome {
    pub results: Vec<Tensor>,
    #[cfg_attr(not(feature = "python-module"), allow(dead_code))]
    pub form: Form,
    /// The positions of the arguments that it wrote.
    #[cfg_attr(not(feature = "python-module"), allow(dead_code))]
    pub written: Vec<usize>,
}

pub(super) struct Recording {
    pub memories: Vec<Memory>,
    pub steps: Vec<Step>,
    /// How many of the first memories are the arguments' copies.
    pub arguments: usize,
    pub results: Vec<View>,
    pub form: Form,
    /// For each memory, the first of those that it may overlap. Two held tensors can be one array of
    /// another library.
    pub region: Vec<usize>,
}

/// The bytes of a held memory that the steps use.
pub(super) struct Extent {
    pub memory: usize,
    buffer: usize,
    first: usize,
    last: usize,
}

impl Recording {
    pub fn new(
        memories: Vec<Memory>,
        steps: Vec<Step>,
        arguments: usize,
        (results, form): (Vec<View>, Form),
    ) -> Self {
        let region = (0..memories.len()).collect();
        let mut recording = Self { memories, steps, arguments, results, form, region };
        let mut extents = recording.held_extents();
        let place = |extent: &Extent| (recording.memories[extent.memory].device, extent.buffer);
        extents.sort_by_key(|extent| (place(extent), extent.first));
        for on_buffer in extents.chunk_by(|a, b| place(a) == place(b)) {
            let (mut leader, mut end) = (on_buffer[0].memory, on_buffer[0].last);
            for extent in on_buffer {
                leader = if extent.first <= end { leader } else { extent.memory };
                (recording.region[extent.memory], end) = (leader, end.max(extent.last));
            }
        }
        recording
    }

    pub fn held_extents(&self) -> Vec<Extent> {
        let mut extents: Vec<Option<Extent>> = self.memories.iter().map(|_| None).collect();
        for view in self.steps.iter().flat_map(Step::views).chain(&self.results) {
            let (memory, Memory { device, origin }) = (view.memory, &self.memories[view.memory]);
            if let Origin::Held(hold) = origin
                && view.layout.numel() > 0
            {
                let start = hold.tensor().storage().location();
                // SAFETY: the memory is held, and the view is one that a tensor of it had.
                let (first, last) = unsafe { view.at(start, *device) }.byte_range();
                let extent = extents[memory].get_or_insert(Extent {
                    memory,
                    buffer: start.buffer,
                    first,
                    last,
                });
                (extent.first, extent.last) = (extent.first.min(first), extent.last.max(last));
            }
        }
        extents.into_iter().flatten().collect()
    }

    /// For each region, the positions of the steps that write it.
    pub fn writers(&self) -> Vec<Vec<usize>> {
        let mut writers = vec![Vec::new(); self.memories.len()];
        for (at, step) in self.steps.iter().enumerate() {
            step.writes().for_each(|view| writers[self.region[view.memory]].push(at));
        }
        writers
    }

    /// Whether only the steps and the results see a memory.
    pub fn is_private(&self, memory: usize) -> bool {
        memory >= self.arguments && self.memories[memory].is_temporary()
    }

    /// The few values that the steps read from each held host tensor which none of them writes. A counter
    /// in another library's array is one of those.
    pub fn small_held_values(&self) -> Vec<(&Step, Option<Vec<u8>>)> {
        const MOST_BYTES: usize = 256;
        let writers = self.writers();
        let reads = self.steps.iter().flat_map(|step| step.reads().map(move |view| (step, view)));
        let small = reads.filter_map(|(step, view)| match &self.memories[view.memory] {
            Memory { device: Device::CPU, origin: Origin::Held(hold) }
                if view.nbytes() <= MOST_BYTES && writers[self.region[view.memory]].is_empty() =>
            {
                // SAFETY: the view is one that a tensor of this memory had.
                Some((
                    step,
                    unsafe { hold.tensor().reuse_as(view.layout.clone(), view.dtype) }
                        .to_bytes()
                        .ok(),
                ))
            }
            _ => None,
        });
        small.collect()
    }

    pub fn sharing(&self) -> Sharing {
        let writers = self.writers();
        let is_written = |memory: usize| !writers[self.region[memory]].is_empty();
        let held =
            self.held_extents().into_iter().map(|extent| (is_written(extent.memory), extent));
        Sharing {
            writes_argument: (0..self.arguments).map(is_written).collect(),
            held: held.collect(),
        }
    }
}

/// What a recording reads and writes of memory that its caller can see.
pub(super) struct Sharing {
    pub writes_argument: Vec<bool>,
    /// Each with whether it is written.
    held: Vec<(bool, Extent)>,
}

impl Sharing {
    /// Copies to each argument that the steps write from the copy that they worked on, and gives their positions.
    pub fn write_back(&self, arguments: &[&Tensor], copies: &[Tensor]) -> Result<Vec<usize>> {
        let written = (0..arguments.len()).filter(|&at| self.writes_argument[at]);
        written
            .map(|at| copies[at].copy_as(copies[at].dtype(), Some(arguments[at])).map(|_| at))
            .collect()
    }

    /// The steps work on copies of the arguments. This fails where that could change the result.
    pub fn check(&self, memories: &[Memory], arguments: &[&Tensor]) -> Result<()> {
        for (number, (argument, &is_written)) in
            (1..).zip(arguments.iter().zip(&self.writes_argument))
        {
            if is_written {
                argument.view().check_writable(
                    &format!("argument {number}"),
                    argument.device() == Device::CPU,
                )?;
            }
            // On the copy, `contiguous` and `reshape` give views where they might have given copies.
            if is_written && !argument.layout().is_contiguous() {
                bail!(
                    InvalidArgument,
                    "argument {number} is not contiguous, and the function writes it; hold it instead"
                );
            }
            let mut earlier = arguments.iter().zip(&self.writes_argument).take(number - 1);
            let meets =
                |other: &Tensor| other.device() == argument.device() && other.overlaps(argument);
            if let Some(other) =
                earlier.position(|(other, &written)| (written || is_written) && meets(other))
            {
                bail!(
                    InvalidArgument,
                    "arguments {} and {number} overlap, and the function writes one; copy one",
                    other + 1
                );
            }
            let (buffer, (first, last)) =
                (argument.location().buffer, argument.view().byte_range());
            let clashes = |(written, extent): &(bool, Extent)| {
                (*written || is_written)
                    && (extent.buffer == buffer && extent.first <= last && first <= extent.last)
                    && memories[extent.memory].device == argument.device()
            };
            if argument.numel() > 0 && self.held.iter().any(clashes) {
                bail!(
                    InvalidArgument,
                    "argument {number} overlaps a tensor that the function also uses directly, and it writes \
                    one of the two; use only one of them, or pass a copy"
                );
            }
        }
        Ok(())
    }
}
