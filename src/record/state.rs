//! Finding state of a function that its replays would not bring up to date.

use super::recording::Recording;
use crate::error::bail;
use crate::graph::step::Step;
use crate::graph::trace::{Memory, Origin};
use crate::tensor::layout::Tuple;
use crate::{Result, runtime};

/// Fails if the small held values are no longer as they were `before` a call, whose ops did not write them.
pub(super) fn check_untouched(
    recording: &Recording,
    before: &[(&Step, Option<Vec<u8>>)],
) -> Result<()> {
    if let Some(((step, _), _)) =
        before.iter().zip(recording.small_held_values()).find(|(old, new)| old.1 != new.1)
    {
        bail!(
            InvalidArgument,
            "an array that {} reads was changed during the call by another library, which a replay would not \
            run; change it outside the function or with an op, or pass it as an argument",
            step.name()
        );
    }
    Ok(())
}

/// Fails if the function has stored a tensor that it made, which its replays would not bring up to date.
pub(super) fn check_none_kept(recording: &Recording, collect_garbage: impl FnOnce()) -> Result<()> {
    let is_alive = |memory: &Memory| matches!(&memory.origin, Origin::Temporary { watch, .. } if watch.is_alive());
    if recording.memories.iter().any(is_alive) {
        collect_garbage();
        // An upload holds its source until it is seen to be done.
        let mut uploads: Vec<_> = recording.steps.iter().map(|step| step.device).collect();
        uploads.sort();
        uploads.dedup();
        uploads.into_iter().try_for_each(runtime::synchronize)?;
    }
    let Some(kept) = recording.memories.iter().position(is_alive) else { return Ok(()) };
    let mut made =
        recording.steps.iter().flat_map(|step| step.writes().map(move |view| (step, view)));
    let what = match made.find(|(_, view)| view.memory == kept) {
        _ if kept < recording.arguments => format!("argument {}", kept + 1),
        Some((step, view)) => {
            format!("the {} {} that {} made", view.dtype, Tuple(&view.layout.shape), step.name())
        }
        None => "a tensor that it made".into(),
    };
    bail!(
        InvalidArgument,
        "the function stores {what}, which its replays would not bring up to date; return it, or write it to a \
        tensor that was made outside"
    )
}
