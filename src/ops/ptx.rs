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
