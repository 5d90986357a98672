//! Replacing neighbouring steps with one of a fused family. Each pattern has a file.

mod cache_write;
mod chain;
mod families;
mod linears;
mod steps;

use self::steps::Steps;
use super::recording::Recording;

pub(super) fn fuse(recording: &mut Recording) {
    let count = recording.steps.len();
    let mut steps = Steps::new(recording);
    // A product gains more from an elementwise op beside it than a chain would.
    for pattern in [linears::fuse_at, cache_write::fuse_at, chain::fuse_at] {
        (0..count).for_each(|at| _ = pattern(&mut steps, at));
    }
    steps.finish();
}
