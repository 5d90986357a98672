// The one argument of each kernel: its work, as backend/gpu_common/work.h describes it, and the
// addresses. Kernels take the op as a value and branch on it once per pack: they wait on memory
// anyway, and the PTX stays small.
#pragma once

#include "anydevice/dtype.h"
#include "backend/gpu_common/work.h"
#include "ops/attention.h"
#include "ops/comparison.h"
#include "ops/experts.h"
#include "ops/fused.h"
#include "ops/loop.h"
#include "ops/op.h"
#include "ops/quantized.h"
#include "ops/sort_key.h"
#include "ops/window.h"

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
  Op op;
  DType to;
  DType from;
  // How the integers of `from` lie in memory.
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
  bool multiplies;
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
  // Operands 0 and 1 of TakeLoops.
  void* slices;
  void* indexed;
  // The indices: int32 if `narrow`, and else int64.
  const void* given;
  bool narrow;
  bool is_put;
};

// A launch may have 4,096 bytes of arguments.
struct UploadParams {
  uint8_t* to;
  int64_t count;
  uint8_t bytes[4080];
};

// A tile of the transpose has this side.
inline constexpr int kTransposeTile = 64;

// A copy whose output is contiguous along one level, and whose input is along another.
struct TransposeParams {
  Loop::Level along_out;
  Loop::Level along_in;
  Loop others;
  void* out;
  const void* in;
};

// The elements that each thread takes when a block makes a run.
inline constexpr int kSortEach = 8;

// Each row's sorted runs. A run has the best `length` of `span` neighbouring elements, or all of
// them if they are fewer.
struct Runs {
  int64_t count;
  int64_t span;
  int64_t length;
  // Of 4 bytes each, or of 8 for elements of that size.
  void* keys;
  int64_t* positions;

  ANYDEVICE_INLINE int64_t start(int64_t row, int64_t run) const {
    return (row * count + run) * length;
  }
};

struct TopKParams {
  Loop rows;
  Loop::Level row;
  // The rows of this launch.
  int64_t first_row;
  int64_t count;
  int64_t k;
  const void* in;
  // Either may be null.
  void* values;
  int64_t* indices;
  SortOrder order;
  Runs from;
  Runs to;
  // A first run's length, rounded up to a power of two. Shared memory has this many keys, and as
  // many positions of 2 bytes.
  int room;
};

// The side of a block's tile of a product.
inline constexpr int kTile = 64;
// On tensor cores: a block's threads, the side of its tile, and the steps that it takes at a time.
inline constexpr int kTensorThreads = 128;
inline constexpr int kTensorTile = 128;
inline constexpr int kTensorDepth = 32;
// Without tiles, this many rows of a meet a column of b at a time, in packs of kDotPack steps.
inline constexpr int kFewRows = 4;
inline constexpr int kDotPack = 8;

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
  bool out_packed;
  bool a_packed;
  bool b_packed;
  // Of a team that takes a dot product.
  int width;
  // If over 1, blocks take `part_length` steps each. `out` is then dense float32 sums, part after
  // part, which the epilogue adds.
  int64_t parts;
  int64_t part_length;
};

// a is the filters, and b the input. The batch's last operand is the bias.
struct ConvParams {
  MatmulParams product;
  Window window;
};

struct PlanewiseParams {
  Window window;
  void* out;
  const void* x;
  const void* weight;
  const void* bias;
  // Of the output.
  int64_t planes;
  int64_t channels;
  int64_t multiplier;
  Fold fold;
  Activation activation;
};

// Where each matrix of a batch starts, for cuBLAS.
struct AddressParams {
  // Its strides are in bytes.
  Loop batch;
  int64_t batches;
  // The first addresses of out, a and b.
  uint64_t first[3];
  // All of out's, then a's, then b's.
  uint64_t* addresses;
};

struct QuantizedWeights {
  const uint8_t* data;
  int64_t panel_bytes;
  Encoding encoding;
};

// x, rounded. Each block has 32 bytes of codes, and four factors: its scale, and the sums of its
// values, of its first half's and of its second half's.
struct RoundedRows {
  uint32_t* codes;
  float* factors;
};

struct RealignParams {
  uint16_t* to;
  const uint16_t* from;
  int64_t count;
};

struct RoundParams {
  RoundedRows rounded;
  const void* x;
  int64_t count;
  DType dtype;
};

// Without experts, `chosen` and `order` are null, and each pair is a row of x.
struct QuantizedTilesParams : ExpertsSizes {
  RoundedRows x;
  const void* weights;
  int64_t panel_bytes;
  const void* bias;
  void* out;
  int64_t groups;
  // As in MatmulParams.
  int64_t parts;
  int64_t part_length;
  // Of the bias and the output.
  DType dtype;
  // Whether the output's rows are whole, aligned packs of four.
  bool packed;
  Activation activation;
};

struct ExpertsParams : ExpertsSizes {
  const void* weights;
  const float* x;
  const float* bias;
  float* out;
  // Whether the rows of x and of the weights are whole, aligned packs.
  bool packed;
  Activation activation;
};

struct DequantizeParams {
  QuantizedWeights weights;
  float* out;
  const int64_t* rows;
  int64_t count;
  int64_t columns;
  int64_t all_rows;
};

struct LinearsParams : LinearsSizes {
  // x and the output are float32, but for a QuantizedDotsParams.
  const void* x;
  const void* weights[kMost];
  void* out;
  // Either may be null.
  const float* factors;
  const float* addend;
  float eps;
  bool normalises;
  // Whether each row of x, of the factors and of dense weights is whole, aligned packs.
  bool packed;
  Activation activation;
};

// The columns that a warp of the quantized dot products takes at a time.
inline constexpr int kChunk = 256;

// A block of the quantized tiles takes this many rows of x, by kTensorTile of the weights.
inline constexpr int kQuantizedRows = 64;

// It may have any number of rows. x and the factors are aligned to 16 bytes.
struct QuantizedDotsParams : LinearsParams {
  // Each row of the output is a pair. Without experts, `chosen` and `order` are null.
  ExpertsSizes experts;
  const void* bias;
  int64_t panel_bytes;
  int64_t items;
  // As in MatmulParams.
  int64_t parts;
  int64_t part_length;
  // Of x, the bias and the output.
  DType dtype;
};

struct CacheWriteParams : CacheWriteLoops {
  void* cache;
  const float* values;
  const int64_t* row_values;
  // Both are null if nothing is turned.
  const int64_t* position_values;
  const float* frequencies;
};

struct ChainParams : MapParams {
  uint64_t links;
  float numbers[Link::kMost];
};

// A block of the plain attention kernel takes this many queries, and this many columns of the
// values.
inline constexpr int kQueries = 32;
inline constexpr int kValueColumns = 64;
inline constexpr int kAttentionThreads = 128;

// On tensor cores, a block takes this many query rows. For a key size rounded up to 64, 128 or 256,
// it takes as many keys at a time, and columns of the values, as its registers hold.
inline constexpr int kTensorQueries = 64;
ANYDEVICE_INLINE constexpr int tensor_keys(int size) { return size > 128 ? 32 : 64; }
ANYDEVICE_INLINE constexpr int tensor_columns(int size) { return size > 128 ? 128 : size; }

// For few queries: a block's threads and query rows, the elements of a lane's pack, and the keys
// that a team has on their way at once.
inline constexpr int kDecodeThreads = 128;
inline constexpr int kDecodeRows = 4;
inline constexpr int kDecodePack = 8;
inline constexpr int kDecodeKeys = 4;

// The floats that precede the sums of a partial result; see attention.cuh.
inline constexpr int kPartialHead = 2;

struct AttentionParams : AttentionLoops {
  struct {
    void* out;
    const void* q;
    const void* k;
    const void* v;
    const void* mask;
  } data;
  // If over 1, blocks take `part_length` keys each, and leave their results in `partials`.
  // A shorter sequence has shorter parts, which are a multiple of `part_step`.
  int64_t parts;
  int64_t part_length;
  int64_t part_step;
  float* partials;
  double scale_over_cap;
  // Of a team that takes a key.
  int width;
  bool out_packed;
  bool q_packed;
  bool k_packed;
  bool v_packed;
  // Whether the plain kernel skips each tile whose results are there already, and are all finite.
  bool repairs;
};

}  // namespace anydevice::cuda
