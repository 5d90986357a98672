// The CPU's kernels, for one instruction set.
#pragma once

#include "ops/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// The kernel of each family. One that is left out fails the link.
#define ANYDEVICE_FAMILY(family, fields) void compute(const family##Call& call);
#include "ops/families.def"
#undef ANYDEVICE_FAMILY

void run_nodes(const Context& context, Nodes nodes);

// Packs 1 to kPanelRows rows, which are as a GGUF file has them.
void pack_panel(QuantizedFormat format, uint8_t* panel, const uint8_t* from, int64_t rows,
                int64_t columns);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
