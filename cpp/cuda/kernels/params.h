// The one argument of each kernel: its work, as gpu/work.h describes it, and the addresses. Kernels
// take the op as a value and branch on it once per pack: they wait on memory anyway, and the PTX
// stays small.
#pragma once

#include "anydevice/dtype.h"
#include "common/attention.h"
#include "common/comparison.h"
#include "common/loop.h"
#include "common/op.h"
#include "common/quantized.h"
#include "common/rope.h"
#include "common/sort_key.h"
#include "gpu/work.h"

namespace anydevice::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 256;
inline constexpr int kRowThreads = 512;

// The elements of a pack.
template <class T>
inline constexpr int kPack = gpu::kPackBytes / sizeof(T);

// How an integer or a bool lies in memory; see values.cuh.
struct IntegerFormat {
  uint8_t itemsize;
  bool is_signed;
  bool is_bool;
};

struct MapParams : gpu::Map {
  // The output, then the inputs.
  void* data[Loop::kOperands];
  double real;
  int64_t integer;
  int8_t number_side;
  Op op;
  DType to;
  DType from;
  // That of `from`.
  IntegerFormat format;
  Comparison comparison;
};

// The elements per pack of a cast, by the type that it goes through.
template <class Hub>
inline constexpr int kCastPack = kSame<Hub, float> ? 8 : 4;

struct ReduceParams : gpu::Reduce {
  const void* in;
  void* out;
  // Where parts > 1: for each output, a 16-byte state per part.
  void* partials;
  IntegerFormat format;
};

struct ScanParams : gpu::Scan {
  const void* in;
  // Null for the launch that only finds the totals.
  void* out;
  // Where parts > 1: for each row, a float, double or int64 per part.
  void* totals;
  IntegerFormat format;
};

enum class RowVariant : uint8_t {
  Plain,
  // For softmax: log_softmax.
  Logarithm,
  // For a norm: the mean is subtracted first.
  Centred,
};

struct RowParams : gpu::Rows {
  void* out;
  const void* in;
  // Either may be null.
  const void* weight;
  const void* bias;
  double eps;
  RowVariant variant;
  // Whether the weight and bias are float32 beside half data.
  bool float_parameters;
};

struct TakeParams : gpu::Take {
  // Operands 0 and 1 of plan_take().
  void* slices;
  void* indexed;
  // The indices: int32 if `narrow`, and else int64.
  const void* given;
  // The number of the first bad index, or all ones.
  unsigned long long* first_bad;
  bool narrow;
  bool is_put;
};

struct TopKParams : gpu::TopK {
  const void* in;
  // Either may be null.
  void* values;
  int64_t* indices;
  // The highest key comes first.
  SortOrder order;
  // For each block, `room` candidates of 16 bytes.
  void* candidates;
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
  Activation activation;
};

struct QuantizedWeights {
  const uint8_t* data;
  int64_t panel_bytes;
  Encoding encoding;
};

// Up to this many rows of x meet quantized weights without tiles.
inline constexpr int kFewRows = 4;

// The weights take the place of b.
struct QuantizedParams : MatmulParams {
  QuantizedWeights weights;
};

struct DequantizeParams {
  QuantizedWeights weights;
  float* out;
  const int64_t* rows;
  int64_t count;
  int64_t columns;
};

// The heads that share each sine and cosine.
inline constexpr int kRopeHeads = 4;

struct RopeParams : RopePlan {
  void* out;
  const void* x;
  // The positions.
  const int64_t* given;
  const float* frequencies;
};

// A block of the attention kernel takes this many queries, and this many columns of the values.
inline constexpr int kQueries = 32;
inline constexpr int kValueColumns = 64;
inline constexpr int kAttentionThreads = 128;

struct AttentionParams : AttentionPlan {
  struct {
    void* out;
    const void* q;
    const void* k;
    const void* v;
    const void* mask;
  } data;
};

}  // namespace anydevice::cuda
