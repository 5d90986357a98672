// The one argument of each kernel, which the host fills in. Kernels take the op as a value and
// branch on it once per pack: they wait on memory anyway, and the PTX stays small.
#pragma once

#include "anydevice/dtype.h"
#include "common/attention.h"
#include "common/loop.h"
#include "common/op.h"

namespace anydevice::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 256;

// Neighbouring elements that one thread moves in one access.
template <class T>
inline constexpr int kPack = 16 / sizeof(T);

struct Array {
  void* data;
  // Whether its innermost stride is 1, and each pack starts at a multiple of its own size.
  bool packed;
};

struct MapParams {
  Loop loop;
  Array arrays[Loop::kOperands];
  int64_t packs_per_row;
  int64_t packs;
  double real;
  int64_t integer;
  int number_side;
  Op op;
  DType to;
  DType from;
};

// The elements per pack of a cast, by the type that it goes through.
template <class Hub>
inline constexpr int kCastPack = kSame<Hub, float> ? 8 : 4;

struct ReduceParams {
  Loop kept;
  Loop reduced;
  Array in;
  void* out;
  // Where parts > 1: for each output, a 16-byte state per part.
  void* partials;
  int64_t outputs;
  int64_t length;
  int64_t parts;
  // The threads that share an output, in reduce_along, or a line of outputs, in reduce_across.
  int width;
  Op op;
};

template <class T>
inline constexpr int kAcrossPack = sizeof(T) == 8 ? 2 : 4;

inline constexpr int kRowThreads = 512;
// Packs of a row that each thread keeps in registers. Only longer rows are read again.
inline constexpr int kHeldPacks = 4;

struct RowParams {
  Loop rows;
  Loop::Level row;
  Array out;
  Array in;
  Array weight;
  Array bias;
  int64_t count;
  double eps;
  // The threads that share a row: a power of two, and the whole block if over a warp.
  int width;
  Op op;
  // Whether the weight and bias are float32 beside half data.
  bool float_parameters;
};

struct TakeParams {
  Loop outer;
  Loop indices;
  Loop inner;
  Array out;
  Array in;
  const void* given;
  // The number of the first bad index, or all ones.
  unsigned long long* first_bad;
  int64_t count;
  int64_t axis_size;
  int64_t axis_stride;
  int64_t packs_per_row;
  int64_t packs;
  bool narrow;
};

struct TopKParams {
  Loop rows;
  Loop::Level row;
  const void* in;
  void* values;
  int64_t* indices;
  // For each block, `room` 16-byte candidates: k rounded up to a power of two.
  void* candidates;
  int64_t count;
  int64_t k;
  int64_t room;
};

inline constexpr int kTile = 64;

struct MatmulParams {
  Loop batch;
  void* out;
  const void* a;
  const void* b;
  const void* bias;
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;
  Strides out_strides;
  Strides a_strides;
  Strides b_strides;
  Op activation;
};

// A block of the attention kernel takes this many queries, and this many columns of the values.
inline constexpr int kQueries = 32;
inline constexpr int kValueColumns = 64;
inline constexpr int kAttentionThreads = 128;

}  // namespace anydevice::cuda
