//! A recording that is ready to replay. It never changes, so threads share it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::fuse::fuse;
use super::memory::{Life, share};
use super::order::order;
use super::recording::{Recording, Sharing};
use super::simplify::{SMALL_BYTES, simplify};
use crate::graph::step::{Action, Step, View};
use crate::graph::timing::Label;
use crate::graph::trace::Origin;
use crate::{Device, Result};

pub(super) struct Program {
    pub recording: Recording,
    pub sharing: Sharing,
    pub stages: Vec<Stage>,
    /// The device and size of each block of temporaries.
    pub blocks: Vec<(Device, usize)>,
    /// The block of each memory, if it is a temporary that is used.
    pub places: Vec<Option<usize>>,
    /// Every device that has a step or a memory.
    pub devices: Vec<Device>,
    labels: OnceLock<Vec<Arc<Label>>>,
}

/// Steps, by their positions, that run as a unit.
pub(super) enum Stage {
    /// Kernels on one device, and the memories that they use, each with whether it is written.
    Kernels {
        steps: Range<usize>,
        memories: Vec<(usize, bool)>,
    },
    /// An upload need not wait if a later stage does.
    Transfer {
        step: usize,
        wait: bool,
    },
    Check {
        step: usize,
    },
}

impl Program {
    pub fn new(mut recording: Recording) -> Result<Self> {
        let sharing = recording.sharing();
        simplify(&mut recording);
        fuse(&mut recording);
        order(&mut recording);
        // A replay writes these without the `&mut` that would rule out a slice of them.
        let written = recording.steps.iter().flat_map(Step::writes);
        written
            .filter_map(|view| recording.memories[view.memory].tensor())
            .try_for_each(|held| held.storage().expose())?;
        let stages = stages_of(&recording);
        let (blocks, places) = share(&lives_of(&recording, &sharing, &stages));
        let mut devices: Vec<_> = recording.memories.iter().map(|memory| memory.device).collect();
        devices.extend(recording.steps.iter().map(|step| step.device));
        devices.sort();
        devices.dedup();
        Ok(Self { recording, sharing, stages, blocks, places, devices, labels: OnceLock::new() })
    }

    /// What a profile calls each step.
    pub fn labels(&self) -> &[Arc<Label>] {
        self.labels.get_or_init(|| self.recording.steps.iter().map(Step::label).collect())
    }

    /// Whether the step at `at` copies from the device of the step before it, and so waits for that.
    pub fn downloads_at(&self, at: usize) -> bool {
        let Recording { steps, memories, .. } = &self.recording;
        let is_from_there = |view: &View| memories[view.memory].device == steps[at - 1].device;
        steps
            .get(at)
            .is_some_and(|step| step.action == Action::Transfer && step.reads().all(is_from_there))
    }
}

fn stages_of(recording: &Recording) -> Vec<Stage> {
    let (mut stages, mut end) = (Vec::new(), recording.steps.len());
    let is_kernel = |step: &Step| matches!(step.action, Action::Kernel(_));
    let (writers, mut awaited) = (recording.writers(), Vec::new());
    for run in
        recording.steps.chunk_by(|a, b| is_kernel(a) && is_kernel(b) && a.device == b.device).rev()
    {
        let (step, device) = (end - run.len(), run[0].device);
        stages.push(match run[0].action {
            Action::Kernel(_) => {
                Stage::Kernels { steps: step..end, memories: memories_of(recording, run) }
            }
            Action::Check(_) => Stage::Check { step },
            Action::Transfer => {
                let stays = |memory: usize| {
                    let source = &recording.memories[memory];
                    source.device == Device::CPU
                        && !matches!(source.origin, Origin::Held(_))
                        && writers[memory].iter().all(|&writer| writer < step)
                };
                let is_small =
                    run[0].reads().all(|view| stays(view.memory) && view.nbytes() <= SMALL_BYTES);
                let wait = !(is_small && awaited.contains(&device));
                awaited.push(device);
                Stage::Transfer { step, wait }
            }
        });
        end = step;
    }
    stages.reverse();
    stages
}

/// The CPU's work needs no ordering, so there only memory that a lender watches is listed.
fn memories_of(recording: &Recording, steps: &[Step]) -> Vec<(usize, bool)> {
    let mut memories = BTreeMap::new();
    for step in steps {
        step.reads().for_each(|view| _ = memories.entry(view.memory).or_insert(false));
        memories.extend(step.writes().map(|view| (view.memory, true)));
    }
    let matters = |&(memory, _): &(usize, bool)| {
        let memory = &recording.memories[memory];
        memory.device != Device::CPU
            || memory.tensor().is_some_and(|held| held.storage().watcher().is_some())
    };
    memories.into_iter().filter(matters).collect()
}

/// Step number `n` has the position `n + 1`. The arguments are copied in before all, and out after all.
fn lives_of(recording: &Recording, sharing: &Sharing, stages: &[Stage]) -> Vec<Option<Life>> {
    let (mut lives, end) = (vec![None; recording.memories.len()], recording.steps.len() + 1);
    let mut need = |memory: usize, at: usize| {
        let device = recording.memories[memory].device;
        if let Origin::Temporary { bytes, .. } = recording.memories[memory].origin {
            let life: &mut Life =
                lives[memory].get_or_insert(Life { device, bytes, first: at, last: at });
            (life.first, life.last) = (life.first.min(at), life.last.max(at));
        }
    };
    for (argument, &is_written) in sharing.writes_argument.iter().enumerate() {
        need(argument, 0);
        need(argument, if is_written { end } else { 0 });
    }
    for (at, step) in (1..).zip(&recording.steps) {
        step.views().for_each(|view| need(view.memory, at));
    }
    recording.results.iter().for_each(|view| need(view.memory, end));
    for stage in stages {
        if let Stage::Transfer { step, wait: false } = *stage {
            recording.steps[step].reads().for_each(|view| need(view.memory, end));
        }
    }
    lives
}
