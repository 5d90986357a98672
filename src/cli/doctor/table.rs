//! The op table: every op, dtype and layout against a float64 reference, on any device.

use super::cases::{Case, Effort, Size};
use super::placed::{self, Placed, Strides};
use super::reference::Array;
use super::values::{Input, Values};
use crate::error::bail;
use crate::graph::{holds, is_unsupported};
use crate::tensor::layout::Tuple;
use crate::text::Quoted;
use crate::{DType, Device, DeviceType, Result, Tensor};

/// How one op did.
pub(crate) struct Outcome {
    pub op: &'static str,
    pub passed: usize,
    /// Whether a case with a result that is not empty has passed.
    pub has_run: bool,
    /// The pairs of a case and a dtype that the device says it cannot run.
    pub unsupported: usize,
    pub failures: Vec<String>,
}

/// Runs the cases of the named ops, or of all if none is named, one op at each step. Cases above
/// the size `largest` are left out, and so are dtypes other than `dtypes`, if that has any.
pub(crate) fn run(
    device: Device,
    largest: Size,
    named: &[String],
    dtypes: &[DType],
) -> Result<impl Iterator<Item = Outcome>> {
    let table = super::cases::table();
    let mut ops: Vec<_> = table.iter().map(|case| case.name).collect();
    ops.dedup();
    if let Some(unknown) = named.iter().find(|name| !ops.contains(&name.as_str())) {
        bail!(InvalidArgument, "unknown op {}; the ops are {}", Quoted(unknown), ops.join(", "));
    }
    ops.retain(|op| named.is_empty() || named.iter().any(|name| name == op));
    Ok(ops.into_iter().map(move |op| {
        let mut outcome =
            Outcome { op, passed: 0, has_run: false, unsupported: 0, failures: Vec::new() };
        for case in table.iter().filter(|case| case.name == op && case.size() <= largest) {
            for dtype in case.dtypes() {
                if !dtypes.is_empty() && !dtypes.contains(&dtype) {
                    continue;
                }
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
    format!("{} {} of {dtype} {}", case.name, case.detail, shapes.join(", "))
}

/// How a case's tensors lie in memory.
#[derive(Clone, Copy)]
struct Layouts {
    /// The inputs take these in turn, as many times over as need be.
    inputs: [Strides; Strides::DISTINCT.len()],
    /// `None` has the op make its own output.
    out: Option<Strides>,
}

/// One draw of a case's inputs, and the layouts that it is tried in.
struct Trial {
    /// The values that take the place of the case's own.
    awkward: Option<Values>,
    layouts: Vec<Layouts>,
}

/// `turn` varies the layouts of the trials that get only one.
fn trials(size: Size, effort: Effort, device: Device, turn: usize) -> Vec<Trial> {
    let all = Strides::DISTINCT;
    let uniform = |strides| Layouts { inputs: [strides; _], out: None };
    let plain = |layouts| Trial { awkward: None, layouts };
    let awkward = |values, layouts| Trial { awkward: Some(values), layouts };
    let mixed = |i: usize| Layouts {
        inputs: std::array::from_fn(|j| all[(i + j) % all.len()]),
        out: Some(all[i * 2 % all.len()]),
    };
    if size == Size::Huge {
        let layouts = [Strides::Contiguous, Strides::Transposed].map(uniform);
        return vec![
            plain(vec![uniform(all[turn % all.len()])]),
            awkward(Values::Constant, layouts.into()),
        ];
    }
    // Only the CPU's kernels write to a misaligned output.
    let misaligned = Layouts {
        inputs: [Strides::Misaligned; _],
        out: (device == Device::CPU).then_some(Strides::Misaligned),
    };
    let mut trials = match effort {
        Effort::Full => vec![
            plain(
                all.map(uniform)
                    .into_iter()
                    .chain((0..all.len()).map(mixed))
                    .chain([misaligned])
                    .collect(),
            ),
            plain(vec![uniform(Strides::Repeated)]),
        ],
        Effort::FewLayouts | Effort::Least => {
            vec![plain(vec![uniform(Strides::Contiguous), mixed(turn)])]
        }
    };
    let kinds = match effort {
        Effort::Least => &Values::AWKWARD[turn / 3 % Values::AWKWARD.len()..][..1],
        Effort::Full | Effort::FewLayouts => &Values::AWKWARD,
    };
    let layouts = (turn..).map(|turn| vec![uniform(all[turn % all.len()])]);
    trials.extend(kinds.iter().zip(layouts).map(|(&values, one)| awkward(values, one)));
    trials
}

/// Whether the device holds the case's inputs and result.
fn holds_tensors(case: &Case, dtype: DType, device: Device) -> Result<bool> {
    let inputs = case.inputs.iter().map(|input| (input.dtype)(dtype));
    let mut dtypes = inputs.chain([(case.result_dtype)(dtype), dtype]);
    dtypes.try_fold(true, |all, dtype| Ok(all && holds(device, dtype)?))
}

fn run_case(case: &Case, dtype: DType, device: Device, outcome: &mut Outcome) -> Result<()> {
    if !holds_tensors(case, dtype, device)? {
        outcome.unsupported += 1;
        return Ok(());
    }
    let tolerance = match device.device_type() {
        DeviceType::Vulkan | DeviceType::MPS => case.tolerance.for_wgpu(case.op),
        _ => case.tolerance,
    };
    for Trial { awkward, layouts } in
        trials(case.size(), case.effort(dtype), device, outcome.passed)
    {
        let repeat = layouts[0].inputs[0] == Strides::Repeated;
        let mut random = fastrand::Rng::with_seed(7);
        let arrays =
            case.inputs.iter().map(|input| input.draw(dtype, awkward, repeat, &mut random));
        let arrays: Vec<Array> = arrays.collect::<Result<_>>()?;
        let expected = (case.reference)(&arrays);
        let on_tensor_cores = device.device_type() == DeviceType::CUDA && dtype.itemsize() == 2;
        let terms = case.rounded_terms.as_ref().filter(|_| on_tensor_cores).map(|of| of(&arrays));
        for Layouts { inputs: input_strides, out: out_strides } in layouts {
            let input_strides = input_strides.into_iter().cycle().take(arrays.len());
            let place = |((input, array), strides): ((&Input, _), _)| {
                Placed::new(array, (input.dtype)(dtype), strides, device).map(Placed::into_view)
            };
            let inputs = case.inputs.iter().zip(&arrays).zip(input_strides.clone()).map(place);
            let inputs: Vec<Tensor> = inputs.collect::<Result<_>>()?;
            let result_dtype = (case.result_dtype)(dtype);
            let found = match out_strides.filter(|_| case.takes_out) {
                None => (case.run)(&inputs, None)
                    .and_then(|result| read_new(&result, result_dtype, device)),
                Some(strides) => Placed::blank(&expected.shape, result_dtype, strides, device)
                    .and_then(|out| (case.run)(&inputs, Some(out.view())).and_then(|_| out.read())),
            };
            match found.and_then(|found| {
                tolerance.compare(&found, &expected, terms.as_ref(), result_dtype)
            }) {
                Ok(()) => {
                    outcome.passed += 1;
                    outcome.has_run |= !expected.values.is_empty();
                }
                Err(error) if is_unsupported(&error) => {
                    outcome.unsupported += 1;
                    return Ok(());
                }
                Err(error) => outcome.failures.push(format!(
                    "{}{}, laid out {:?} to {out_strides:?}: {error}",
                    describe(case, dtype),
                    awkward.map(|values| format!(" of {values:?} values")).unwrap_or_default(),
                    Vec::from_iter(input_strides),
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
