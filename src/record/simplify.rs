//! Dropping steps whose results exist already. Each layer of a model copies, checks and uploads the same
//! positions, and a replay does that once.

use std::collections::HashMap;

use super::recording::Recording;
use crate::DType;
use crate::bridge::Op;
use crate::graph::step::{Field, Step};
use crate::graph::trace::Origin;

/// A larger result is computed again, rather than kept for its later uses.
pub(super) const SMALL_BYTES: usize = 64 << 10;

pub(super) fn simplify(recording: &mut Recording) {
    let writers = recording.writers();
    // The memory that has each one's values, and how often each region has been written so far.
    let mut same_as: Vec<_> = (0..recording.memories.len()).collect();
    let mut versions = vec![0_usize; same_as.len()];
    let mut earlier = HashMap::<_, Vec<usize>>::new();
    let mut kept = Vec::new();
    for (at, mut step) in std::mem::take(&mut recording.steps).into_iter().enumerate() {
        step.fields
            .iter_mut()
            .filter_map(Field::view_mut)
            .for_each(|view| view.memory = same_as[view.memory]);
        let outputs: Vec<_> = step.writes().map(|view| view.memory).collect();
        let is_sole_writer = outputs
            .iter()
            .all(|&memory| recording.is_private(memory) && writers[memory].len() == 1);
        if is_sole_writer && !step.is_custom() {
            if let Some(source) = copied_whole(recording, &step)
                && writers[source].iter().all(|&writer| writer < at)
            {
                same_as[outputs[0]] = source;
                continue;
            }
            if outputs.iter().all(|&memory| bytes_of(recording, memory) <= SMALL_BYTES) {
                let read: Vec<_> =
                    step.reads().map(|view| versions[recording.region[view.memory]]).collect();
                if let Some(first) =
                    earlier.get::<(Step, _)>(&(without_outputs(recording, &step), read.clone()))
                {
                    outputs.iter().zip(first).for_each(|(&memory, &first)| same_as[memory] = first);
                    continue;
                }
                earlier.insert((without_outputs(recording, &step), read), outputs.clone());
            }
        }
        outputs.iter().for_each(|&memory| versions[recording.region[memory]] += 1);
        kept.push(step);
    }
    recording.steps = kept;
    recording.results.iter_mut().for_each(|view| view.memory = same_as[view.memory]);
}

fn bytes_of(recording: &Recording, memory: usize) -> usize {
    if let Origin::Temporary { bytes, .. } = recording.memories[memory].origin { bytes } else { 0 }
}

/// The step, with the size of each output's memory in place of its number.
fn without_outputs(recording: &Recording, step: &Step) -> Step {
    let mut step = step.clone();
    for field in &mut step.fields {
        if let Field::Written(view) = field {
            view.memory = bytes_of(recording, view.memory);
        }
    }
    step
}

/// The memory whose first bytes the step copies to all of another, if only the recording can write it.
fn copied_whole(recording: &Recording, step: &Step) -> Option<usize> {
    let (Some(Op::Copy), [Field::Read(x), Field::Written(out)]) = (step.op(), &step.fields[..])
    else {
        return None;
    };
    // A copy of bools makes each true one a 1.
    let is_plain =
        (x.dtype, &x.layout.shape) == (out.dtype, &out.layout.shape) && x.dtype != DType::Bool;
    let is_dense =
        [x, out].iter().all(|view| view.layout.offset == 0 && view.layout.is_contiguous());
    let is_ours = !matches!(recording.memories[x.memory].origin, Origin::Held(_));
    (is_plain && is_dense && is_ours && out.nbytes() == bytes_of(recording, out.memory))
        .then_some(x.memory)
}
