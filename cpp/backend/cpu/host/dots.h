// The innermost loops of products, for which some CPUs have instructions beyond those of their
// instruction set. Only these loops are compiled again for such an extension.
#pragma once

#include "ops/quantized.h"

namespace anydevice::cpu {

// A thread reads weights as one stream, or as several distant ones; see host/reading.h. It asks for
// each line this many bytes before it is needed.
inline constexpr int kStreams = 4;
inline constexpr int64_t kOneStreamAhead = 6144;
inline constexpr int64_t kStreamsAhead = 1280;

// sums (panels, rows, kPanelRows) = x (rows, blocks) times the transposes of some panels. x has
// been rounded. There are up to kStreams panels for one row of x, and otherwise one.
struct PanelProduct {
  float* sums;
  const void* x;
  int64_t rows;
  int64_t blocks;
  const uint8_t* panels[kStreams];
  int64_t count;
  // Unless this is 0, the one panel is really so many rows as a file has them.
  int64_t file_rows;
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
  // Where b is not packed, the line this many bytes past each one that is read is asked for.
  int64_t ahead = 0;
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
