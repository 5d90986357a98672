//! The write of keys or values to a cache, with the rope and the cast before it.

use super::families::{CacheWrite, Copy, Put, Rope};
use super::steps::Steps;
use crate::DType;
use crate::bridge::Op;

pub(super) fn fuse_at(steps: &mut Steps<'_>, at: usize) -> Option<()> {
    let device = steps.get(at)?.device;
    let Put { values, indices, out, axis: 2, along: 1 } = Put::of(steps.get(at)?)? else {
        return None;
    };
    let (&[_, _, _, features], &[_, 1, _, 1]) = (&out.layout.shape[..], &indices.layout.shape[..])
    else {
        return None;
    };
    let mut fused = CacheWrite {
        x: values,
        positions: None,
        frequencies: None,
        rows: indices,
        out,
        interleaved: 0,
    };
    let mut makers = vec![at];
    if let Some((cast_at, cast)) = steps.sole_maker(&fused.x, at)
        && let Some(Copy { x, .. }) = Copy::of(cast)
        && x.layout.shape == fused.x.layout.shape
    {
        fused.x = x;
        makers.push(cast_at);
    }
    if let Some((rope_at, rope)) = steps.sole_maker(&fused.x, *makers.last()?)
        && let Some(Rope { x, positions, frequencies, interleaved, .. }) = Rope::of(rope)
    {
        fused = CacheWrite {
            x,
            positions: Some(positions),
            frequencies: Some(frequencies),
            interleaved,
            ..fused
        };
        makers.push(rope_at);
    }
    let has_kernel = fused.x.dtype == DType::Float32
        && matches!(fused.out.dtype, DType::Float32 | DType::Float16 | DType::BFloat16)
        && features % 2 == 0;
    let (out, step) = (fused.out.clone(), fused.step(Op::CacheWrite, device));
    let is_free = makers[1..].iter().all(|&maker| steps.can_move(maker, at))
        && step.reads().all(|input| !steps.may_overlap(input, &out));
    // SAFETY: the parts are those of a rope, a cast and a put, in the dtypes that the family takes.
    if makers.len() > 1 && has_kernel && is_free && unsafe { steps.is_worth_fusing(&step) } {
        makers.iter().for_each(|&maker| _ = steps.set(maker, None));
        steps.set(at, Some(step));
    }
    Some(())
}
