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

struct Shader {
  const char* name;
  // The names by which the WGSL knows them, outputs first.
  const char* operands[kMaxOperands];
  // An output takes two bindings, and any other operand one.
  int output_count;
  // Its files in kernels/, beyond those that every shader has.
  const char* files;
  Doubles doubles = Doubles::Computed;

  constexpr int operand_count() const {
    int count = 0;
    while (count < kMaxOperands && operands[count] != nullptr) ++count;
    return count;
  }
};

// Such as "unary_Exp_f32_f32".
std::string name_of(const Variant& variant);
// The WGSL. `subgroup` is the device's least subgroup size, or 1 to use no subgroups.
std::string source_of(const Variant& variant, int subgroup);

}  // namespace anydevice::wgpu
