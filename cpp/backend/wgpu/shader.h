// Shaders. Each is declared beside the code that dispatches it, and its WGSL is put together for
// one op and one choice of its operands' dtypes.
#pragma once

#include <string>

#include "backend/wgpu/command.h"

namespace anydevice::wgpu {

// What a shader does with an operand of float64.
enum class Doubles : uint8_t {
  Computed,
  // It only moves or compares the bits, beside operands that may be float32.
  AsBits,
};

// The dtype of an operand that has quantized weights.
inline constexpr DType kWeightWords = DType::UInt32;

struct Shader {
  const char* name;
  // The names by which the WGSL knows them, outputs first.
  const char* operands[kMaxOperands];
  int output_count;
  // Its files in kernels/, beyond those that every shader has.
  const char* files;
  Doubles doubles = Doubles::Computed;
  // An operand in scratch memory that is written too, and read by whole packs.
  int scratch = -1;

  constexpr bool writes(int operand) const { return operand < output_count || operand == scratch; }

  constexpr int operand_count() const {
    int count = 0;
    while (count < kMaxOperands && operands[count] != nullptr) ++count;
    return count;
  }
};

// Such as "unary_Exp_f32_f32".
std::string name_of(const Variant& variant);
// The WGSL.
std::string source_of(const Variant& variant, const Traits& traits);

}  // namespace anydevice::wgpu
