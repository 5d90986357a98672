//! `linear` with chosen experts.

use super::{LinearOptions, SortOptions};
use crate::bridge::{DTypes, Op};
use crate::error::{bail, named};
use crate::graph::{Check, eager, node};
use crate::tensor::WeightRef;
use crate::tensor::layout::{Dims, Layout, Tuple};
use crate::{DType, QuantizedFormat, Result, Tensor};

/// Above this many pairs of a row and an expert, they are worth sorting by expert.
const MOST_UNSORTED: usize = 16;
/// GPUs count pairs and rows with 32 bits.
const MOST: usize = i32::MAX as usize;

pub(crate) fn run_experts(
    x: &Tensor,
    weight: WeightRef<'_>,
    chosen: &Tensor,
    options: LinearOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named("linear", || {
        let (weights, sizes, quantized) = match weight {
            WeightRef::Dense(dense) => (dense, dense.shape(), None),
            WeightRef::Quantized(blocks) => (&blocks.bytes, blocks.shape(), Some(blocks)),
        };
        let [experts, n, k] = sizes_that_fit(x, sizes, chosen, options.bias)?;
        let floats = [Some(x), quantized.is_none().then_some(weights), options.bias];
        for dtype in floats.into_iter().flatten().map(Tensor::dtype) {
            if !DTypes::NarrowFloats.contains(dtype) {
                bail!(DType, "experts take float32, float16 and bfloat16, not {dtype}");
            }
        }
        let beside: Dims<_> = [x, weights].into_iter().chain(options.bias).chain(out).collect();
        let ids = Check::of_indices("linear", 0, experts).checked(chosen, &beside)?.reshape(-1)?;
        let order =
            (ids.numel() > MOST_UNSORTED).then(|| super::argsort(&ids, SortOptions::default()));
        let (order, shape) = (order.transpose()?, [chosen.shape(), &[n]].concat());
        let is_half = x.dtype() != DType::Float32;
        let result = eager(out.filter(|_| !is_half), |graph| {
            let (slots, sharing) = (shape[shape.len() - 2], x.shape()[x.ndim() - 2]);
            let tokens = ids.numel().checked_div(slots).unwrap_or(0);
            let (x, weights) = (graph.input(x)?, graph.input(weights)?);
            let (x, weights) =
                (graph.dense(x, DType::Float32)?, graph.dense(weights, graph.dtype(weights))?);
            let x = graph.view(x, |layout| reshape(layout, [tokens, sharing, k]));
            let bias = graph.optional_input(options.bias)?;
            let bias = bias.map(|bias| graph.dense(bias, DType::Float32)).transpose()?;
            let chosen = graph.input_or_upload(&ids)?;
            let order = order.as_ref().map(|order| graph.input_or_upload(order)).transpose()?;
            graph.contiguous_output(&shape, DType::Float32, |graph, out| {
                let node = node::Experts {
                    x,
                    weights,
                    bias,
                    chosen,
                    order,
                    out: graph.view(out, |layout| reshape(layout, [tokens, slots, n])),
                    experts,
                    is_quantized: quantized.is_some(),
                    format: quantized.map_or(QuantizedFormat::Q8_0, |blocks| blocks.format()),
                    as_in_file: quantized.is_some_and(|blocks| blocks.as_in_file),
                    activation: options.activation_for_node(),
                };
                // SAFETY: the shapes agree, everything is contiguous, and the order is our own sort's.
                unsafe { graph.push(Op::Experts, node) }
            })
        })?;
        if is_half { result.copy_as(x.dtype(), out) } else { Ok(result) }
    })
}

/// Gives a contiguous layout another shape.
fn reshape(layout: &mut Layout, shape: [usize; 3]) {
    *layout = Layout { offset: layout.offset, ..Layout::row_major(&shape) };
}

/// The number of experts, and the rows and columns of each.
fn sizes_that_fit(
    x: &Tensor,
    weight: &[usize],
    chosen: &Tensor,
    bias: Option<&Tensor>,
) -> Result<[usize; 3]> {
    let sizes @ [experts, n, _] = match (x.shape(), weight, chosen.shape()) {
        ([rows @ .., sharing, given], &[experts, n, k], [same @ .., slots])
            if *given == k && k > 0 && rows == same && [1, *slots].contains(sharing) =>
        {
            [experts, n, k]
        }
        (x, weight, chosen) => bail!(
            Shape,
            "x has shape {}, weight {} and experts {}, but they must be (..., 1 or S, in), (E, out, in) and (..., S), with in at least 1",
            Tuple(x),
            Tuple(weight),
            Tuple(chosen)
        ),
    };
    if let Some(bias) = bias.filter(|bias| bias.shape() != [experts, n]) {
        bail!(Shape, "bias has shape {}, but must have ({experts}, {n})", Tuple(bias.shape()));
    }
    if experts * n > MOST || chosen.numel() > MOST {
        bail!(Shape, "the experts may have {MOST} rows in all, and be chosen as many times");
    }
    Ok(sizes)
}
