//! The cases of `rope`.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::{Input, Values};
use crate::ops::{self, RopeOptions};
use crate::{DType, Tensor};

fn reference(x: &Array, positions: &Array, frequencies: &[f64], interleaved: bool) -> Array {
    let [batch, heads, length, dim] = [0, 1, 2, 3].map(|axis| x.shape[axis]);
    let positions = positions.broadcast_to(&[batch, length]).values;
    let mut values = x.values.clone();
    for (row, features) in values.chunks_mut(dim).enumerate() {
        let position = positions[row / length / heads * length + row % length];
        for (pair, frequency) in frequencies.iter().enumerate() {
            let (i, j) = if interleaved {
                (2 * pair, 2 * pair + 1)
            } else {
                (pair, pair + frequencies.len())
            };
            let (sine, cosine) = libm::sincos(position * frequency);
            let (first, second) = (features[i], features[j]);
            (features[i], features[j]) =
                (first * cosine - second * sine, second * cosine + first * sine);
        }
    }
    Array { shape: x.shape.clone(), values }
}

pub(super) fn ropes(cases: &mut Vec<Case>) {
    // The shapes of x and of the positions, and the number of pairs.
    let rows: [(Shape, Shape, usize); 7] = [
        (&[1, 1, 1, 2], &[1], 1),
        (&[2, 3, 0, 8], &[0], 4),
        (&[1, 2, 3, 5], &[3], 0),
        (&[2, 5, 7, 64], &[7], 32),
        (&[3, 2, 4, 27], &[3, 4], 11),
        (&[2, 1, 2, 300], &[1, 2], 150),
        (&[1, 9, 130, 32], &[130], 16),
    ];
    for (shape, positions, pairs) in rows {
        for interleaved in [false, true] {
            let options = RopeOptions::default().interleaved(interleaved);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::rope::run_rope([&x[0], &x[1], &x[2]], options, out)
            };
            let expect = move |x: &[Array]| reference(&x[0], &x[1], &x[2].values, interleaved);
            let mut case = Case::new(Op::Rope, &[shape], run, expect);
            // A turn can cancel two large features.
            case.inputs[0].tame = true;
            let (values, dtype): (_, fn(DType) -> DType) =
                (Values::Positions(200_000), |_| DType::Int32);
            case.inputs.push(Input { dtype, values, tame: true, ..Input::new(positions) });
            case.inputs.push(Input { dtype: |_| DType::Float32, ..Input::new(&[pairs]) });
            let detail = format!("with interleaved {interleaved}");
            cases.push(Case { detail, tolerance: Tolerance::absolute(32.0), ..case });
        }
    }
}
