// `Options` of kernels/weight_options.wgsl.
#pragma once

#include <cstdint>

namespace anydevice::wgpu {

struct WeightOptions {
  uint32_t activation = 0;
  uint32_t has_bias = 0;
  uint32_t adds = 0;
  uint32_t first_panel = 0;
  uint32_t all_rows[2] = {};
  float eps = -1;
  uint32_t has_factors = 0;
  uint32_t first_group = 0;
};

}  // namespace anydevice::wgpu
