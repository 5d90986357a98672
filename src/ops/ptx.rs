//! The built-in CUDA kernels. The driver compiles each family's PTX when one of its ops first runs.

use crate::bridge::Op;

macro_rules! families {
    ($($family:literal => $($op:ident)|*,)*) => {
        pub(super) fn of(op: Op) -> &'static [u8] {
            match op {
                $($(Op::$op)|* => {
                    static PTX: &[u8] = include_bytes!(concat!("../../cpp/cuda/ptx/", $family, ".ptx"));
                    PTX
                })*
                _ => &[],
            }
        }
    };
}

families! {
    "copy" => Copy,
    "binary" => Add | Subtract | Multiply | Divide | Maximum | Minimum,
    "unary" => Negative | Abs | Exp | Log | Sqrt | Tanh | Sigmoid | Relu | Silu | Gelu | GeluTanh,
    "reduce" => Sum | Mean | Max | Min | Argmax,
    "rows" => Softmax | LogSoftmax | LayerNorm | RmsNorm,
    "take" => Take,
    "top_k" => TopK,
    "matmul" => Matmul,
    "attention" => Attention,
}

/// The name of every kernel.
#[cfg(feature = "cli")]
pub(crate) fn kernel_names() -> impl Iterator<Item = &'static str> {
    let families = [
        Op::Copy,
        Op::Add,
        Op::Exp,
        Op::Sum,
        Op::Softmax,
        Op::Take,
        Op::TopK,
        Op::Matmul,
        Op::Attention,
    ];
    let lines = families.into_iter().flat_map(|op| str::from_utf8(of(op)).unwrap_or("").lines());
    lines.filter_map(|line| line.strip_prefix(".visible .entry ")?.strip_suffix('('))
}
