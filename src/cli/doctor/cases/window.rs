//! Convolution and pooling.

use super::matrix::{ACTIVATIONS, tolerance};
use super::{Case, Shape};
use crate::Tensor;
use crate::bridge::Op;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::Values;
use crate::ops::{self, ConvOptions, PoolOptions};

/// The stride, the dilation, and the padding before and after, which all axes share.
type Steps = [usize; 4];

/// Applies `f` to each result's filter and window, which has `read` channels and `None` for padding.
fn windows(
    x: &Array,
    [filters, read]: [usize; 2],
    kernel: &[usize],
    [stride, dilation, before, after]: Steps,
    f: impl Fn(usize, &[Option<f64>]) -> f64,
) -> Array {
    let (channels, sizes) = (x.shape[1], &x.shape[2..]);
    let count = |(size, taps)| (size + before + after - (taps - 1) * dilation - 1) / stride + 1;
    let steps: Vec<usize> = sizes.iter().zip(kernel).map(count).collect();
    let [plane, taps, outputs] = [sizes, kernel, &steps].map(|s| s.iter().product::<usize>());
    let offset = |mut output: usize, mut tap: usize| {
        let (mut offset, mut pitch) = (0, 1);
        for axis in (0..sizes.len()).rev() {
            let at = output % steps[axis] * stride + tap % kernel[axis] * dilation;
            offset += pitch * at.checked_sub(before).filter(|&at| at < sizes[axis])?;
            (output, tap, pitch) = (output / steps[axis], tap / kernel[axis], pitch * sizes[axis]);
        }
        Some(offset)
    };
    let offsets: Vec<_> = (0..outputs * taps).map(|i| offset(i / taps, i % taps)).collect();
    let (mut values, mut window) = (Vec::new(), Vec::new());
    for (image, filter) in (0..x.shape[0] * filters).map(|i| (i / filters, i % filters)) {
        let first = image * channels + filter / (filters * read / channels) * read;
        for offsets in offsets.chunks(taps) {
            window.clear();
            for plane in x.values[first * plane..].chunks(plane).take(read) {
                window.extend(offsets.iter().map(|at| at.map(|at| plane[at])));
            }
            values.push(f(filter, &window));
        }
    }
    Array { shape: [&[x.shape[0], filters], &*steps].concat(), values }
}

pub(super) fn convolutions(cases: &mut Vec<Case>) {
    let rows: [(Shape, Shape, Steps); 15] = [
        (&[1, 1, 1], &[1, 1, 1], [1, 1, 0, 0]),
        (&[0, 2, 5], &[3, 2, 2], [1, 1, 0, 0]),
        (&[2, 3, 150], &[7, 3, 3], [1, 1, 1, 1]),
        (&[1, 4, 21], &[6, 2, 3], [2, 3, 9, 0]),
        (&[2, 5, 9], &[5, 1, 4], [1, 1, 3, 0]),
        (&[2, 3, 7, 19], &[6, 1, 3, 2], [2, 2, 1, 2]),
        (&[1, 1, 6, 5], &[9, 1, 2, 3], [1, 1, 0, 3]),
        (&[2, 6, 9, 11], &[4, 3, 3, 3], [2, 1, 1, 1]),
        (&[1, 8, 3, 3], &[70, 8, 1, 1], [5, 1, 0, 0]),
        (&[1, 2, 20, 21], &[2, 2, 20, 20], [1, 1, 0, 1]),
        (&[1, 45, 4, 4], &[200, 45, 3, 3], [1, 1, 0, 0]),
        (&[1, 3, 14, 14], &[12, 3, 3, 3], [1, 1, 1, 1]),
        (&[1, 2, 13, 69], &[13, 2, 3, 3], [2, 1, 1, 1]),
        (&[1, 2, 5, 71], &[2, 1, 3, 3], [2, 1, 1, 1]),
        (&[2, 3, 41, 43], &[3, 1, 3, 3], [1, 1, 1, 1]),
    ];
    for (number, (x, weight, steps)) in rows.into_iter().enumerate() {
        let ([stride, dilation, before, after], groups) = (steps, x[1] / weight[1]);
        let ((activation, f), has_bias) = (ACTIVATIONS[number % 4], number % 3 != 1);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            let options = ConvOptions::default().stride(stride).dilation(dilation).groups(groups);
            let mut options = options.uneven_padding(before, after).bias(has_bias.then(|| &x[2]));
            options.last.activation = activation;
            ops::conv::run_conv(&x[0], &x[1], options, out)
        };
        let expect = move |x: &[Array]| {
            windows(&x[0], [weight[0], weight[1]], &weight[2..], steps, |filter, window| {
                let terms = window.iter().zip(&x[1].values[filter * window.len()..]);
                let sum: f64 = terms.map(|(x, weight)| x.unwrap_or(0.0) * weight).sum();
                f(if has_bias { sum + x[2].values[filter] } else { sum })
            })
        };
        let mut case = Case::new(Op::Conv, &[x, weight, &weight[..1]], run, expect);
        // With weights of both signs, large inputs would cancel and leave only their rounding errors.
        if before + after > 0 {
            (case.inputs[1].tame, case.inputs[1].values) = (true, Values::Between(0, 4));
        }
        let (detail, terms) =
            (format!("with {steps:?} and {activation:?}"), weight[1..].iter().product());
        cases.push(Case { detail, tolerance: tolerance(terms), brief: true, ..case });
    }
}

pub(super) fn pools(cases: &mut Vec<Case>) {
    let rows: [(Shape, Shape, Steps); 5] = [
        (&[0, 2, 4], &[2], [2, 1, 0, 0]),
        (&[2, 3, 37], &[3], [1, 1, 2, 1]),
        (&[2, 2, 9, 40], &[3, 3], [2, 1, 1, 1]),
        (&[1, 5, 7, 6], &[7, 2], [3, 1, 0, 0]),
        (&[2, 3, 41, 43], &[2, 2], [1, 1, 0, 1]),
    ];
    for op in [Op::MaxPool, Op::AvgPool] {
        for (x, kernel, steps @ [stride, _, before, after]) in rows {
            let options =
                PoolOptions::new(kernel.to_vec()).stride(stride).uneven_padding(before, after);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::pool::run_pool(op, &x[0], &options, out)
            };
            let fold = move |_, window: &[Option<f64>]| {
                let values = window.iter().flatten().copied();
                let larger = |a: f64, b: f64| if b.is_nan() || b > a { b } else { a };
                match op {
                    Op::MaxPool => values.fold(f64::NEG_INFINITY, larger),
                    _ => values.sum::<f64>() / window.len() as f64,
                }
            };
            let expect = move |given: &[Array]| windows(&given[0], [x[1], 1], kernel, steps, fold);
            let case = Case::new(op, &[x], run, expect);
            let terms = kernel.iter().product();
            let tolerance = if op == Op::AvgPool { tolerance(terms) } else { case.tolerance };
            let detail = format!("of {kernel:?} with {steps:?}");
            cases.push(Case { detail, tolerance, brief: true, ..case });
        }
    }
}
