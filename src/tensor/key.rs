//! Indexing a tensor by integers and ranges, as `x[0, :, 1:3]` does in Python.

use std::ops::{
    Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use self::sealed::{Part, Parts, Pick};
use super::Tensor;
use super::layout::Tuple;
use super::spellings::sealed::Integer;
use crate::Result;
use crate::error::{bail, named};

/// What [`Tensor::i`] takes: an integer, a range of `usize`, or a tuple of up to six of those for the
/// first axes. An integer may count from the end, and removes its axis.
///
/// ```
/// let x = anydevice::Tensor::new([[1, 2, 3], [4, 5, 6]], "cpu")?;
/// assert_eq!(x.i((.., -1))?.to_vec::<i32>()?, [3, 6]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a tensor cannot be indexed by `{Self}`",
    note = "pass integers and ranges, as in `(0, .., 1..3)`; `take` takes a tensor of indices"
)]
pub trait Key: Parts {}

mod sealed {
    use std::ops::Bound;

    #[derive(Debug)]
    pub enum Pick {
        Position(i128),
        Range(Bound<usize>, Bound<usize>),
    }

    /// What a key has for one axis.
    pub trait Part {
        fn pick(self) -> Pick;
    }

    pub trait Parts {
        fn picks(self) -> impl AsRef<[Pick]>;
    }
}

impl<I: Integer> Part for I {
    fn pick(self) -> Pick {
        Pick::Position(self.widen())
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl Part for $range {
            fn pick(self) -> Pick {
                Pick::Range(self.start_bound().cloned(), self.end_bound().cloned())
            }
        }
    )*};
}

ranges!(RangeFull, Range<usize>, RangeFrom<usize>, RangeTo<usize>);
ranges!(RangeInclusive<usize>, RangeToInclusive<usize>);

impl<P: Part> Key for P {}
impl<P: Part> Parts for P {
    fn picks(self) -> impl AsRef<[Pick]> {
        [self.pick()]
    }
}

macro_rules! tuples {
    ($(($($part:ident $position:tt)*))*) => {$(
        impl<$($part: Part),*> Key for ($($part,)*) {}
        impl<$($part: Part),*> Parts for ($($part,)*) {
            fn picks(self) -> impl AsRef<[Pick]> {
                [$(self.$position.pick()),*]
            }
        }
    )*};
}

tuples!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5));

impl Tensor {
    /// The view that Python writes as `x[key]`. Unlike there, a range must lie within its axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2, 3], [4, 5, 6]], "cpu")?;
    /// assert_eq!(x.i((1, ..2))?.to_vec::<i32>()?, [4, 5]);
    /// assert_eq!(x.i(1..)?.shape(), [1, 3]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the key has more parts than the tensor has axes, or a part is out of range.
    #[doc(alias("index", "get"))]
    pub fn i(&self, key: impl Key) -> Result<Self> {
        named("i", || self.picked(key.picks().as_ref()))
    }

    fn picked(&self, picks: &[Pick]) -> Result<Self> {
        if picks.len() > self.ndim() {
            bail!(Index, "shape {} has fewer than {} axes", Tuple(self.shape()), picks.len());
        }
        let mut layout = self.layout().clone();
        for (axis, pick) in picks.iter().enumerate().rev() {
            match *pick {
                Pick::Position(index) => {
                    layout.slice(axis, self.position(axis, index)?, 1, 1);
                    layout.remove_axis(axis);
                }
                Pick::Range(start, end) => {
                    let range = self.span(axis, (start, end))?;
                    layout.slice(axis, range.start, range.len(), 1);
                }
            }
        }
        Ok(self.with_layout(layout))
    }
}
