//! Whether strided tensors share memory.

use super::layout::Dims;
use super::{Tensor, TensorRef};

/// Past this many steps, the search gives up and calls it an overlap.
const SEARCH_STEPS: usize = 1 << 16;

impl Tensor {
    /// Whether any byte belongs to both.
    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.view().overlaps(other.view())
    }
}

impl TensorRef<'_> {
    /// Whether each position of `self`, broadcast to the shape of `out`, is that position of `out`.
    pub(crate) fn coincides_with(self, out: Self) -> bool {
        self.location == out.location
            && self.device() == out.device()
            && self.dtype == out.dtype
            && self.layout.steps().eq(out.layout.steps())
    }

    /// The offsets of its first and last byte in their buffer, if it has any.
    #[inline(always)]
    pub(crate) fn byte_range(self) -> (usize, usize) {
        let itemsize = self.dtype.itemsize();
        let start = self.location.offset;
        let (mut first, mut last) = (start, start + (itemsize - 1));
        for (size, stride) in self.layout.steps() {
            let span = (size - 1) * stride.unsigned_abs() * itemsize;
            match stride < 0 {
                true => first = first.saturating_sub(span),
                false => last = last.saturating_add(span),
            }
        }
        (first, last)
    }

    /// Whether two positions may be the same memory, as in a broadcast view.
    #[inline]
    pub(super) fn overlaps_itself(self) -> bool {
        if self.layout.is_contiguous() {
            return false;
        }
        let mut steps: Dims<_> =
            self.layout.steps().map(|(size, stride)| (stride.unsigned_abs(), size)).collect();
        steps.sort_unstable();
        let clear = |reach, (stride, size)| (stride > reach).then(|| reach + stride * (size - 1));
        steps.into_iter().try_fold(0, clear).is_none()
    }

    /// Whether any byte belongs to both. Views that interleave, such as even and odd columns, don't.
    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        let ((first, last), (other_first, other_last)) = (self.byte_range(), other.byte_range());
        let apart =
            last < other_first || other_last < first || self.numel() == 0 || other.numel() == 0;
        !apart
            && self.location.buffer == other.location.buffer
            && self.meets(other, other_last - first)
    }

    /// `distance` is from our first byte to their last.
    fn meets(self, other: Self, distance: usize) -> bool {
        // Stepping up from our first byte and down from their last, the two must meet.
        let mut terms = Vec::new();
        for view in [self, other] {
            let itemsize = view.dtype.itemsize();
            terms.push((1, itemsize - 1));
            let steps = view.layout.steps().filter(|&(_, stride)| stride != 0);
            terms.extend(steps.map(|(size, stride)| (stride.unsigned_abs() * itemsize, size - 1)));
        }
        terms.sort_unstable_by(|a, b| b.cmp(a));
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        can_sum_to(distance, &terms, &mut { SEARCH_STEPS })
    }
}

/// Whether `target` is a sum of the terms' strides, each taken up to its count. Largest come first.
fn can_sum_to(target: usize, terms: &[(usize, usize)], steps_left: &mut usize) -> bool {
    let Some((&(stride, count), rest)) = terms.split_first() else {
        return target == 0;
    };
    let reach: usize = rest.iter().map(|(stride, count)| stride * count).sum();
    let fewest = target.saturating_sub(reach).div_ceil(stride);
    (fewest..=count.min(target / stride)).any(|taken| {
        *steps_left = steps_left.saturating_sub(1);
        *steps_left == 0 || can_sum_to(target - taken * stride, rest, steps_left)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_views_overlap_exactly_when_they_hold_a_common_element() {
        let base = Tensor::from_vec((0..504).collect::<Vec<i32>>(), [7, 8, 9]).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut view = || {
            (0..3).fold(base.clone(), |view, axis| {
                let start = random.usize(..6);
                let step = [-2, -1, 1, 2, 3][random.usize(..5)];
                view.slice(axis, start..random.usize(start + 1..8), step).unwrap()
            })
        };
        let mut outcomes = [0, 0];
        for _ in 0..2000 {
            let (a, b) = (view(), view().permute([2, 0, 1]).unwrap());
            let held = b.to_vec::<i32>().unwrap();
            let shared = a.to_vec::<i32>().unwrap().iter().any(|value| held.contains(value));
            assert_eq!(a.overlaps(&b), shared, "{:?} {:?}", a.0.layout, b.0.layout);
            assert!(!b.view().overlaps_itself());
            outcomes[usize::from(shared)] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
    }
}
