//! Elementwise ops of which each takes the result of the one before.

use super::families;
use super::steps::{Steps, are_same};
use crate::DType;
use crate::bridge::Op;
use crate::graph::step::{Field, Step, View};

// `Link` of cpp/ops/fused.h describes these.
const MOST_LINKS: usize = 4;
const MOST_INPUTS: usize = 3;
const NUMBER: u64 = 3;
const ITSELF: u64 = 4;

#[derive(Default)]
struct Chain {
    inputs: Vec<View>,
    count: usize,
    links: u64,
    numbers: u128,
}

/// The op, the inputs and the output of a unary or binary step of float32.
fn elementwise(step: &Step) -> Option<(Op, &[Field], &View)> {
    let op = step.op().filter(|op| matches!(op.family(), "Unary" | "Binary"))?;
    let (out, inputs) = step.fields.split_last()?;
    Some((op, inputs, out.view().filter(|out| out.dtype == DType::Float32)?))
}

impl Chain {
    /// A step that is a chain already, or the one link of one.
    fn of(step: &Step) -> Option<Self> {
        if let Some(families::Chain { x, y, z, links, first_numbers, last_numbers, .. }) =
            families::Chain::of(step)
        {
            let inputs = [Some(x), y, z].into_iter().flatten().collect();
            let numbers = u128::from(last_numbers) << 64 | u128::from(first_numbers);
            return Some(Self { inputs, count: links.ilog2() as usize / 16 + 1, links, numbers });
        }
        let (op, inputs, _) = elementwise(step)?;
        let x = inputs.iter().find_map(Field::view)?;
        Self { inputs: vec![x.clone()], ..Self::default() }.then(op, inputs, x)
    }

    /// This chain, whose result is `so_far`, followed by an op on `inputs`.
    fn then(mut self, op: Op, inputs: &[Field], so_far: &View) -> Option<Self> {
        let is_so_far = |field: &Field| field.view().is_some_and(|view| are_same(view, so_far));
        let (swapped, mut number) = (!is_so_far(&inputs[0]), 0);
        let other = match inputs.iter().find(|field| !is_so_far(field)) {
            None => ITSELF,
            Some(Field::Scalar(scalar)) => {
                number = scalar.bits as u32;
                NUMBER
            }
            Some(field) => {
                let view = field.view()?;
                let known = self.inputs.iter().position(|input| are_same(input, view));
                self.inputs.extend(known.is_none().then(|| view.clone()));
                known.unwrap_or(self.inputs.len() - 1) as u64
            }
        };
        if self.count == MOST_LINKS || self.inputs.len() > MOST_INPUTS {
            return None;
        }
        self.links |= (op as u64 | other << 8 | u64::from(swapped) << 11) << (16 * self.count);
        self.numbers |= u128::from(number) << (32 * self.count);
        self.count += 1;
        Some(self)
    }
}

/// The step at `at` as the last link of the chain that makes its input `so_far`, and where that chain is.
fn joined(steps: &Steps<'_>, at: usize, so_far: &View) -> Option<(Step, usize)> {
    let (device, (op, inputs, out)) = (steps.get(at)?.device, elementwise(steps.get(at)?)?);
    let (made_at, maker) = steps.sole_maker(so_far, at)?;
    let Chain { inputs, links, numbers, .. } = Chain::of(maker)?.then(op, inputs, so_far)?;
    let is_apart = |input: &View| {
        input.memory != so_far.memory && (are_same(input, out) || !steps.may_overlap(input, out))
    };
    if !(so_far.layout.shape == out.layout.shape
        && steps.can_move(made_at, at)
        && inputs.iter().all(is_apart))
    {
        return None;
    }
    let (mut inputs, first_numbers, last_numbers) =
        (inputs.into_iter(), numbers as u64, (numbers >> 64) as u64);
    let (x, y, z) = (inputs.next()?, inputs.next(), inputs.next());
    let step = families::Chain { x, y, z, out: out.clone(), links, first_numbers, last_numbers }
        .step(Op::Chain, device);
    // SAFETY: each input broadcasts to the output, as it did in its own step.
    unsafe { steps.is_worth_fusing(&step) }.then_some((step, made_at))
}

pub(super) fn fuse_at(steps: &mut Steps<'_>, at: usize) -> Option<()> {
    let (step, made_at) = steps.get(at)?.reads().find_map(|so_far| joined(steps, at, so_far))?;
    steps.set(made_at, None);
    steps.set(at, Some(step));
    Some(())
}
