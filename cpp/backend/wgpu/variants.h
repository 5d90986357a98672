// The shaders. A kernel has one variant for each op and each choice of its operands' dtypes.
#pragma once

#include <string>
#include <vector>

#include "backend/wgpu/space.h"

namespace anydevice::wgpu {

// variants.cpp gives each one's operands and source files.
enum class Shader : uint8_t {
  Copy,
  Arange,
  Unary,
  Binary,
  Compare,
  Where,
  Clip,
  Reduce,
  Scan,
  Softmax,
  Norm,
  CheckIndices,
  Take,
  Put,
  SortRuns,
  MergeRuns,
  WriteTopK,
  TiledProduct,
  VectorProduct,
  MergeProducts,
  TiledAttention,
  DecodeAttention,
  MergeAttention,
  Rope,
  QuantizedVector,
  QuantizedTiles,
  Dequantize,
};

struct Variant {
  Shader shader;
  Op op;
  // Those past the shader's operands are Bool.
  DType dtypes[kMaxOperands];

  // Different for each variant.
  uint64_t key() const;
  // Such as "unary_Exp_f32_f32".
  std::string name() const;
  // Whether all_variants() has it.
  bool is_listed() const;
  bool uses_float64() const;
  // The WGSL. `subgroup` is the device's least subgroup size, or 1 to use no subgroups.
  std::string source(int subgroup) const;
};

// How many operands a shader has, and how many of them, from the first, are outputs. An output
// takes two bindings, and any other operand one.
int operand_count(Shader shader);
int output_count(Shader shader);

// Every variant that an op can use.
std::vector<Variant> all_variants();

// Copying, `where`, `take` and `put` only move bits, so they use one dtype for all those of a size.
DType moved_as(DType dtype);

// The softmaxes and the norms have a shader each.
Shader row_shader(Op op);

}  // namespace anydevice::wgpu
