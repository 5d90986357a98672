//! The gated delta rule.

use super::Case;
use crate::Tensor;
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::Values;
use crate::ops::DeltaRuleOptions;
use crate::ops::delta_rule::run_delta_rule;

/// Keys are shrunk by this, so that the state stays bounded.
const SHRINK: f64 = 1.0 / 32.0;

/// Each head's results, and then its last state.
fn recurrence(x: &[Array], [batch, key_heads, heads, length, dk, dv]: [usize; 6]) -> Array {
    let mut values = Vec::new();
    for head in 0..batch * heads {
        let mut state = x[5].values[head * dk * dv..][..dk * dv].to_vec();
        for step in 0..length {
            let (token, keys) =
                (head * length + step, (head / (heads / key_heads) * length + step) * dk);
            let (q, k) = (&x[0].values[keys..][..dk], &x[1].values[keys..][..dk]);
            state.iter_mut().for_each(|value| *value *= x[3].values[token].exp());
            for column in 0..dv {
                let recalled: f64 =
                    (0..dk).map(|row| SHRINK * k[row] * state[row * dv + column]).sum();
                let change = x[4].values[token] * (x[2].values[token * dv + column] - recalled);
                (0..dk).for_each(|row| state[row * dv + column] += SHRINK * k[row] * change);
                let read: f64 = (0..dk).map(|row| q[row] * state[row * dv + column]).sum();
                values.push(read / (dk as f64).sqrt());
            }
        }
        values.extend(state);
    }
    Array { shape: vec![batch, heads, length + dk, dv], values }
}

pub(super) fn all(cases: &mut Vec<Case>) {
    let rows =
        [[1, 1, 1, 1, 1, 1], [1, 1, 2, 0, 3, 4], [2, 2, 4, 5, 7, 83], [1, 1, 2, 150, 64, 20]];
    for sizes @ [batch, key_heads, heads, length, dk, dv] in rows {
        let run = |x: &[Tensor], _: Option<&Tensor>| {
            let (keys, state) = ((&x[1] * SHRINK)?, x[5].copy()?);
            let given = [&x[0], &keys, &x[2], &x[3], &x[4]];
            Tensor::concat([run_delta_rule(given, &state, DeltaRuleOptions::default())?, state], 2)
        };
        let (keys, gates) = ([batch, key_heads, length, dk], [batch, heads, length]);
        let shapes: [&[usize]; 6] =
            [&keys, &keys, &[batch, heads, length, dv], &gates, &gates, &[batch, heads, dk, dv]];
        let mut case = Case::new(Op::DeltaRule, &shapes, run, move |x| recurrence(x, sizes));
        (case.inputs[3].values, case.inputs[4].values) =
            (Values::Between(-1, 0), Values::Between(0, 1));
        case.inputs.iter_mut().for_each(|input| input.tame = true);
        let tolerance = Tolerance::absolute(256.0);
        cases.push(Case { tolerance, takes_out: false, brief: true, ..case });
    }
}
