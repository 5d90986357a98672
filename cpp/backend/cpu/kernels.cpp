#include "backend/cpu/kernels.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// The back end's fuses() declines this family.
void compute(const CacheWriteCall& call) { fail_no_kernel(call.op); }

void run_nodes(const Context& context, Nodes nodes) {
  for (const Node& node : nodes) visit(context, node, [](const auto& call) { compute(call); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
