// The C++ side of src/backend/wgpu/bridge.rs.
#pragma once

#include "anydevice/device.h"
#include "anydevice/error.h"
#include "rust/cxx.h"

namespace anydevice::wgpu {

struct ShaderText;

// Every shader, as it is for a device with this least subgroup size, which is 1 for none.
rust::Vec<ShaderText> all_shaders(int32_t subgroup);

}  // namespace anydevice::wgpu
