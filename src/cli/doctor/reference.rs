//! The ops in float64, written to be plainly right. They share no code with the kernels.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

/// Row-major.
#[derive(Clone)]
pub(super) struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// The offset of every position, in row-major order.
pub(super) fn offsets(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    let mut offsets = vec![0; usize::from(!shape.contains(&0))];
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        // Each step along an axis repeats the block of the axes inside it, one stride further on.
        let block = offsets.len();
        offsets.resize(block * size, 0);
        let mut at = block;
        while at < offsets.len() {
            offsets[at] = offsets[at - block] + stride;
            at += 1;
        }
    }
    offsets
}

/// The shape that both broadcast to.
fn common_shape(a: &[usize], b: &[usize]) -> Vec<usize> {
    let size = |shape: &[usize], back| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let merged = |back| if size(a, back) == 1 { size(b, back) } else { size(a, back) };
    (1..=a.len().max(b.len())).rev().map(merged).collect()
}

impl Array {
    fn strides(&self) -> Vec<isize> {
        (1..=self.shape.len())
            .map(|next| self.shape[next..].iter().product::<usize>() as isize)
            .collect()
    }

    fn gather(&self, shape: Vec<usize>, strides: &[isize]) -> Self {
        let values = offsets(&shape, strides).iter().map(|&at| self.values[at as usize]).collect();
        Self { shape, values }
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        let mut strides = vec![0; shape.len() - self.shape.len()];
        let own = self.strides().into_iter().zip(&self.shape);
        strides.extend(own.map(|(stride, &size)| if size == 1 { 0 } else { stride }));
        self.gather(shape.to_vec(), &strides)
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        let own = self.strides();
        let strides: Vec<_> = axes.iter().map(|&axis| own[axis]).collect();
        self.gather(axes.iter().map(|&axis| self.shape[axis]).collect(), &strides)
    }

    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        Self { shape: self.shape.clone(), values: self.values.iter().map(|&x| f(x)).collect() }
    }

    pub fn zip(&self, other: &Self, f: impl Fn(f64, f64) -> f64) -> Self {
        let shape = common_shape(&self.shape, &other.shape);
        let (a, b) = (self.broadcast_to(&shape).values, other.broadcast_to(&shape).values);
        Self { shape, values: a.iter().zip(b).map(|(&a, b)| f(a, b)).collect() }
    }

    /// Applies `f` to each group of elements that differ only along `axes`, which move to the end.
    fn groups(&self, axes: &[usize], f: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        let kept: Vec<_> = (0..self.shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let moved = self.permute(&[&kept, axes].concat());
        let (shape, group) = moved.shape.split_at(kept.len());
        let length: usize = group.iter().product();
        let rows =
            (0..shape.iter().product()).map(|row: usize| &moved.values[row * length..][..length]);
        Self { shape: shape.to_vec(), values: rows.flat_map(f).collect() }
    }

    pub fn reduce(&self, axes: &[usize], keepdims: bool, f: impl Fn(&[f64]) -> f64) -> Self {
        let mut result = self.groups(axes, |group| vec![f(group)]);
        if keepdims {
            result.shape.clone_from(&self.shape);
            axes.iter().for_each(|&axis| result.shape[axis] = 1);
        }
        result
    }

    /// Replaces each row along `axis` with the `length` values that `f` makes of it.
    pub fn rows(&self, axis: usize, length: usize, f: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        let mut result = self.groups(&[axis], f);
        let mut order: Vec<_> = (0..result.shape.len()).collect();
        order.insert(axis, result.shape.len());
        result.shape.push(length);
        result.permute(&order)
    }

    pub fn take(&self, indices: &Self, axis: usize) -> Self {
        let size = self.shape[axis] as f64;
        let pick = |row: &[f64]| {
            indices.values.iter().map(|&i| row[i.rem_euclid(size) as usize]).collect()
        };
        let mut result = self.rows(axis, indices.values.len(), pick);
        result.shape.splice(axis..=axis, indices.shape.iter().copied());
        result
    }

    pub fn take_along(&self, indices: &Self, axis: usize) -> Self {
        let size = self.shape[axis];
        let (mut lines, mut strides, mut stride) = (self.shape.clone(), Vec::new(), 1);
        lines[axis] = 1;
        for &size in self.shape.iter().rev() {
            strides.insert(0, stride);
            stride *= size as isize;
        }
        let starts = offsets(&lines, &strides).into_iter().map(|start| start as f64).collect();
        let at =
            |start: f64, index: f64| start + index.rem_euclid(size as f64) * strides[axis] as f64;
        Self { shape: lines, values: starts }.zip(indices, at).map(|at| self.values[at as usize])
    }

    /// A copy in which the elements that `take` reads of such an array are `values`, of which later ones count.
    pub fn put(&self, values: &Self, take: impl FnOnce(Self) -> Self) -> Self {
        let numbers = (0..self.values.len()).map(|number| number as f64).collect();
        let targets = take(Self { shape: self.shape.clone(), values: numbers });
        let mut result = self.clone();
        for (&target, value) in
            targets.values.iter().zip(values.broadcast_to(&targets.shape).values)
        {
            result.values[target as usize] = value;
        }
        result
    }

    /// Each block of the axes from `axis` on, followed by the same block of `other`.
    pub fn concat(&self, other: &Self, axis: usize) -> Self {
        let blocks: usize = self.shape[..axis].iter().product();
        let block = |array: &Self, number: usize| {
            let length = array.values.len() / blocks;
            array.values[number * length..][..length].to_vec()
        };
        let mut shape = self.shape.clone();
        shape[axis] += other.shape[axis];
        Self {
            shape,
            values: (0..blocks).flat_map(|i| [block(self, i), block(other, i)].concat()).collect(),
        }
    }

    pub fn matmul(&self, other: &Self) -> Self {
        let split = |array: &Self, as_vector: fn(usize) -> [usize; 2]| match array.shape[..] {
            [ref batch @ .., rows, columns] => (batch.to_vec(), [rows, columns]),
            _ => (Vec::new(), as_vector(array.values.len())),
        };
        let ((a_batch, [m, k]), (b_batch, [_, n])) =
            (split(self, |k| [1, k]), split(other, |k| [k, 1]));
        let mut shape = common_shape(&a_batch, &b_batch);
        let spread = |array: &Self, batch: &[usize], size: usize| {
            let flat = Self { shape: [batch, &[size]].concat(), values: array.values.clone() };
            flat.broadcast_to(&[&shape[..], &[size]].concat()).values
        };
        let (a, b) = (spread(self, &a_batch, m * k), spread(other, &b_batch, k * n));
        let mut values = vec![0.0; shape.iter().product::<usize>() * m * n];
        let mut part = vec![0.0; n];
        for (row, sums) in values.chunks_mut(n.max(1)).enumerate() {
            for step in 0..k {
                let right = &b[(row / m * k + step) * n..][..n];
                part.iter_mut().zip(right).for_each(|(sum, b)| *sum += a[row * k + step] * b);
                // In parts, so that a long sum is accurate enough to judge float64 kernels.
                if step % 512 == 511 || step + 1 == k {
                    sums.iter_mut()
                        .zip(&mut part)
                        .for_each(|(sum, part)| *sum += std::mem::take(part));
                }
            }
        }
        shape.extend((self.shape.len() > 1).then_some(m));
        shape.extend((other.shape.len() > 1).then_some(n));
        Self { shape, values }
    }
}

/// One step of Neumaier's compensated sum, since float64 kernels are checked too.
fn add_term((total, lost): (f64, f64), x: f64) -> (f64, f64) {
    let (large, small) = if total.abs() >= x.abs() { (total, x) } else { (x, total) };
    (total + x, lost + ((large - (total + x)) + small))
}

fn total_of((total, lost): (f64, f64)) -> f64 {
    if total.is_finite() { total + lost } else { total }
}

pub(super) fn sum(values: &[f64]) -> f64 {
    total_of(values.iter().copied().fold((0.0, 0.0), add_term))
}

pub(super) fn mean(values: &[f64]) -> f64 {
    sum(values) / values.len() as f64
}

/// NaN first, then larger values.
fn descending(a: f64, b: f64) -> Ordering {
    b.partial_cmp(&a).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

/// Positions from the largest value down, equal ones in order.
pub(super) fn ranking(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&a, &b| descending(values[a], values[b]));
    order
}

/// Positions from the smallest value up, with NaN last, and equal ones in order.
pub(super) fn rising(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&a, &b| descending(values[b], values[a]));
    order
}

pub(super) fn argmin(values: &[f64]) -> usize {
    argmax(&values.iter().map(|x| -x).collect::<Vec<_>>())
}

pub(super) fn argmax(values: &[f64]) -> usize {
    (0..values.len()).min_by(|&a, &b| descending(values[a], values[b])).unwrap_or(0)
}

pub(super) fn max(values: &[f64]) -> f64 {
    values.get(argmax(values)).copied().unwrap_or(f64::NAN)
}

pub(super) fn min(values: &[f64]) -> f64 {
    -max(&values.iter().map(|x| -x).collect::<Vec<_>>())
}

fn shifted_exps(row: &[f64]) -> (f64, Vec<f64>) {
    let top = max(row);
    (top, row.iter().map(|x| (x - top).exp()).collect())
}

pub(super) fn softmax(row: &[f64]) -> Vec<f64> {
    let (_, exps) = shifted_exps(row);
    let total = sum(&exps);
    exps.iter().map(|e| e / total).collect()
}

pub(super) fn log_softmax(row: &[f64]) -> Vec<f64> {
    let (top, exps) = shifted_exps(row);
    let log_total = sum(&exps).ln();
    row.iter().map(|x| x - top - log_total).collect()
}

pub(super) fn norm(row: &[f64], centred: bool, eps: f64) -> Vec<f64> {
    let less_mean = |row: &[f64]| {
        let centre = if centred { mean(row) } else { 0.0 };
        row.iter().map(|x| x - centre).collect::<Vec<_>>()
    };
    // A power of two scales exactly, and keeps the squares of huge values finite.
    let scale = if row.iter().any(|x| x.abs() > 1e100) { 2_f64.powi(-600) } else { 1.0 };
    let (row, eps) = (&Vec::from_iter(row.iter().map(|x| x * scale)), eps * scale * scale);
    // The second subtraction takes out the rounding error of the first mean.
    let row = less_mean(&less_mean(row));
    let squares: Vec<_> = row.iter().map(|x| x * x).collect();
    let spread = (mean(&squares) + eps).sqrt();
    row.iter().map(|x| x / spread).collect()
}

/// What attention has beside its three tensors and its scale.
#[derive(Default)]
pub(super) struct Extras<'a> {
    /// It is added to the scores. A key whose score is then -inf is left out.
    pub bias: Option<&'a Array>,
    pub lengths: Option<&'a Array>,
    pub sinks: Option<&'a Array>,
    /// With causal, its right side is 0.
    pub window: [Option<usize>; 2],
    pub softcap: Option<f64>,
}

pub(super) fn attention([q, k, v]: [&Array; 3], scale: f64, extras: Extras<'_>) -> Array {
    let Extras { bias, lengths, sinks, window: [left, right], softcap } = extras;
    let (heads, queries, keys, size) = (q.shape[1], q.shape[2], v.shape[2], v.shape[3]);
    let shared = (0..heads).map(|head| (head * k.shape[1] / heads) as f64).collect();
    let shared = Array { shape: vec![heads], values: shared };
    let (k, v) = (k.take(&shared, 1), v.take(&shared, 1));
    let mut scores = q.matmul(&k.permute(&[0, 1, 3, 2])).map(|score| score * scale);
    if let Some(cap) = softcap {
        scores = scores.map(|score| cap * libm::tanh(score / cap));
    }
    if let Some(bias) = bias {
        scores = scores.zip(bias, |score, bias| score + bias);
    }
    let mut values = Vec::new();
    for row in 0..q.shape[0] * heads * queries {
        let scores = &scores.values[row * keys..][..keys];
        let length = lengths
            .map_or(keys, |all| all.values[row / queries / heads % all.values.len()] as usize);
        let ahead = |key: usize| (key + queries) as isize - (row % queries + length) as isize;
        let is_within = |distance: isize, bound: Option<usize>| {
            bound.is_none_or(|bound| distance <= bound as isize)
        };
        let in_sight =
            |key| key < length && is_within(ahead(key), right) && is_within(-ahead(key), left);
        let seen: Vec<_> =
            (0..keys).filter(|&key| in_sight(key) && scores[key] != f64::NEG_INFINITY).collect();
        let sink = sinks.map(|sinks| sinks.values[row / queries % heads]);
        let weights = softmax(&Vec::from_iter(seen.iter().map(|&key| scores[key]).chain(sink)));
        values.extend((0..size).map(|column| {
            let value = |key: usize| v.values[(row / queries * keys + key) * size + column];
            sum(&seen
                .iter()
                .zip(&weights)
                .map(|(&key, weight)| weight * value(key))
                .collect::<Vec<_>>())
        }));
    }
    Array { shape: vec![q.shape[0], heads, queries, size], values }
}

/// `x` rounded to `digits` significant bits, ties to even, in a format whose normal numbers have
/// the powers of two from `1 - highest` to `highest`.
pub(super) fn round(x: f64, digits: i32, highest: i32) -> f64 {
    if !x.is_finite() || x == 0.0 || digits == f64::MANTISSA_DIGITS as i32 {
        return x;
    }
    let power_of_two = |power: i32| f64::from_bits(((1023 + power) as u64) << 52);
    let own_power = (x.abs().to_bits() >> 52) as i32 - 1023;
    let unit = power_of_two(own_power.max(1 - highest) + 1 - digits);
    let rounded = (x / unit).round_ties_even() * unit;
    if rounded.abs() >= power_of_two(highest + 1) { x * f64::INFINITY } else { rounded }
}

/// As [`round`], for float8_e4m3fn. It uses the exponent that IEEE keeps for infinity, and saturates.
pub(super) fn round_to_e4m3(x: f64) -> f64 {
    let rounded = if x.abs() < 1.0 { round(x, 4, 7) } else { round(x, 4, 8) };
    rounded.clamp(-448.0, 448.0)
}

/// A whole number, wrapped into the range of an integer dtype. The ends of 64-bit ranges are
/// rounded to a float64, so a number that is past the top only by that rounding stays.
pub(super) fn wrap(x: f64, range: RangeInclusive<i128>) -> f64 {
    let (low, high) = range.into_inner();
    if x == high as f64 { x } else { ((x as i128 - low).rem_euclid(high - low + 1) + low) as f64 }
}

/// The quotient, rounded down, and the remainder, as Python's `divmod` gives them.
pub(super) fn divmod(a: f64, b: f64) -> (f64, f64) {
    match a % b {
        rest if b == 0.0 => (a / b, rest),
        rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => {
            (((a - rest) / b).round() - 1.0, rest + b)
        }
        rest => (((a - rest) / b).round(), rest),
    }
}

pub(super) fn cumulative_sum(row: &[f64]) -> Vec<f64> {
    let add = |state: &mut (f64, f64), &x: &f64| {
        *state = add_term(*state, x);
        Some(total_of(*state))
    };
    row.iter().scan((0.0, 0.0), add).collect()
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub(super) fn relu(x: f64) -> f64 {
    if x < 0.0 { 0.0 } else { x }
}

pub(super) fn silu(x: f64) -> f64 {
    x * sigmoid(x)
}

pub(super) fn gelu(x: f64) -> f64 {
    x * (libm::erfc(-x / std::f64::consts::SQRT_2) / 2.0)
}

pub(super) fn gelu_tanh(x: f64) -> f64 {
    let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3));
    x * ((1.0 + inner.tanh()) / 2.0)
}
