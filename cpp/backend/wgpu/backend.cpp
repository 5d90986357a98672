// The back end of Vulkan and Metal GPUs. It turns a list of nodes into a list of commands, which
// Rust gives to wgpu. A device has one queue, which runs its work in order, so there are no streams
// or events.

#include "runtime/backend.h"

#include "anydevice/src/backend/wgpu/bridge.rs.h"
#include "anydevice/src/backend/wgpu/queue.rs.h"
#include "backend/wgpu/ops.h"

namespace anydevice {
namespace wgpu {
namespace {

Traits& traits_of(Device device) {
  static Traits traits[2][INT8_MAX + 1];
  return traits[device.type() == kMPS ? 1 : 0][device.index()];
}

void add_commands(Launcher& launcher, const Node& node) {
  launcher.op = node.op;
  launcher.format = {};
  visit(launcher.context, node, [&](const auto& call) { compute(launcher, call); });
}

class Wgpu final : public Backend {
 public:
  bool has_addresses() override { return false; }

  bool fuses(const Context& context, const Node& node) override {
    const Launcher launcher(context, traits_of(context.device()));
    bool suits = true;
    visit(context, node,
          Overloads{[&](const LinearsCall& call) { suits = is_one_dispatch(launcher, call); },
                    [&](const CacheWriteCall& call) { suits = is_one_dispatch(launcher, call); },
                    [](const Call&) {}});
    return suits;
  }

  void run(const Context& context, Nodes nodes) override {
    Launcher launcher(context, traits_of(context.device()));
    for (const Node& node : nodes) add_commands(launcher, node);
    const auto& [commands, params] = launcher.list();
    auto kind = static_cast<uint8_t>(ErrorKind::Kernel);
    try {
      enqueue(context.device(), {commands.data(), commands.size()}, {params.data(), params.size()},
              kind);
    } catch (const rust::Error& error) {
      fail(static_cast<ErrorKind>(kind), "%s", error.what());
    }
  }
};

}  // namespace

void set_traits(Device device, const Traits& traits) noexcept { traits_of(device) = traits; }

ShaderText shader_text(const Variant& variant, const Traits& traits) {
  return {name_of(variant), source_of(variant, traits)};
}

size_t variants_for(const Context& context, const Node& node, const Traits& traits,
                    rust::Slice<Variant> found) {
  Launcher launcher(context, traits);
  add_commands(launcher, node);
  size_t count = 0;
  for (const Command& command : launcher.list().commands) {
    if (command.action == Action::Dispatch) found.at(count++) = command.variant;
  }
  return count;
}

}  // namespace wgpu

Backend& wgpu_backend() {
  static wgpu::Wgpu backend;
  return backend;
}

}  // namespace anydevice
