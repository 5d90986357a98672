//! Each public op and option, on values that are easy to work out. The op table checks the kernels;
//! this checks that each function reaches the right one, with its arguments in the right places.

use std::f64::consts::{E, LN_2, SQRT_2};

use anydevice::ops::{
    self, Activation, Approximation, AttentionOptions, GeluOptions, LayerNormOptions,
    LinearOptions, Out, ReduceOptions, RmsNormOptions, SoftmaxOptions, TakeOptions, TopKOptions,
};
use anydevice::{DType, Device, Tensor};

fn tensor(values: &[f64], shape: &[usize]) -> Tensor {
    Tensor::from_vec(values.to_vec(), shape).unwrap()
}

fn vector(values: &[f64]) -> Tensor {
    tensor(values, &[values.len()])
}

#[track_caller]
fn assert_close(found: &Tensor, expected: &[f64]) {
    let values = found.astype(DType::Float64).unwrap().to_vec::<f64>().unwrap();
    let close = values.iter().zip(expected).all(|(found, wanted)| (found - wanted).abs() < 1e-6);
    assert!(values.len() == expected.len() && close, "{values:?} is not {expected:?}");
}

/// Checks an op both as a function and as a method of `Out`.
macro_rules! check {
    ($op:ident($($argument:expr),*) == $expected:expr) => {
        let result = ops::$op($($argument),*).unwrap();
        assert_close(&result, &$expected);
        let mut out = Tensor::zeros(result.shape(), result.dtype(), Device::CPU).unwrap();
        Out::new(&mut out).$op($($argument),*).unwrap();
        assert_close(&out, &$expected);
    };
}

#[test]
fn binary_ops() {
    let (a, b) = (&vector(&[6.0, -1.0]), &vector(&[3.0, 4.0]));
    check!(add(a, b) == [9.0, 3.0]);
    check!(subtract(a, b) == [3.0, -5.0]);
    check!(subtract(10, b) == [7.0, 6.0]);
    check!(multiply(a, b) == [18.0, -4.0]);
    check!(divide(a, b) == [2.0, -0.25]);
    check!(divide(a, 0.5) == [12.0, -2.0]);
    check!(maximum(a, b) == [6.0, 4.0]);
    check!(minimum(a, b) == [3.0, -1.0]);
}

#[test]
fn unary_ops() {
    let x = &vector(&[1.0, -2.0]);
    check!(negative(x) == [-1.0, 2.0]);
    check!(abs(x) == [1.0, 2.0]);
    check!(exp(x) == [E, 1.0 / (E * E)]);
    check!(log(2.0) == [LN_2]);
    check!(sqrt(2) == [SQRT_2]);
    check!(tanh(x) == [0.761_594_2, -0.964_027_6]);
    check!(sigmoid(x) == [0.731_058_6, 0.119_202_9]);
    check!(relu(x) == [1.0, 0.0]);
    check!(silu(x) == [0.731_058_6, -0.238_405_8]);
    let exact = GeluOptions::default();
    check!(gelu(x, exact) == [0.841_344_7, -0.045_500_3]);
    check!(gelu(x, exact.approximate(Approximation::Tanh)) == [0.841_192, -0.045_402_3]);
}

#[test]
fn reductions() {
    let x = &tensor(&[1.0, 8.0, 3.0, 4.0, 2.0, 6.0], &[2, 3]);
    let all = ReduceOptions::default;
    check!(sum(x, all()) == [24.0]);
    check!(sum(x, all().axes([0, -1])) == [24.0]);
    check!(mean(x, all().axis(0)) == [2.5, 5.0, 4.5]);
    check!(max(x, all().axis(1)) == [8.0, 6.0]);
    check!(min(x, all().axis(-1)) == [1.0, 2.0]);
    check!(argmax(x, all().axis(1)) == [1.0, 2.0]);
    assert_eq!(ops::sum(x, all().axis(1).keepdims(true)).unwrap().shape(), [2, 1]);
}

#[test]
fn softmaxes() {
    let x = &tensor(&[0.0, 3_f64.ln(), 0.0, 3_f64.ln()], &[2, 2]);
    let last = SoftmaxOptions::default();
    check!(softmax(x, last) == [0.25, 0.75, 0.25, 0.75]);
    check!(log_softmax(x, last.axis(0)) == [-LN_2; 4]);
}

#[test]
fn norms() {
    // The mean is 4, the variance 9 and the mean square 25.
    let (x, weight, bias) = (&vector(&[1.0, 7.0]), &vector(&[2.0, 3.0]), &vector(&[10.0, 20.0]));
    let (layer, rms) = (LayerNormOptions::default(), RmsNormOptions::default());
    check!(layer_norm(x, layer) == [-1.0, 1.0]);
    check!(layer_norm(x, layer.weight(weight).bias(bias).eps(16.0)) == [8.8, 21.8]);
    check!(rms_norm(x, rms) == [0.2, 1.4]);
    check!(rms_norm(x, rms.weight(weight).eps(75.0)) == [0.2, 2.1]);
}

#[test]
fn take_and_top_k() {
    let x = &tensor(&[1.0, 8.0, 3.0, 4.0, 2.0, 6.0], &[2, 3]);
    let last = &Tensor::from_vec(vec![-1_i32], [1]).unwrap();
    check!(take(x, last, TakeOptions::default()) == [4.0, 2.0, 6.0]);
    check!(take(x, last, TakeOptions::default().axis(1)) == [3.0, 6.0]);
    let (values, positions) = ops::top_k(x, 2, TopKOptions::default()).unwrap();
    assert_close(&values, &[8.0, 3.0, 6.0, 4.0]);
    assert_close(&positions, &[1.0, 2.0, 2.0, 0.0]);
    assert_close(&ops::top_k(x, 1, TopKOptions::default().axis(0)).unwrap().0, &[4.0, 8.0, 6.0]);
}

#[test]
fn matrix_products() {
    let (x, weight) = (&vector(&[1.0, -1.0]), &tensor(&[3.0, 1.0, 2.0, 5.0], &[2, 2]));
    check!(matmul(x, weight) == [1.0, -4.0]);
    check!(linear(x, weight, LinearOptions::default()) == [2.0, -3.0]);
    let bias = &vector(&[-1.0, 1.0]);
    let biased = LinearOptions::default().bias(bias);
    check!(linear(x, weight, biased) == [1.0, -2.0]);
    check!(linear(x, weight, biased.activation(Activation::Relu)) == [1.0, 0.0]);
    check!(linear(x, weight, biased.activation(Activation::Gelu)) == [0.841_344_7, -0.045_500_3]);
    check!(linear(x, weight, biased.activation(Activation::Silu)) == [0.731_058_6, -0.238_405_8]);
}

#[test]
fn attention() {
    let heads = |values| tensor(values, &[1, 1, 2, 1]);
    // Each query gives the second key three times the weight of the first.
    let (q, k, v) = (&heads(&[3_f64.ln(); 2]), &heads(&[0.0, 1.0]), &heads(&[20.0, 40.0]));
    let plain = AttentionOptions::default();
    check!(attention(q, k, v, plain) == [35.0, 35.0]);
    check!(attention(q, k, v, plain.scale(2.0)) == [38.0, 38.0]);
    check!(attention(q, k, v, plain.causal(true)) == [20.0, 35.0]);
    let second = &Tensor::from_vec(vec![false, true], [2]).unwrap();
    check!(attention(q, k, v, plain.mask(second)) == [40.0, 40.0]);
}
