// The choice among the copies of the CPU's kernels that build.rs compiles.
#pragma once

#include "backend/cpu/host/dots.h"
#include "ops/call.h"

namespace anydevice::cpu {

using RunNodes = void(const Context& context, Nodes nodes);
using PackPanel = void(QuantizedFormat format, uint8_t* panel, const uint8_t* from, int64_t rows,
                       int64_t columns);

struct InstructionSet {
  const char* name;
  bool (*supported)();
  RunNodes* run_nodes;
  PackPanel* pack_panel;
  Int8Dots (*int8_dots)(QuantizedFormat format);
  const BFloat16Dots* bfloat16_dots = nullptr;
};

// The best that the CPU has, or the one that ANYDEVICE_CPU_ISA names.
const InstructionSet& instruction_set();

}  // namespace anydevice::cpu
