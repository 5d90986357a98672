//! The ops on quantized weights, and the methods of [`QuantizedTensor`] and [`Weight`] that may copy.

use super::rows::dense_vector;
use super::{LinearOptions, TakeOptions};
use crate::bridge::{DTypes, Op};
use crate::error::{bail, named};
use crate::graph::{Check, Scalar, eager, node, run_op};
use crate::tensor::layout::{Dims, Layout, Tuple};
use crate::{DType, IntoDevice, QuantizedTensor, Result, Tensor, Weight, runtime};

pub(crate) fn run_linear(
    x: &Tensor,
    weight: &QuantizedTensor,
    options: LinearOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(Op::QuantizedLinear.name(), out, |graph| {
        if !DTypes::NarrowFloats.contains(x.dtype()) {
            bail!(
                DType,
                "a {} weight needs x in float32, float16 or bfloat16, not {}; convert it with astype",
                weight.format(),
                x.dtype()
            );
        }
        options.check_beside_narrow_weight(x)?;
        let dtype = x.dtype();
        let shape: Dims<usize> = match (x.shape(), weight.shape()) {
            ([rows @ .., given], [n, wanted]) if given == wanted => {
                rows.iter().chain([n]).copied().collect()
            }
            (x, weight) => {
                let (x, weight) = (Tuple(x), Tuple(weight));
                bail!(
                    Shape,
                    "x has shape {x} and weight {weight}, but they must be (..., in) and (out, in)"
                )
            }
        };
        let (x, weights) = (graph.input(x)?, graph.input(&weight.bytes)?);
        let bias = dense_vector(graph, "bias", options.bias, weight.blocks.rows, dtype)?;
        let x = graph.dense(x, dtype)?;
        let (format, as_in_file) = (weight.format(), weight.as_in_file);
        let activation = options.activation_for_node();
        graph.contiguous_output(&shape, dtype, |graph, out| {
            let product =
                node::QuantizedLinear { x, weights, bias, out, format, as_in_file, activation };
            // SAFETY: the shapes and dtypes agree, and everything is contiguous.
            unsafe { graph.push(Op::QuantizedLinear, product) }
        })
    })
}

pub(crate) fn run_take_rows(
    weight: &QuantizedTensor,
    indices: &Tensor,
    options: TakeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Take.name(), || {
        let &[slices, ref inner @ .., _] = weight.shape() else {
            let shape = Tuple(weight.shape());
            bail!(Shape, "a quantized tensor must have two axes or more, but has shape {shape}");
        };
        if options.axis_of(weight.shape())? != 0 {
            bail!(
                InvalidArgument,
                "only rows can be taken from a quantized tensor; dequantize it first"
            );
        }
        let beside: Dims<_> = [&weight.bytes].into_iter().chain(out).collect();
        let mut rows = Check::of_indices(Op::Take.name(), 0, slices).checked(indices, &beside)?;
        if !inner.is_empty() {
            // Each slice is this many rows, and negative numbers still count from the end.
            let each: usize = inner.iter().product();
            let within = Tensor::arange(0, each, 1, DType::Int64, rows.device())?;
            rows = ((rows.reshape((rows.numel(), 1))? * each)? + within)?;
        }
        let (count, taken) = (weight.blocks.rows, rows.numel());
        let shape = [indices.shape(), &weight.shape()[1..]].concat();
        let (format, as_in_file) = (weight.format(), weight.as_in_file);
        eager(out, |graph| {
            let (weights, rows) = (graph.input(&weight.bytes)?, graph.input_or_upload(&rows)?);
            let rows = graph.view(rows, |layout| *layout = Layout::row_major(&[taken]));
            graph.contiguous_output(&shape, DType::Float32, |graph, out| {
                let taken = node::Dequantize { weights, rows, out, format, as_in_file, count };
                // SAFETY: the rows are contiguous, and the output has a row for each. If there are
                // any, the check has shown that the weights have some.
                unsafe { graph.push(Op::Dequantize, taken) }
            })
        })
    })
}

impl QuantizedTensor {
    /// These weights on `device`, still quantized: a copy, unless they are there already.
    ///
    /// # Errors
    ///
    /// If the device is not available or is full.
    pub fn to(&self, device: impl IntoDevice) -> Result<Self> {
        let device = named("to", || runtime::open(device.into_device()?))?;
        if device == self.device() {
            return Ok(self.clone());
        }
        let bytes = named("to", || self.packed())?.bytes.to(device)?;
        Ok(Self { bytes, blocks: self.blocks.clone(), as_in_file: false })
    }

    /// The values, as a float32 tensor on the same device.
    ///
    /// # Errors
    ///
    /// If the device is full.
    pub fn dequantize(&self) -> Result<Tensor> {
        let panels = named(Op::Dequantize.name(), || self.packed())?;
        run_op(Op::Dequantize.name(), None, |graph| {
            let weights = graph.input(&panels.bytes)?;
            let rows = graph.temporary(&[self.blocks.rows], DType::Int64)?;
            let [start, step] =
                [0, 1].map(|bits| graph.scalar(Scalar { bits, dtype: DType::Int64 }));
            let (out, format) = (graph.output(self.shape(), DType::Float32)?, self.format());
            let (count, as_in_file) = (self.blocks.rows, false);
            // SAFETY: the first node counts all the rows, and the output is new, with a row for each.
            unsafe {
                graph.push(Op::Arange, node::Arange { start, step, out: rows });
                graph.push(
                    Op::Dequantize,
                    node::Dequantize { weights, rows, out, format, as_in_file, count },
                );
            }
            Ok(out)
        })
    }
}

impl Weight {
    /// This weight on `device`: a copy, unless it is there already.
    ///
    /// # Errors
    ///
    /// If the device is not available or is full.
    pub fn to(&self, device: impl IntoDevice) -> Result<Self> {
        match self {
            Self::Dense(tensor) => tensor.to(device).map(Self::Dense),
            Self::Quantized(blocks) => blocks.to(device).map(Self::Quantized),
        }
    }
}
