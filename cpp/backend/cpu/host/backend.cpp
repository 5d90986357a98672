// The CPU back end. This folder is compiled once; the kernels above it are compiled once for each
// instruction set.

#include "runtime/backend.h"

#include <string>

#include "backend/cpu/host/instruction_sets.h"
#include "backend/cpu/host/memory.h"
#include "runtime/bridge.h"

namespace anydevice {
namespace cpu {
namespace {

class Cpu final : public NativeBackend {
 public:
  void open(int /*index*/) override {}
  std::string describe(int /*index*/) override { return instruction_set().name; }
  void run(const Context& context, Nodes nodes) override {
    instruction_set().run_nodes(context, nodes);
  }
  // Fusing a norm, a dense product or a cache's write would save only a call.
  bool fuses(const Context& context, const Node& node) override {
    bool gains = false;
    visit(context, node,
          Overloads{[&](const LinearsCall& call) { gains = call.is_quantized && !call.normalises; },
                    [&](const ChainCall&) { gains = true; }, [](const Call&) {}});
    return gains;
  }
  bool has_addresses() override { return true; }

  Location allocate(int /*index*/, size_t bytes, void* /*stream*/, size_t /*keep*/) override {
    return Location::at(allocate_on_host(bytes));
  }

  void release(int /*index*/, Location memory, size_t bytes, void* /*stream*/,
               size_t /*keep*/) override {
    free_on_host(memory.address(), bytes);
  }

  void trim(int /*index*/) override { trim_host(); }
};

}  // namespace
}  // namespace cpu

void pack_panel(uint8_t format, uint8_t* to, const uint8_t* from, size_t rows, size_t columns) {
  cpu::instruction_set().pack_panel(static_cast<QuantizedFormat>(format), to, from,
                                    static_cast<int64_t>(rows), static_cast<int64_t>(columns));
}

Backend& cpu_backend() {
  static cpu::Cpu backend;
  return backend;
}

}  // namespace anydevice
