//! Finding where a function's second call differs from its first.

use super::recording::Recording;
use crate::Result;
use crate::error::bail;
use crate::graph::step::{Field, Step, View};
use crate::graph::trace::Origin;
use crate::tensor::layout::Tuple;

const PASS_IT: &str =
    "a replay would keep using this call's; pass what changes as a tensor argument";

/// Fails unless the two calls did the same, with the likely cause.
pub(super) fn check_same(first: &Recording, second: &Recording) -> Result<()> {
    let calls = Calls { first, second };
    for (number, (old, new)) in (1..).zip(first.steps.iter().zip(&second.steps)) {
        if let Some(difference) = calls.in_steps(old, new)? {
            // A host value is copied before it is used, and its user says more than the copy.
            let name = calls.user_of(number - 1).name();
            bail!(InvalidArgument, "op {number} of the function, {name}, {difference}");
        }
    }
    let counts = [first, second].map(|call| call.steps.len());
    if counts[0] != counts[1] {
        let extra = [first, second][usize::from(counts[0] < counts[1])].steps
            [counts[0].min(counts[1])]
        .name();
        bail!(
            InvalidArgument,
            "the function made {} ops in its first call and {} in its second, from {extra} on; it must take \
            the same path each time",
            counts[0],
            counts[1]
        );
    }
    if (first.form, first.results.len()) != (second.form, second.results.len()) {
        bail!(
            InvalidArgument,
            "the function returned another number of tensors than in its first call"
        );
    }
    for (number, (old, new)) in (1..).zip(first.results.iter().zip(&second.results)) {
        if let Some(difference) = calls.in_views(old, new)? {
            bail!(InvalidArgument, "result {number} of the function {difference}");
        }
    }
    Ok(())
}

struct Calls<'a> {
    first: &'a Recording,
    second: &'a Recording,
}

impl Calls<'_> {
    /// The step at `at` of the second call, or the first later one that does more than pass on its value.
    fn user_of(&self, at: usize) -> &Step {
        let passes_on = |step: &Step| matches!(step.name(), "astype" | "to");
        let mut step = &self.second.steps[at];
        if step
            .reads()
            .any(|view| matches!(self.second.memories[view.memory].origin, Origin::Constant(_)))
        {
            for later in &self.second.steps[at + 1..] {
                let written = step.writes().next().map(|view| view.memory);
                if passes_on(step) && later.reads().any(|view| Some(view.memory) == written) {
                    step = later;
                }
            }
        }
        step
    }

    fn in_steps(&self, old: &Step, new: &Step) -> Result<Option<String>> {
        if (old.name(), old.device, old.fields.len()) != (new.name(), new.device, new.fields.len())
        {
            let (name, device) = (old.name(), old.device);
            return Ok(Some(format!(
                "was {name} on {device} in the first call; the function must take the same path each time"
            )));
        }
        for pair in old.fields.iter().zip(&new.fields) {
            let difference = match pair {
                (Field::Read(old), Field::Read(new))
                | (Field::Written(old), Field::Written(new)) => self.in_views(old, new)?,
                (old, new) if old == new => None,
                (Field::Scalar(_), Field::Scalar(_)) => {
                    Some(format!("has another number than in the first call, and {PASS_IT}"))
                }
                _ => Some(
                    "has other options than in the first call; they must be the same each time"
                        .into(),
                ),
            };
            if difference.is_some() {
                return Ok(difference);
            }
        }
        Ok((old.action != new.action)
            .then(|| "is not the op that the first call made there".into()))
    }

    fn in_views(&self, old: &View, new: &View) -> Result<Option<String>> {
        if (&old.layout.shape, old.dtype) != (&new.layout.shape, new.dtype) {
            let [old, new] =
                [old, new].map(|view| format!("{} {}", view.dtype, Tuple(&view.layout.shape)));
            return Ok(Some(format!(
                "has {new} where the first call had {old}; keep a cache at its full size, and give attention its lengths"
            )));
        }
        let [was, is] =
            [(self.first, old), (self.second, new)].map(|(call, view)| &call.memories[view.memory]);
        let is_same_memory = match (&was.origin, &is.origin) {
            (Origin::Temporary { .. }, Origin::Temporary { .. }) => old.memory == new.memory,
            (Origin::Held(old), Origin::Held(new)) => {
                was.device == is.device
                    && old.tensor().storage().location() == new.tensor().storage().location()
            }
            (Origin::Constant(old), Origin::Constant(new)) => {
                let [old, new] = [old, new].map(|hold| hold.tensor().as_bytes());
                if *old.as_slice::<u8>()? != *new.as_slice::<u8>()? {
                    return Ok(Some(format!(
                        "is given other values than in the first call, and {PASS_IT}"
                    )));
                }
                true
            }
            _ => false,
        };
        Ok(match (is_same_memory, old.layout == new.layout) {
            (true, true) => None,
            (true, false) => Some(format!(
                "has another part of a tensor than in the first call, and {PASS_IT}, for take or put_along_axis"
            )),
            (false, _) => Some(
                "has another tensor than in the first call; pass one that changes as an argument or write it \
                in place, and make one that does not change outside the function"
                    .into(),
            ),
        })
    }
}
