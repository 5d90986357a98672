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
    softmax: "[3.0, 3.0, f64::NEG_INFINITY]", "softmax(-1)", "f64", "[0.5, 0.5, 0.0]";
    log_softmax: "[1000.0, 0.0]", "log_softmax(-1)", "f64", "[0.0, -1000.0]";
}
