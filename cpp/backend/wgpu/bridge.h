// The C++ side of src/backend/wgpu/bridge.rs.
#pragma once

#include "anydevice/device.h"
#include "backend/wgpu/command.h"
#include "ops/call.h"
#include "rust/cxx.h"

namespace anydevice::wgpu {

struct ShaderText;

void set_traits(Device device, const Traits& traits) noexcept;
ShaderText shader_text(const Variant& variant, const Traits& traits);
size_t variants_for(const Context& context, const Node& node, const Traits& traits,
                    rust::Slice<Variant> found);

}  // namespace anydevice::wgpu
