//! The rows of the op table.

mod attention;
mod compare;
mod copy;
mod delta_rule;
mod elementwise;
mod experts;
mod fused;
mod index;
mod matrix;
mod quantized;
mod random;
mod reduce;
mod rows;
mod sort;
mod window;

pub(super) use self::quantized::Weights;
use super::compare::Tolerance;
use super::reference::Array;
use super::values::{Input, Values};
use crate::bridge::{DTypes, Op};
use crate::{DType, Result, Tensor};

type Shape = &'static [usize];
type Run = dyn Fn(&[Tensor], Option<&Tensor>) -> Result<Tensor>;
type Reference = dyn Fn(&[Array]) -> Array;

const HALVES: [DType; 2] = [DType::Float16, DType::BFloat16];

/// Larger cases get fewer dtypes and layouts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Size {
    Small,
    /// Enough to be split among threads or blocks.
    Large,
    /// Enough for a plain float32 sum to lose digits.
    Huge,
}

/// In how many ways a case is tried with one dtype.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    /// Every layout, and every kind of awkward values.
    Full,
    /// Two layouts, and every kind.
    FewLayouts,
    /// Two layouts, and one kind, which varies from case to case.
    Least,
}

pub(super) struct Case {
    pub op: Op,
    /// The public function that it calls.
    pub name: &'static str,
    pub detail: String,
    pub inputs: Vec<Input>,
    pub run: Box<Run>,
    pub reference: Box<Reference>,
    pub result_dtype: Box<dyn Fn(DType) -> DType>,
    pub takes_out: bool,
    pub tolerance: Tolerance,
    /// For an op that rounds its terms to a half type on tensor cores: the sum of their sizes, for
    /// each result.
    pub rounded_terms: Option<Box<Reference>>,
    /// Which of the op's dtypes it is for.
    only: fn(DType) -> bool,
    /// Whether it gets all of those even if it is large.
    every_dtype: bool,
    /// Whether it shares its loops with a case that is not brief, and so gets only a few layouts.
    brief: bool,
    /// Whether its inputs never get awkward values, so that one trial of each layout is enough.
    once: bool,
}

impl Case {
    /// A case on plain values of each dtype of the op, whose result has that dtype and a small relative error.
    fn new(
        op: Op,
        shapes: &[&[usize]],
        run: impl Fn(&[Tensor], Option<&Tensor>) -> Result<Tensor> + 'static,
        reference: impl Fn(&[Array]) -> Array + 'static,
    ) -> Self {
        Self {
            op,
            name: op.name(),
            detail: String::new(),
            inputs: shapes.iter().map(|shape| Input::new(shape)).collect(),
            run: Box::new(run),
            reference: Box::new(reference),
            result_dtype: Box::new(|dtype| dtype),
            takes_out: true,
            tolerance: Tolerance::absolute(0.0),
            rounded_terms: None,
            only: |_| true,
            every_dtype: false,
            brief: false,
            once: false,
        }
    }

    fn with_values(mut self, values: Values) -> Self {
        self.inputs.iter_mut().for_each(|input| input.values = values);
        self
    }

    fn with_edges(self, odds: u32) -> Self {
        self.with_values(Values::Edges(odds))
    }

    /// For float32 data, beside which the inputs with these numbers have a half type.
    fn with_halves(self, inputs: &[usize], half: DType) -> Self {
        let detail = format!("{} beside {half}", self.detail);
        let mut case = Self { detail, only: |dtype| dtype == DType::Float32, brief: true, ..self };
        for &input in inputs {
            case.inputs[input].dtype = match half {
                DType::Float16 => |_| DType::Float16,
                _ => |_| DType::BFloat16,
            };
        }
        case
    }

    pub fn size(&self) -> Size {
        let shapes = || self.inputs.iter().map(|input| &input.shape);
        if shapes().flatten().any(|&size| size >= 40_000) {
            Size::Huge
        } else if shapes().any(|shape| shape.iter().product::<usize>() > 10_000) {
            Size::Large
        } else {
            Size::Small
        }
    }

    /// A rare dtype shares its loops with a common one, so it gets the least.
    pub fn effort(&self, dtype: DType) -> Effort {
        use DType::{Float8E4M3Fn, Float8E5M2, Int8, Int16, UInt16, UInt32, UInt64};
        match dtype {
            _ if self.once => Effort::Least,
            Int8 | Int16 | UInt16 | UInt32 | UInt64 | Float8E4M3Fn | Float8E5M2 => Effort::Least,
            _ if self.brief => Effort::FewLayouts,
            _ => Effort::Full,
        }
    }

    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        let declared = DType::ALL.into_iter().filter(|&dtype| self.op.dtypes().contains(dtype));
        declared.filter(|&dtype| (self.only)(dtype)).filter(move |dtype| match self.size() {
            _ if self.every_dtype => true,
            Size::Small => true,
            _ if self.op.dtypes() == DTypes::Bools => true,
            Size::Large => matches!(dtype, DType::Float32 | DType::BFloat16 | DType::Int32),
            Size::Huge => matches!(dtype, DType::Float32 | DType::Float64),
        })
    }
}

pub(super) fn table() -> Vec<Case> {
    let mut cases = Vec::new();
    for family in [
        copy::casts,
        copy::zeros,
        copy::fills,
        copy::aranges,
        copy::joins,
        elementwise::binary,
        elementwise::neighbours,
        elementwise::unary,
        elementwise::inversions,
        compare::comparisons,
        compare::classifications,
        compare::wheres,
        compare::clips,
        reduce::reductions,
        reduce::cumulative_sums,
        reduce::cumulative_products,
        rows::softmaxes,
        rows::norms,
        index::takes,
        index::puts,
        index::along_axes,
        sort::top_ks,
        sort::sorts,
        matrix::products,
        matrix::linears,
        attention::all,
        window::convolutions,
        window::pools,
        random::uniforms,
        quantized::linears,
        quantized::takes,
        quantized::round_trips,
        experts::all,
        delta_rule::all,
        fused::linears,
        fused::cache_writes,
        fused::chains,
    ] {
        family(&mut cases);
    }
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_op_has_a_case_for_each_of_its_dtypes() {
        let table = table();
        for &op in Op::ALL {
            for dtype in DType::ALL.into_iter().filter(|&dtype| op.dtypes().contains(dtype)) {
                let covers =
                    |case: &Case| case.op == op && case.dtypes().any(|covered| covered == dtype);
                assert!(table.iter().any(covers), "no case runs {op:?} on {dtype}");
            }
        }
    }
}
