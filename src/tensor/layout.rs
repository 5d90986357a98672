//! Shapes and strides, apart from any memory.

use smallvec::SmallVec;

use crate::Result;
use crate::error::bail;
pub(crate) use crate::types::shape::{MAX_DIMS, Tuple};

/// One value per axis.
pub(crate) type Dims<T> = SmallVec<[T; 4]>;

/// `value(axis)` for each of `count` axes. For a few, this is several times quicker than collecting.
#[inline(always)]
pub(crate) fn dims<T: Copy + Default>(count: usize, value: impl Fn(usize) -> T) -> Dims<T> {
    let padded = |axis| if axis < count { value(axis) } else { T::default() };
    match count {
        ..=4 => Dims::from_buf_and_len(std::array::from_fn(padded), count),
        _ => (0..count).map(value).collect(),
    }
}

/// Resolves an axis that may count from the end.
pub(crate) fn resolve_axis(axis: isize, shape: &[usize]) -> Result<usize> {
    match resolve_index(axis, shape.len()) {
        Some(axis) => Ok(axis),
        None => bail!(Index, "axis {axis} is out of range for shape {}", Tuple(shape)),
    }
}

/// One bit for each of these axes of `shape`.
pub(crate) fn resolve_axes(axes: &[isize], shape: &[usize]) -> Result<u32> {
    axes.iter().try_fold(0, |mask, &axis| match 1 << resolve_axis(axis, shape)? {
        bit if mask & bit == 0 => Ok(mask | bit),
        _ => bail!(InvalidArgument, "axes {} name an axis twice", Tuple(axes)),
    })
}

pub(crate) fn resolve_index(index: isize, size: usize) -> Option<usize> {
    usize::try_from(index).ok().or(size.checked_add_signed(index)).filter(|&index| index < size)
}

/// The shape that NumPy's rules stretch both shapes to.
#[inline]
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Dims<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = dims(long.len(), |axis| long[axis]);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// The shape that all of `shapes` broadcast to, or an error that lists them.
#[inline]
pub(crate) fn broadcast_all<'a>(
    shapes: impl Iterator<Item = &'a [usize]> + Clone,
) -> Result<Dims<usize>> {
    match shapes.clone().try_fold(Dims::new(), |all, next| broadcast(&all, next)) {
        Some(shape) => Ok(shape),
        None => {
            let shapes: Vec<_> = shapes.map(|shape| Tuple(shape).to_string()).collect();
            bail!(Shape, "cannot broadcast {}", shapes.join(" with "))
        }
    }
}

/// Fails unless a contiguous tensor can have this shape.
#[inline]
pub(crate) fn check_addressable(shape: &[usize], itemsize: usize) -> Result<()> {
    if shape.len() > MAX_DIMS {
        bail!(Shape, "a shape of {} axes is over the limit of {MAX_DIMS}", shape.len());
    }
    let bytes = shape.iter().fold(itemsize, |bytes, &size| bytes.saturating_mul(size.max(1)));
    if isize::try_from(bytes).is_err() {
        bail!(Overflow, "shape {} is too large to address", Tuple(shape));
    }
    Ok(())
}

/// Where each element lies, in elements from the start of the storage.
///
/// The product of the sizes other than zero, and the distance between any two elements, both fit
/// an `isize` when counted in bytes. Views keep that true, so their arithmetic cannot overflow.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
    pub offset: isize,
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        let (shape, strides) = (&self.shape[..], &self.strides[..]);
        Self {
            shape: dims(shape.len(), |axis| shape[axis]),
            strides: dims(strides.len(), |axis| strides[axis]),
            offset: self.offset,
        }
    }
}

impl Layout {
    /// The row-major layout of `shape`.
    #[inline(always)]
    pub fn contiguous(shape: &[usize], itemsize: usize) -> Result<Self> {
        check_addressable(shape, itemsize)?;
        Ok(Self::row_major(shape))
    }

    /// The row-major layout of a shape that [`check_addressable`] has accepted.
    #[inline(always)]
    pub fn row_major(shape: &[usize]) -> Self {
        let (mut strides, mut stride) = (dims(shape.len(), |_| 0), 1);
        for (place, &size) in strides.iter_mut().zip(shape).rev() {
            *place = stride;
            stride *= size.max(1) as isize;
        }
        Self { shape: dims(shape.len(), |axis| shape[axis]), strides, offset: 0 }
    }

    /// A layout that someone else chose.
    #[inline(always)]
    pub fn strided(shape: &[usize], strides: &[isize], itemsize: usize) -> Result<Self> {
        let (mut bytes, mut reach) = (itemsize, itemsize);
        for (&size, stride) in shape.iter().zip(strides).filter(|&(&size, _)| size != 1) {
            bytes = bytes.saturating_mul(size);
            reach = reach.saturating_add(
                stride.unsigned_abs().saturating_mul(size).saturating_mul(itemsize),
            );
        }
        if bytes == 0 || isize::try_from(bytes).is_err() || shape.len() > MAX_DIMS {
            // Strides mean nothing without elements, and the other two are errors.
            return Self::contiguous(shape, itemsize);
        }
        if isize::try_from(reach).is_err() {
            bail!(Overflow, "strides {} are too large for shape {}", Tuple(strides), Tuple(shape));
        }
        // The stride of an axis of size one means nothing, and producers leave anything there.
        let strides = dims(shape.len(), |axis| if shape[axis] == 1 { 1 } else { strides[axis] });
        Ok(Self { shape: dims(shape.len(), |axis| shape[axis]), strides, offset: 0 })
    }

    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size and stride of each axis along which elements differ, outermost first.
    #[inline]
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(size, _)| size > 1)
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let next = |expected, (size, stride)| (stride == expected).then(|| stride * size as isize);
        self.numel() == 0 || self.steps().rev().try_fold(1, next).is_some()
    }

    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        let mut permuted = Self { shape: Dims::new(), strides: Dims::new(), offset: self.offset };
        let mut seen = 0_u32;
        for &axis in axes.iter().take(MAX_DIMS + 1) {
            let axis = resolve_axis(axis, &self.shape)?;
            seen |= 1 << axis;
            permuted.shape.push(self.shape[axis]);
            permuted.strides.push(self.strides[axis]);
        }
        if axes.len() != self.shape.len() || seen.count_ones() as usize != axes.len() {
            let (axes, shape) = (Tuple(axes), Tuple(&self.shape));
            bail!(Shape, "axes {axes} must name each axis of shape {shape} once");
        }
        Ok(permuted)
    }

    /// Keeps `count` positions along `axis`, `step` apart, all of which must be in range.
    pub fn slice(&mut self, axis: usize, first: usize, count: usize, step: isize) {
        self.shape[axis] = count;
        if self.numel() > 0 {
            self.offset += first as isize * self.strides[axis];
        }
        if count > 1 {
            self.strides[axis] *= step;
        }
    }

    /// This layout's elements, repeated to fill `shape` by NumPy's rules.
    pub fn broadcast_to(&self, shape: &[usize], itemsize: usize) -> Result<Self> {
        let mut layout = Self { offset: self.offset, ..Self::contiguous(shape, itemsize)? };
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        let mut fits = self.shape.len() <= shape.len();
        for (size, stride) in shape.iter().zip(&mut layout.strides).rev() {
            let (old_size, old_stride) = axes.next().unwrap_or((&1, &0));
            fits &= old_size == size || *old_size == 1;
            *stride = if old_size == size { *old_stride } else { 0 };
        }
        if !fits {
            bail!(Shape, "cannot broadcast {} to {}", Tuple(&self.shape), Tuple(shape));
        }
        Ok(layout)
    }

    /// Turns it into the layout of its elements' bytes, which has one more axis.
    pub fn split_into_bytes(&mut self, itemsize: usize) {
        self.offset *= itemsize as isize;
        self.strides.iter_mut().for_each(|stride| *stride *= itemsize as isize);
        self.shape.push(itemsize);
        self.strides.push(1);
    }

    /// Adds an axis of size one.
    pub fn insert_axis(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 1);
    }

    /// Removes an axis of size one.
    pub fn remove_axis(&mut self, axis: usize) {
        self.shape.remove(axis);
        self.strides.remove(axis);
    }

    /// The same elements in the same order with the shape of `target`, a contiguous layout of as
    /// many elements, if strides can describe that.
    pub fn reshape(&self, mut target: Self) -> Option<Self> {
        target.offset = self.offset;
        if self.numel() == 0 {
            return Some(target);
        }
        let mut steps = self.steps().rev();
        // A run of evenly spaced elements that no new axis has yet claimed.
        let (mut left, mut stride) = (1, 1);
        for (&size, new_stride) in target.shape.iter().zip(&mut target.strides).rev() {
            while left % size != 0 {
                let (next_size, next_stride) = steps.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left as isize {
                    return None;
                }
                left *= next_size;
            }
            *new_stride = stride;
            stride *= size as isize;
            left /= size;
        }
        Some(target)
    }
}
