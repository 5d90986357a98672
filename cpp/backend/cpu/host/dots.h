// The innermost loops of products, for which some CPUs have instructions beyond those of their
// instruction set. Only these loops are compiled again for such an extension.
#pragma once

#include "ops/quantized.h"

namespace anydevice::cpu {

// Memory delivers most when each thread reads from several places at once. The CPU's own
// prefetching then does better than any that we could ask for.
inline constexpr int kStreams = 4;

// With up to this many rows of x, reading the weights is most of the cost of a product.
inline constexpr int64_t kStreamedRows = 2;

// sums (panels, rows, kPanelRows) = x (rows, blocks) times the transposes of some panels. x has
// been rounded. There are up to kStreams panels for kStreamedRows, and otherwise one.
struct PanelProduct {
  float* sums;
  const void* x;
  int64_t rows;
  int64_t blocks;
  const uint8_t* panels[kStreams];
  int64_t count;
};

// For products with weights of one format.
struct Int8Dots {
  // Rounds each block of 32 floats to 8 bits and a scale, which take this many bytes.
  void (*round)(void* to, const float* from, int64_t blocks);
  int64_t block_bytes;
  void (*multiply)(const PanelProduct& product);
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

// The loops of the instruction set in use. Most have no bfloat16 ones.
Int8Dots int8_dots(QuantizedFormat format);
const BFloat16Dots* bfloat16_dots();

}  // namespace anydevice::cpu
