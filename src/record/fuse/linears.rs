//! Products of a few rows that share their input, with the norm or the gate before them, and the residual
//! add after one.

use super::families::{Binary, Linears, Matmul, QuantizedLinear, Rows};
use super::steps::{Steps, are_same, is_dense};
use crate::bridge::Op;
use crate::graph::step::View;
use crate::tensor::layout::Layout;

/// With more rows, a product is no longer bound by reading its weights.
const MOST_ROWS: usize = 4;
const MOST_PRODUCTS: usize = 3;

/// A `linear` without a bias.
#[derive(Clone)]
struct Product {
    at: usize,
    /// As a matrix.
    x: View,
    weights: View,
    /// Absent for dense weights.
    format: Option<u64>,
    activation: u64,
    out: View,
}

fn reshaped(view: &View, shape: &[usize]) -> View {
    View { layout: Layout { offset: view.layout.offset, ..Layout::row_major(shape) }, ..*view }
}

impl Product {
    fn at(steps: &Steps<'_>, at: usize) -> Option<Self> {
        let step = steps.get(at)?;
        let (x, weights, format, activation, out) = match Matmul::of(step) {
            Some(Matmul { a, mut b, bias: None, out, activation }) if b.layout.shape.len() == 2 => {
                b.layout.shape.reverse();
                b.layout.strides.reverse();
                (a, b, None, activation, out)
            }
            _ => match QuantizedLinear::of(step)? {
                QuantizedLinear {
                    x,
                    weights,
                    bias: None,
                    out,
                    format,
                    as_in_file: 0,
                    activation,
                } => (x, weights, Some(format), activation, out),
                _ => return None,
            },
        };
        let length = *x.layout.shape.last().filter(|&&length| length > 0)?;
        let rows = x.layout.numel() / length;
        let suits =
            rows <= MOST_ROWS && is_dense(&x) && is_dense(&out) && weights.layout.is_contiguous();
        suits.then(|| Self {
            at,
            x: reshaped(&x, &[rows, length]),
            weights,
            format,
            activation,
            out,
        })
    }

    fn columns(&self) -> u64 {
        (self.out.layout.numel() / self.x.layout.shape[0]) as u64
    }

    /// Whether its result can lie in one memory with others.
    fn can_join(&self, steps: &Steps<'_>) -> bool {
        steps.is_made_once(&self.out) && steps.is_only_float32(&self.out)
    }
}

/// The product at `at`, and later ones of the same input that can run with it. Only the first has an activation.
fn group_of(steps: &Steps<'_>, first: Product) -> Vec<Product> {
    let mut group = vec![first.clone()];
    for &at in steps.readers(&first.x).range(first.at + 1..).take(2 * MOST_PRODUCTS) {
        let Some(other) = Product::at(steps, at) else { continue };
        let is_alike = other.x == first.x
            && (other.format, other.weights.dtype) == (first.format, first.weights.dtype);
        let is_free = steps.can_move(at, first.at)
            && group.iter().all(|earlier| !steps.may_overlap(&earlier.out, &other.weights));
        let has_room =
            group.len() < MOST_PRODUCTS && (other.activation == 0 || group[0].activation == 0);
        if is_alike && is_free && has_room && first.can_join(steps) && other.can_join(steps) {
            group.insert(if other.activation == 0 { group.len() } else { 0 }, other);
        }
    }
    group
}

fn plain(group: &[Product]) -> Linears {
    let (first, count) = (&group[0], group.iter().map(|product| product.out.layout.numel()).sum());
    let weights = |number: usize| group.get(number).map(|product| product.weights.clone());
    Linears {
        x: first.x.clone(),
        factors: None,
        first: first.weights.clone(),
        second: weights(1),
        third: weights(2),
        addend: None,
        out: reshaped(&first.out, &[count]),
        first_size: first.columns(),
        second_size: group.get(1).map_or(0, Product::columns),
        is_quantized: first.format.is_some().into(),
        format: first.format.unwrap_or(0),
        normalises: 0,
        eps: 0,
        activation: first.activation,
    }
}

/// The products with the norm or the gate that makes their input, and that step's position.
fn with_maker(steps: &Steps<'_>, fused: &Linears, at: usize) -> Option<(Linears, usize)> {
    let (made_at, maker) = steps.maker(&fused.x)?;
    let shape = &fused.x.layout.shape;
    let is_like_x = |view: &View| is_dense(view) && view.layout.numel() == fused.x.layout.numel();
    let only_products =
        steps.readers(&fused.x).iter().all(|&reader| Product::at(steps, reader).is_some());
    if !(only_products && made_at < at && steps.can_move(made_at, at)) {
        return None;
    }
    let fused = match (maker.op()?, Rows::of(maker), Binary::of(maker)) {
        (Op::RmsNorm, Some(Rows { x, weight, bias: None, eps, .. }), _)
            if is_like_x(&x)
                && x.layout.shape.last() == shape.last()
                && weight.iter().all(is_dense) =>
        {
            Linears { x: reshaped(&x, shape), factors: weight, normalises: 1, eps, ..fused.clone() }
        }
        (Op::Multiply, _, Some(Binary { a, b, .. })) if is_like_x(&a) && is_like_x(&b) => {
            Linears { x: reshaped(&a, shape), factors: Some(b), ..fused.clone() }
        }
        _ => return None,
    };
    Some((fused, made_at))
}

/// A lone product with the add that alone reads it, and that step's position.
fn with_add(steps: &Steps<'_>, fused: &Linears, product: &Product) -> Option<(Linears, usize)> {
    let add_at = *steps.readers(&product.out).first()?;
    let Binary { a, b, out } =
        Binary::of(steps.get(add_at).filter(|add| add.op() == Some(Op::Add))?)?;
    let (own, addend) = if a.memory == product.out.memory { (a, b) } else { (b, a) };
    let is_whole =
        |view: &View| is_dense(view) && view.layout.numel() == product.out.layout.numel();
    let suits = steps.maker(&own).is_some_and(|(at, _)| at == product.at && at < add_at)
        && steps.readers(&own).len() == 1
        && [&own, &addend, &out].into_iter().all(is_whole)
        && addend.memory != own.memory
        && (are_same(&addend, &out) || !steps.may_overlap(&addend, &out));
    suits.then(|| (Linears { addend: Some(addend), out, ..fused.clone() }, add_at))
}

pub(super) fn fuse_at(steps: &mut Steps<'_>, at: usize) -> Option<()> {
    let (device, group) = (steps.get(at)?.device, group_of(steps, Product::at(steps, at)?));
    let step_of = |fused: &Linears| fused.clone().step(Op::Linears, device);
    // Threads write parts of the output while others still read the inputs.
    let suits = |fused: &Linears| {
        let inputs = [
            Some(&fused.x),
            fused.factors.as_ref(),
            Some(&fused.first),
            fused.second.as_ref(),
            fused.third.as_ref(),
        ];
        inputs.into_iter().flatten().all(|input| !steps.may_overlap(input, &fused.out))
            // SAFETY: each of the functions above has checked what it put in.
            && unsafe { steps.is_worth_fusing(&step_of(fused)) }
    };
    let mut fused = Some(plain(&group)).filter(suits)?;
    let (mut maker, mut place) = (None, at);
    if let Some((longer, made_at)) =
        with_maker(steps, &fused, at).filter(|(longer, _)| suits(longer))
    {
        (fused, maker) = (longer, Some(made_at));
    }
    if let [only] = &group[..]
        && let Some((longer, add_at)) =
            with_add(steps, &fused, only).filter(|(longer, _)| suits(longer))
        && maker.into_iter().chain([at]).all(|moved| steps.can_move(moved, add_at))
    {
        (fused, place) = (longer, add_at);
    }
    if group.len() == 1 && maker.is_none() && place == at {
        return None;
    }
    let step = step_of(&fused);
    group.iter().for_each(|product| _ = steps.set(product.at, None));
    steps.set(place, Some(step));
    group[1..].iter().for_each(|product| steps.append_memory(&product.out, fused.out.memory));
    if steps.readers(&group[0].x).is_empty() {
        steps.set(maker?, None);
    }
    Some(())
}
