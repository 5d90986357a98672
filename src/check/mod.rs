//! The op table: every op, dtype and layout against a float64 reference, on any device.
//!
//! `anydevice doctor` runs it, and the tests run that.

mod cases;
mod placed;
mod reference;

use self::cases::{Case, Input};
use self::placed::{Placed, Strides};
use self::reference::Array;
use crate::error::bail;
use crate::tensor::layout::Tuple;
use crate::text::Quoted;
use crate::{DType, Device, Result, Tensor};

/// How one op did.
pub(crate) struct Outcome {
    pub op: &'static str,
    pub passed: usize,
    pub failures: Vec<String>,
}

/// Runs the cases of the named ops, or of all if none is named, one op at each step. `quick` leaves
/// out the cases that are large enough to be split among threads or blocks.
pub(crate) fn run(
    device: Device,
    quick: bool,
    named: &[String],
) -> Result<impl Iterator<Item = Outcome>> {
    let table = cases::table();
    let mut ops: Vec<_> = table.iter().map(|case| case.op).collect();
    ops.dedup();
    if let Some(unknown) = named.iter().find(|name| !ops.contains(&name.as_str())) {
        bail!(InvalidArgument, "unknown op {}; the ops are {}", Quoted(unknown), ops.join(", "));
    }
    ops.retain(|op| named.is_empty() || named.iter().any(|name| name == op));
    Ok(ops.into_iter().map(move |op| {
        let mut outcome = Outcome { op, passed: 0, failures: Vec::new() };
        for case in table.iter().filter(|case| case.op == op && !(quick && case.is_large())) {
            for dtype in case.dtypes() {
                if let Err(error) = run_case(case, dtype, device, &mut outcome) {
                    outcome.failures.push(format!("{}: {error}", describe(case, dtype)));
                }
            }
        }
        outcome
    }))
}

fn describe(case: &Case, dtype: DType) -> String {
    let shapes: Vec<_> = case.inputs.iter().map(|input| Tuple(&input.shape).to_string()).collect();
    format!("{} {} of {dtype} {}", case.op, case.detail, shapes.join(", "))
}

fn run_case(case: &Case, dtype: DType, device: Device, outcome: &mut Outcome) -> Result<()> {
    let all = Strides::DISTINCT;
    // Each layout for all inputs with a new output, then a different one for each input and `out`.
    let uniform = all.map(|strides| ([strides; 4], None));
    let mixed = (0..all.len())
        .map(|i| ([0, 1, 2, 3].map(|j| all[(i + j) % all.len()]), Some(all[i * 2 % all.len()])));
    let distinct: Vec<_> = uniform.into_iter().chain(mixed).collect();
    let repeating = vec![([Strides::Repeated; 4], None)];

    for (layouts, repeat) in [(distinct, false), (repeating, true)] {
        let mut random = fastrand::Rng::with_seed(7);
        let arrays = case.inputs.iter().map(|input| input.draw(dtype, repeat, &mut random));
        let arrays: Vec<Array> = arrays.collect::<Result<_>>()?;
        let expected = (case.reference)(&arrays);
        for (input_strides, out_strides) in layouts {
            let place = |((input, array), strides): ((&Input, _), _)| {
                Placed::new(array, input.dtype.unwrap_or(dtype), strides, device)
                    .map(Placed::into_view)
            };
            let inputs = case.inputs.iter().zip(&arrays).zip(input_strides).map(place);
            let inputs: Vec<Tensor> = inputs.collect::<Result<_>>()?;
            let result_dtype = (case.result_dtype)(dtype);
            let found = match out_strides.filter(|_| case.takes_out) {
                None => (case.run)(&inputs, None)
                    .and_then(|result| read_new(&result, result_dtype, device)),
                Some(strides) => Placed::blank(&expected.shape, result_dtype, strides, device)
                    .and_then(|out| (case.run)(&inputs, Some(out.view())).and_then(|_| out.read())),
            };
            match found.and_then(|found| compare(&found, &expected, result_dtype, case.slack)) {
                Ok(()) => outcome.passed += 1,
                Err(error) => outcome.failures.push(format!(
                    "{}, laid out {:?} to {out_strides:?}: {error}",
                    describe(case, dtype),
                    &input_strides[..inputs.len()],
                )),
            }
        }
    }
    Ok(())
}

fn read_new(result: &Tensor, dtype: DType, device: Device) -> Result<Array> {
    if (result.dtype(), result.device()) != (dtype, device) {
        bail!(Kernel, "the result is {result:?}");
    }
    Ok(Array { shape: result.shape().to_vec(), values: placed::download(result)? })
}

/// Allows the rounding of the result, and `8 |expected| + slack` roundings of the arithmetic.
fn compare(found: &Array, expected: &Array, dtype: DType, slack: f64) -> Result<()> {
    if found.shape != expected.shape {
        bail!(Kernel, "the shape is {}, not {}", Tuple(&found.shape), Tuple(&expected.shape));
    }
    let single = f64::from(f32::EPSILON);
    let (stored, arithmetic, smallest, largest) = match dtype {
        DType::Float16 => (0.5_f64.powi(11), single, 0.5_f64.powi(24), 65520.0),
        DType::BFloat16 => (0.5_f64.powi(8), single, 1e-37, 3.39e38),
        DType::Float32 => (0.0, single, 1e-37, f32::MAX.into()),
        DType::Float64 => (0.0, f64::EPSILON, 1e-307, f64::MAX),
        _ => (0.0, 0.0, 0.0, f64::MAX),
    };
    for (index, (&found, &expected)) in found.values.iter().zip(&expected.values).enumerate() {
        let allowed = (stored + 8.0 * arithmetic) * expected.abs() + arithmetic * slack + smallest;
        let agree = match expected.abs() < largest {
            true => (found - expected).abs() <= allowed,
            false => found == expected * f64::INFINITY || (found.is_nan() && expected.is_nan()),
        };
        if !agree {
            bail!(Kernel, "element {index} is {found:?}, not {expected:?}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_comparison_refuses_a_wrong_value() {
        let agree = |found: f64, expected: f64, dtype| {
            let array = |value| Array { shape: vec![], values: vec![value] };
            compare(&array(found), &array(expected), dtype, 0.0).is_ok()
        };
        assert!(agree(1.000_000_1, 1.0, DType::Float32));
        assert!(!agree(1.000_01, 1.0, DType::Float32));
        assert!(!agree(1.01, 1.0, DType::BFloat16));
        assert!(!agree(f64::NAN, 1.0, DType::Float32));
        assert!(!agree(1.0, f64::NAN, DType::Float32));
        assert!(!agree(f64::INFINITY, f64::NEG_INFINITY, DType::Float64));
        assert!(!agree(1e15 + 1.0, 1e15, DType::Int64));
    }
}
