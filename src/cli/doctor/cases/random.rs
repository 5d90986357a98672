//! Random numbers.

use super::Case;
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::Array;
use crate::{DType, Generator, Tensor};

const SEED: u64 = 0x299f_31d0_a409_3822;

/// Philox4x32-10.
fn philox(mut words: [u32; 4], seed: u64) -> [u32; 4] {
    let mut key = [seed as u32, (seed >> 32) as u32];
    for _ in 0..10 {
        let a = u64::from(words[0]) * 0xD251_1F53;
        let b = u64::from(words[2]) * 0xCD9E_8D57;
        let (high_a, high_b) = ((a >> 32) as u32, (b >> 32) as u32);
        words = [high_b ^ words[1] ^ key[0], b as u32, high_a ^ words[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    words
}

pub(super) fn uniforms(cases: &mut Vec<Case>) {
    // Each dtype, with the bits that each of its draws gives.
    type Row = (fn(DType) -> bool, &'static [u32]);
    let rows: [Row; 4] = [
        (|dtype| dtype == DType::Float16, &[11]),
        (|dtype| dtype == DType::BFloat16, &[8]),
        (|dtype| dtype == DType::Float32, &[24]),
        (|dtype| dtype == DType::Float64, &[26, 27]),
    ];
    for (only, draws) in rows {
        for shape in [&[][..], &[0], &[3, 7], &[9, 3001]] {
            let run = |x: &[Tensor], _: Option<&Tensor>| {
                let mut generator = Generator::new(SEED, x[0].device())?;
                generator.uniform(1, DType::Float32)?;
                generator.uniform(x[0].shape(), x[0].dtype())
            };
            let value = move |index: usize| {
                let (mut whole, mut places) = (0, 0);
                for (draw, bits) in (1..).zip(draws) {
                    let word = philox([index as u32 / 4, 0, draw, 0], SEED)[index % 4];
                    (whole, places) =
                        (whole << bits | u64::from(word >> (32 - bits)), places + bits);
                }
                whole as f64 / (1_u64 << places) as f64
            };
            let expect = move |x: &[Array]| Array {
                shape: x[0].shape.clone(),
                values: (0..x[0].values.len()).map(value).collect(),
            };
            let case = Case::new(Op::Random, &[shape], run, expect);
            let tolerance = Tolerance::Exact;
            cases.push(Case {
                tolerance,
                only,
                takes_out: false,
                every_dtype: true,
                once: true,
                ..case
            });
        }
    }
}

#[cfg(test)]
mod tests {
    /// The known answer of Random123, whose inputs are the digits of pi.
    #[test]
    fn philox_gives_its_published_answer() {
        let counter = [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344];
        let expected = [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1];
        assert_eq!(super::philox(counter, super::SEED), expected);
    }
}
