//! The cases of the ops on quantized weights. The weights are random bytes, which the reference
//! decodes as a GGUF file has them.

use super::Case;
use super::matrix::{ACTIVATIONS, tolerance};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::{Input, Values};
use crate::ops::{self, LinearOptions};
use crate::tensor::Blocks;
use crate::{DType, QuantizedFormat, QuantizedTensor, Result, Tensor};

const UNEVEN: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The values of one superblock.
fn decode(format: QuantizedFormat, bytes: &[u8]) -> Vec<f64> {
    use QuantizedFormat::*;
    let bits =
        |at: usize, first: usize, count: usize| f64::from(bytes[at] >> first & ((1 << count) - 1));
    let signed = |at: usize| f64::from(bytes[at] as i8);
    // A normal float16.
    let half = |at: usize| {
        let fraction = (bits(at + 1, 0, 2) * 256.0 + f64::from(bytes[at])) / 1024.0;
        (1.0 - 2.0 * bits(at + 1, 7, 1)) * (1.0 + fraction) * (bits(at + 1, 2, 5) - 15.0).exp2()
    };
    let nibble = |start: usize, i: usize| bits(start + i % 16, i / 16 * 4, 4);
    let five_bits =
        |start: usize, i: usize| nibble(start + 4, i) + 16.0 * bits(start + i / 8, i % 8, 1);
    let factor = |which: usize, block: usize| match block {
        0..4 => bits(4 + 4 * which + block, 0, 6),
        _ => bits(8 + block, 4 * which, 4) + 16.0 * bits(4 * which + block, 6, 2),
    };
    let value = |i: usize| {
        let (block, within) = (i / 32, i % 32);
        let low = |start: usize| bits(start + block / 2 * 32 + within, block % 2 * 4, 4);
        let two_bits = |start: usize| bits(start + i / 128 * 32 + within, block % 4 * 2, 2);
        let scaled = |code: f64| half(0) * factor(0, block) * code - half(2) * factor(1, block);
        match format {
            Q8_0 => half(0) * signed(2 + i),
            Q4_0 => half(0) * (nibble(2, i) - 8.0),
            Q4_1 => half(0) * nibble(4, i) + half(2),
            Q5_0 => half(0) * (five_bits(2, i) - 16.0),
            Q5_1 => half(0) * five_bits(4, i) + half(2),
            Q4_K => scaled(low(16)),
            Q5_K => scaled(low(48) + 16.0 * bits(16 + within, block, 1)),
            Q2_K => half(80) * bits(i / 16, 0, 4) * two_bits(16) - half(82) * bits(i / 16, 4, 4),
            Q3_K => {
                let number = i / 16;
                let factor = bits(96 + number % 8, number / 8 * 4, 4)
                    + 16.0 * bits(104 + number % 4, number / 4 * 2, 2);
                half(108) * (factor - 32.0) * (two_bits(32) + 4.0 * bits(within, block, 1) - 4.0)
            }
            IQ4_NL => half(0) * f64::from(UNEVEN[nibble(2, i) as usize]),
            IQ4_XS => {
                let factor = bits(4 + block / 2, block % 2 * 4, 4)
                    + 16.0 * bits(2 + block / 4, block % 4 * 2, 2);
                half(0)
                    * (factor - 32.0)
                    * f64::from(UNEVEN[nibble(8 + 16 * block, within) as usize])
            }
            MXFP4 => {
                let code = nibble(1, i) as usize;
                let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][code % 8];
                (f64::from(bytes[0]) - 127.0).exp2() * if code > 8 { -size } else { size }
            }
            Q6_K => {
                let low = bits(i / 128 * 64 + i % 64, block % 4 / 2 * 4, 4);
                let high = bits(128 + i / 128 * 32 + within, block % 4 * 2, 2);
                half(208) * signed(192 + i / 16) * (low + 16.0 * high - 32.0)
            }
        }
    };
    (0..format.superblock().0).map(value).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Weights {
    pub format: QuantizedFormat,
    pub rows: usize,
    pub columns: usize,
}

impl Weights {
    /// Each superblock's bytes. Some have only the lowest or the highest codes, whose sums come
    /// nearest to overflowing. No value is above 4.
    fn superblocks(self) -> impl Iterator<Item = Vec<u8>> {
        use QuantizedFormat::*;
        let (halves, exponent): (&[usize], u8) = match self.format {
            Q8_0 | IQ4_NL => (&[0], 9),
            Q4_0 | Q5_0 => (&[0], 12),
            Q4_1 | Q5_1 => (&[0, 2], 11),
            Q4_K | Q5_K => (&[0, 2], 5),
            Q6_K => (&[208], 4),
            Q2_K => (&[80, 82], 10),
            Q3_K => (&[108], 9),
            IQ4_XS => (&[0], 4),
            MXFP4 => (&[], 0),
        };
        let (values, size) = self.format.superblock();
        let mut random = fastrand::Rng::with_seed(7);
        (0..self.rows * self.columns / values).map(move |_| {
            let repeated = [0x00, 0x7f, 0x80, 0xff].get(random.usize(..16)).copied();
            let mut bytes: Vec<_> = (0..size).map(|_| repeated.unwrap_or(random.u8(..))).collect();
            for &at in halves {
                bytes[at + 1] = random.u8(..) & 0x83 | exponent << 2;
            }
            if self.format == MXFP4 {
                bytes[0] = random.u8(120..=126);
            }
            bytes
        })
    }

    pub fn values(self) -> Array {
        let values = self.superblocks().flat_map(|bytes| decode(self.format, &bytes)).collect();
        Array { shape: vec![self.rows, self.columns], values }
    }

    /// On the device of `tensor`, from the state of a mapped tensor if `as_in_file`.
    pub fn beside(self, tensor: &Tensor, as_in_file: bool) -> Result<QuantizedTensor> {
        let blocks = Blocks::new(&[self.rows, self.columns], self.format)?;
        let bytes = Tensor::from_vec(
            self.superblocks().flatten().collect(),
            [blocks.rows, blocks.row_bytes],
        )?;
        let mapped = QuantizedTensor { bytes, blocks, as_in_file: true };
        if as_in_file { mapped } else { mapped.packed()? }.to(tensor.device())
    }
}

pub(super) fn linears(cases: &mut Vec<Case>) {
    // The axes of x before its last, and the weight's rows and columns.
    let shapes: [(&[usize], usize, usize); 9] = [
        (&[], 1, 256),
        (&[0], 3, 256),
        (&[5], 3, 0),
        (&[1], 70, 768),
        (&[2, 2], 33, 256),
        (&[7], 64, 1280),
        (&[133], 35, 256),
        (&[2], 3, 8448),
        (&[17], 132, 1280),
    ];
    for (number, format) in QuantizedFormat::ALL.iter().copied().enumerate() {
        let odd: [(&[usize], _, _); 2] = [(&[3], 5, 96), (&[9], 5, 352)];
        let odd = odd.into_iter().filter(|_| format.superblock().0 == 32);
        for (turn, (outer, rows, columns)) in (number..).zip(shapes.into_iter().chain(odd)) {
            let (weights, (activation, f)) =
                (Weights { format, rows, columns }, ACTIVATIONS[turn % 4]);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let options = LinearOptions { bias: Some(&x[1]), activation };
                ops::quantized::run_linear(
                    &x[0],
                    &weights.beside(&x[0], turn % 3 == 0)?,
                    options,
                    out,
                )
            };
            let expect = move |x: &[Array]| {
                x[0].matmul(&weights.values().permute(&[1, 0])).zip(&x[1], |x, bias| f(x + bias))
            };
            let mut case = Case::new(
                Op::QuantizedLinear,
                &[&[outer, &[columns]].concat(), &[rows]],
                run,
                expect,
            );
            (case.inputs[0].values, case.inputs[0].tame) = (Values::Bytes, true);
            let detail = format!("with {format} and {activation:?}");
            // The kernels for each format differ only in how they read the weights.
            case.only = match number {
                0 => |dtype| dtype != DType::Float64,
                _ => |dtype| dtype == DType::Float32,
            };
            cases.push(Case {
                name: "linear_quantized",
                detail,
                tolerance: tolerance(columns),
                brief: true,
                ..case
            });
        }
    }
}

pub(super) fn takes(cases: &mut Vec<Case>) {
    for &format in QuantizedFormat::ALL {
        for (indices, rows, columns) in
            [(&[][..], 1, 256), (&[0], 2, 256), (&[3, 9], 70, 768), (&[2], 40, 8448)]
        {
            let weights = Weights { format, rows, columns };
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let quantized = weights.beside(&x[0], out.is_some())?;
                ops::quantized::run_take_rows(&quantized, &x[0], Default::default(), out)
            };
            let mut case =
                Case::new(Op::Dequantize, &[], run, move |x| weights.values().take(&x[0], 0));
            let values = Values::Positions(rows);
            case.inputs.push(Input {
                dtype: |_| DType::Int32,
                values,
                tame: true,
                ..Input::new(indices)
            });
            let detail = format!("with {format} ({rows}, {columns})");
            cases.push(Case {
                name: "take_quantized",
                detail,
                tolerance: Tolerance::Exact,
                brief: true,
                ..case
            });
        }
    }
}

pub(super) fn round_trips(cases: &mut Vec<Case>) {
    for shape in [&[32][..], &[0, 32], &[3, 23, 96]] {
        let run = |x: &[Tensor], _: Option<&Tensor>| {
            ops::quantize(&x[0], QuantizedFormat::Q8_0)?.dequantize()
        };
        let mut case = Case::new(Op::Dequantize, &[shape], run, |x| x[0].map(|x| x));
        (case.inputs[0].values, case.inputs[0].tame) = (Values::Bytes, true);
        cases.push(Case {
            name: "quantize",
            takes_out: false,
            tolerance: Tolerance::Exact,
            ..case
        });
    }
}
