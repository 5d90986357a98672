// `Options` of kernels/weight_options.wgsl.
#pragma once

#include "ops/quantized.h"

namespace anydevice::wgpu {

struct WeightOptions {
  explicit WeightOptions(Encoding e)
      : bits(e.bits),
        codes(static_cast<uint32_t>(e.codes)),
        scales(static_cast<uint32_t>(e.scales)),
        factors_start(e.factors_start() / 4),
        codes_start(e.codes_start(0) / 4),
        superblock_words(e.superblock_bytes() / 4),
        spare_reciprocal(256 / greater(1, 8 - e.bits) + 1) {}

  uint32_t bits;
  uint32_t codes;
  uint32_t scales;
  uint32_t factors_start;
  uint32_t codes_start;
  uint32_t superblock_words;
  uint32_t spare_reciprocal;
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
