//! The rustdoc example of each op that `cpp/ops/ops.def` marks as `Generated`. That file's comments are
//! Python's too, so they cannot hold these.

/// A row has the op, the values of `x`, a method call on it, and the type and values of the result.
macro_rules! examples {
    ($($name:ident: $x:literal, $call:literal, $element:literal, $result:literal;)*) => {
        macro_rules! example {$(
            ($name) => {
                concat!(
                    "\n ```\n let x = anydevice::Tensor::new(", $x, ", \"cpu\")?;\n",
                    " assert_eq!(x.", $call, "?.to_vec::<", $element, ">()?, ", $result, ");\n",
                    " # Ok::<(), anydevice::Error>(())\n ```"
                )
            };
        )*}
    };
}

examples! {
    add: "[1, 2]", "add(10)", "i32", "[11, 12]";
    subtract: "[1, 2]", "subtract(10)", "i32", "[-9, -8]";
    multiply: "[1, 2]", "multiply(&x)", "i32", "[1, 4]";
    divide: "[1.0, 2.0]", "divide(4)", "f64", "[0.25, 0.5]";
    floor_divide: "[7, -7]", "floor_divide(2)", "i32", "[3, -4]";
    remainder: "[7, -7]", "remainder(3)", "i32", "[1, 2]";
    pow: "[2, -3]", "pow(3)", "i32", "[8, -27]";
    maximum: "[1, 5]", "maximum(3)", "i32", "[3, 5]";
    minimum: "[1, 5]", "minimum(3)", "i32", "[1, 3]";
    logical_and: "[1, 2, 3]", "greater(1)?.logical_and(x.less(3)?)", "bool", "[false, true, false]";
    logical_or: "[1, 2, 3]", "less(2)?.logical_or(x.greater(2)?)", "bool", "[true, false, true]";
    equal: "[1, 2]", "equal(2)", "bool", "[false, true]";
    not_equal: "[1, 2]", "not_equal(2)", "bool", "[true, false]";
    less: "[1, 2]", "less(2)", "bool", "[true, false]";
    less_equal: "[2, 3]", "less_equal(2)", "bool", "[true, false]";
    greater: "[2, 3]", "greater(2)", "bool", "[false, true]";
    greater_equal: "[1, 2]", "greater_equal(2)", "bool", "[false, true]";
    isnan: "[f32::INFINITY, f32::NAN]", "isnan()", "bool", "[false, true]";
    isfinite: "[1.0, f32::INFINITY]", "isfinite()", "bool", "[true, false]";
    negative: "[1, -2]", "negative()", "i32", "[-1, 2]";
    abs: "[1, -2]", "abs()", "i32", "[1, 2]";
    floor: "[1.5, -1.5]", "floor()", "f64", "[1.0, -2.0]";
    ceil: "[1.5, -1.5]", "ceil()", "f64", "[2.0, -1.0]";
    round: "[1.5, 2.5]", "round()", "f64", "[2.0, 2.0]";
    logical_not: "[true, false]", "logical_not()", "bool", "[false, true]";
    exp: "[0.0, f64::NEG_INFINITY]", "exp()", "f64", "[1.0, 0.0]";
    log: "[1.0, 0.0]", "log()", "f64", "[0.0, f64::NEG_INFINITY]";
    sqrt: "[4.0, 0.25]", "sqrt()", "f64", "[2.0, 0.5]";
    sin: "[0.0, 1.5708]", "sin()?.round()", "f64", "[0.0, 1.0]";
    cos: "[0.0, 3.1416]", "cos()?.round()", "f64", "[1.0, -1.0]";
    tanh: "[0.0, -100.0]", "tanh()", "f64", "[0.0, -1.0]";
    sigmoid: "[0.0, 100.0]", "sigmoid()", "f64", "[0.5, 1.0]";
    relu: "[-1.0, 2.0]", "relu()", "f64", "[0.0, 2.0]";
    silu: "[0.0, 100.0]", "silu()", "f64", "[0.0, 100.0]";
    sum: "[[1, 2], [3, 4]]", "sum(1)", "i64", "[3, 7]";
    mean: "[[1.0, 2.0], [3.0, 4.0]]", "mean(..)", "f64", "[2.5]";
    max: "[[1, 4], [3, 2]]", "max(0)", "i32", "[3, 4]";
    min: "[[1, 4], [3, 2]]", "min(-1)", "i32", "[1, 2]";
    argmax: "[[1, 4], [3, 2]]", "argmax(-1)", "i64", "[1, 0]";
    argmin: "[[5, 4], [3, 6]]", "argmin(..)", "i64", "[2]";
    any: "[[0, 0], [0, 7]]", "any(1)", "bool", "[false, true]";
    all: "[[1, 2], [0, 7]]", "all(1)", "bool", "[true, false]";
    logical_xor: "[true, false]", "logical_xor(true)", "bool", "[false, true]";
    bitwise_and: "[5, 6]", "bitwise_and(3)", "i32", "[1, 2]";
    bitwise_or: "[4, 6]", "bitwise_or(3)", "i32", "[7, 7]";
    bitwise_xor: "[5, 6]", "bitwise_xor(3)", "i32", "[6, 5]";
    bitwise_left_shift: "[1, -3]", "bitwise_left_shift(2)", "i32", "[4, -12]";
    bitwise_right_shift: "[9, -9]", "bitwise_right_shift(2)", "i32", "[2, -3]";
    bitwise_invert: "[0, 5]", "bitwise_invert()", "i32", "[-1, -6]";
    copysign: "[2.0, -3.0]", "copysign(-1)", "f64", "[-2.0, -3.0]";
    atan2: "[0.0]", "atan2(-1)", "f64", "[std::f64::consts::PI]";
    hypot: "[3.0, 0.0]", "hypot(4)", "f64", "[5.0, 4.0]";
    logaddexp: "[1000.0]", "logaddexp(0)", "f64", "[1000.0]";
    isinf: "[f32::INFINITY, f32::NAN]", "isinf()", "bool", "[true, false]";
    trunc: "[1.5, -1.5]", "trunc()", "f64", "[1.0, -1.0]";
    sign: "[7, 0, -2]", "sign()", "i32", "[1, 0, -1]";
    expm1: "[1e-30]", "expm1()", "f64", "[1e-30]";
    log1p: "[1e-30]", "log1p()", "f64", "[1e-30]";
    log2: "[8.0, 0.5]", "log2()", "f64", "[3.0, -1.0]";
    log10: "[1000.0]", "log10()", "f64", "[3.0]";
    tan: "[0.0, 0.7854]", "tan()?.round()", "f64", "[0.0, 1.0]";
    asin: "[1.0]", "asin()", "f64", "[std::f64::consts::FRAC_PI_2]";
    acos: "[-1.0]", "acos()", "f64", "[std::f64::consts::PI]";
    atan: "[1.0]", "atan()", "f64", "[std::f64::consts::FRAC_PI_4]";
    sinh: "[0.0, 3.0]", "sinh()?.round()", "f64", "[0.0, 10.0]";
    cosh: "[0.0]", "cosh()", "f64", "[1.0]";
    asinh: "[0.0, 10.0]", "asinh()?.round()", "f64", "[0.0, 3.0]";
    acosh: "[1.0]", "acosh()", "f64", "[0.0]";
    atanh: "[0.0, 1.0]", "atanh()", "f64", "[0.0, f64::INFINITY]";
    prod: "[[1, 2], [3, 4]]", "prod(1)", "i64", "[2, 12]";
    softmax: "[3.0, 3.0, f64::NEG_INFINITY]", "softmax(-1)", "f64", "[0.5, 0.5, 0.0]";
    log_softmax: "[1000.0, 0.0]", "log_softmax(-1)", "f64", "[0.0, -1000.0]";
}
