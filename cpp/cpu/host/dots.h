// The innermost loops of products, for which some CPUs have instructions beyond those of their
// instruction set. Only these loops are compiled again for such an extension.
#pragma once

#include "common/quantized.h"

namespace anydevice::cpu {

// 32 neighbouring values of x, rounded to 8 bits.
struct RoundedBlock {
  int8_t codes[kBlockValues];
  // What the integer sum of each part of a block starts from; see int8_dots.cpp.
  int32_t starts[2];
  float scale;
  // The sum of the rounded values.
  float total;
};

// sums (rows, kPanelRows) = x (rows, blocks) times the transpose of a panel.
struct PanelProduct {
  float* sums;
  const RoundedBlock* x;
  const uint8_t* panel;
  int64_t rows;
  int64_t blocks;
};

struct Int8Dots {
  // Rounds `blocks` blocks of floats, for a product with weights of that format.
  void (*round)(QuantizedFormat format, RoundedBlock* to, const float* from, int64_t blocks);
  void (*multiply)(QuantizedFormat format, const PanelProduct& product);
};

// c (rows, columns) = a (rows, depth) times b, plus what c held if `add`. Each user of this says
// how b lies.
template <class C>
struct Strip {
  C* c;
  int64_t c_pitch;
  const C* a;
  int64_t a_pitch;
  const void* b;
  int64_t b_pitch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool add;
};

// As the functions of gemm.h with these names, where each float is really two bfloat16s that are
// neighbours along the inner axis.
struct BFloat16Dots {
  void (*multiply_strip)(const Strip<float>& strip);
  void (*multiply_by_columns)(const Strip<float>& strip);
};

// Those of the instruction set in use. Most have no bfloat16 ones.
const Int8Dots& int8_dots();
const BFloat16Dots* bfloat16_dots();

}  // namespace anydevice::cpu
