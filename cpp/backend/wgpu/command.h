// What this back end hands to Rust for a list of nodes. src/backend/wgpu/command.rs has the twin of
// each struct.
#pragma once

#include <cstddef>
#include <cstdint>

#include "anydevice/dtype.h"
#include "ops/op.h"
#include "ops/quantized.h"

namespace anydevice::wgpu {

// The most storage buffers of one shader, which is what WebGPU promises of every device.
inline constexpr int kMaxBindings = 8;
// The shaders' parameters have room for this many operands' strides.
inline constexpr int kMaxOperands = kMaxBindings - 1;

// What the dividing of ops needs to know of a device.
struct Traits {
  // The most that one binding reaches. It is a power of two.
  int64_t binding_bytes;
  // The most multiply-adds for one dispatch or submission. It is a power of two.
  int64_t work;
  // How many neighbouring threads can surely exchange values: 1 without subgroups.
  int32_t subgroup;
  // How many threads may run in step.
  int32_t widest_subgroup;
  bool float64;
  // Whether it has a fast instruction for dot products of bytes.
  bool byte_dots;
  // Whether its own conversion from float16 keeps subnormals.
  bool float16;
};

struct Shader;

// All that the text of a shader depends on, on one device.
struct Variant {
  const Shader* shader;
  Op op;
  // One for each of the shader's operands, and then Bool.
  DType dtypes[kMaxOperands];
  // For each operand, the one whose binding it uses: itself, an earlier one in the same buffer, or
  // kNoBinding.
  uint8_t owners[kMaxOperands];
  // Only of a shader that has quantized weights.
  QuantizedFormat format;
};

// For an absent operand that would be written. With a placeholder, it would need a barrier.
inline constexpr uint8_t kNoBinding = kMaxOperands;

// A buffer from `offset` on, as far as a binding reaches. Buffer 0 is a placeholder.
struct Binding {
  size_t buffer;
  uint64_t offset;
  // wgpu puts a barrier around a buffer only where it may be written.
  bool is_written;
};

enum class Action : uint8_t {
  Dispatch,
  // Zeroes the whole buffer of the first binding.
  Clear,
};

struct Command {
  Variant variant;
  Binding bindings[kMaxBindings];
  // In multiply-adds.
  int64_t work;
  // Where the dispatch's `Params` lie among those of the list, in bytes.
  size_t params_start;
  uint32_t params_bytes;
  uint32_t groups;
  uint8_t binding_count;
  Action action;
};

}  // namespace anydevice::wgpu
