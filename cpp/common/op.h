// The built-in ops. CUDA kernels include this too, so it includes nothing.
#pragma once

namespace anydevice {

// src/bridge.rs repeats these, and cxx asserts that the two agree.
enum class Op : unsigned char {
  Copy,
  Zero,
  Add,
  Subtract,
  Multiply,
  Divide,
  Maximum,
  Minimum,
  Negative,
  Abs,
  Exp,
  Log,
  Sqrt,
  Tanh,
  Sigmoid,
  Relu,
  Silu,
  Gelu,
  GeluTanh,
  Sum,
  Mean,
  Max,
  Min,
  Argmax,
  Softmax,
  LogSoftmax,
  LayerNorm,
  RmsNorm,
  Take,
  TopK,
  Matmul,
  Attention,
};

}  // namespace anydevice
