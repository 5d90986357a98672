// The ops on quantized weights; see kernels/quantized.wgsl.

#include <cstring>
#include <utility>

#include "backend/wgpu/ops.h"
#include "backend/wgpu/weight_options.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kQuantizedVectorShader{
    "quantized_vector",
    {"out", "weights", "x", "bias"},
    1,
    "team elementary activation finish weight_options quantized quantized_row quantized_product "
    "quantized_vector"};
constexpr Shader kQuantizedTilesShader{"quantized_tiles",
                                       {"out", "weights", "x", "bias"},
                                       1,
                                       "elementary tiles activation finish weight_options "
                                       "quantized quantized_product quantized_tiles"};
constexpr Shader kByteTilesShader{
    "byte_tiles",
    {"out", "weights", "x", "bias"},
    1,
    "elementary activation finish weight_options quantized byte_dots quantized_product byte_tiles"};
constexpr Shader kRoundShader{
    "round_blocks", {"out", "x"}, 1, "team elementary weight_options rounding round_blocks"};
constexpr Shader kDequantizeShader{
    "dequantize", {"out", "weights", "rows"}, 1, "weight_options quantized dequantize"};

// TILE of tiles.wgsl.
constexpr int64_t kTile = 64;
enum : uint8_t { kOut, kWeights, kX };
enum : uint8_t { kInner, kColumns, kRows };

// The most of a row that one dispatch takes. A longer row is cut between superblocks.
int64_t longest_row(const Launcher& launcher) {
  return greater<int64_t>(256, lesser<int64_t>(1 << 15, launcher.most_elements / kTile));
}

// `piece` with the weights of some panels, and of the stretch of a row that its level 0 covers.
Space with_weights(Space piece, const TensorView& weights, Encoding e, const QuantizedSizes& sizes,
                   int64_t first_panel, int64_t panels) {
  Location start = Location::of(weights);
  start.offset += first_panel * sizes.panel_bytes + e.panel_bytes(piece.levels[0].first);
  piece.operands[kWeights] = {sizes.k > 0 ? start : Location{}, kWeightWords};
  piece.add(Level{e.panel_bytes(piece.levels[0].size) / 4, {0, 1}});
  piece.add(Level{panels, {0, sizes.panel_bytes / 4}});
  return piece;
}

// `piece`, with x as kernels/round_blocks.wgsl leaves it.
Space with_rounded_x(Launcher& launcher, Space piece, Scratch& scratch) {
  const Level& rows = piece.levels[kRows];
  const int64_t count = piece.levels[kInner].size * rows.size;
  const int64_t words = count / kBlockValues * 12;
  Space rounding{scratch.get(launcher.context, words, DType::Int32), piece.operands[kX]};
  rounding.add(Level{piece.levels[kInner].size, {0, 1}});
  rounding.add(Level{rows.size, {0, rows.stride[kX]}});
  rounding.add(Level{words, {1, 0}});
  const QuantizedFormat format = std::exchange(launcher.format, {});
  launcher.run(kRoundShader, rounding, WeightOptions{}, groups_for(count / 8),
               count * kWorkPerElement / 4);
  launcher.format = format;
  piece.operands[kX] = rounding.operands[kOut];
  piece.levels[kInner].stride[kX] = piece.levels[kRows].stride[kX] = 0;
  piece.add(Level{words, {0, 0, 1}});
  return piece;
}

void multiply(Launcher& launcher, const QuantizedLinearCall& call, Operand out) {
  const QuantizedSizes sizes = sizes_of(call);
  const Encoding encoding = encoding_of(call.format);
  Space space{out, Operand::unused(DType::Int32), Operand::of(call.x),
              call.bias != nullptr ? Operand::of(*call.bias) : Operand::unused(call.x.dtype())};
  space.add(Level{sizes.k, {0, 0, 1, 0}});
  space.add(Level{sizes.n, {1, 0, 0, 1}});
  space.add(Level{sizes.m, {sizes.n, 0, sizes.k, 0}});

  const bool few = sizes.m <= 4 || sizes.k == 0;
  const auto groups_of = [&](const Space& piece) {
    const int64_t columns = piece.levels[kColumns].size;
    return few ? ceil_div(columns, kPanelRows) * piece.levels[kRows].size
               : ceil_div(columns, kTile) * ceil_div(piece.levels[kRows].size, kTile);
  };
  const auto work_of = [&](const Space& piece) {
    const int64_t per_step = few ? kPanelRows * kWorkPerWeight : kTile * kTile;
    return groups_of(piece) * per_step * greater<int64_t>(kBlockValues, piece.levels[kInner].size);
  };
  const auto choose = [&](const Space& piece) -> int {
    const int64_t inner = piece.levels[kInner].size;
    const int64_t columns = piece.levels[kColumns].size;
    const int64_t rows = piece.levels[kRows].size;
    if (inner > longest_row(launcher)) return kInner;
    // A weight has about a byte, where the others have four.
    const int64_t elements = greater(rows * greater(inner, columns), columns * inner / 4);
    if (elements <= launcher.most_elements && work_of(piece) <= launcher.traits.work) return -1;
    if (columns > kTile && columns >= rows) return kColumns;
    return rows > kTile ? kRows : columns > kTile ? kColumns : -1;
  };
  Scratch rounded;
  split(space, choose, [&](const Space& piece) {
    const Level& inner = piece.levels[kInner];
    const Level& columns = piece.levels[kColumns];
    WeightOptions options;
    options.adds = inner.first > 0 ? 1 : 0;
    if (inner.first + inner.size == sizes.k) {
      options.activation = static_cast<uint32_t>(call.activation);
      options.has_bias = call.bias != nullptr ? 1 : 0;
    }
    const bool by_bytes = !few && launcher.traits.byte_dots;
    launcher.run(few        ? kQuantizedVectorShader
                 : by_bytes ? kByteTilesShader
                            : kQuantizedTilesShader,
                 with_weights(by_bytes ? with_rounded_x(launcher, piece, rounded) : piece,
                              call.weights, encoding, sizes, columns.first / kPanelRows,
                              ceil_div(columns.size, kPanelRows)),
                 options, groups_of(piece), work_of(piece));
  });
}

}  // namespace

void compute(Launcher& launcher, const QuantizedLinearCall& call) {
  launcher.format = call.format;
  const TensorView& out = call.out;
  if (out.dtype() == DType::Float32 || sizes_of(call).k <= longest_row(launcher))
    return multiply(launcher, call, Operand::of(out));
  // The pieces of a long row add up in the output, where a half would lose their digits.
  Space cast{Operand::of(out), Scratch().get(launcher.context, out.numel(), DType::Float32)};
  cast.add(Level{out.numel(), {1, 1}});
  multiply(launcher, call, cast.operands[1]);
  launcher.map(kCopyShader, Op::Copy, cast);
}

void compute(Launcher& launcher, const DequantizeCall& call) {
  enum : uint8_t { kColumns, kRows };
  launcher.format = call.format;
  const QuantizedSizes sizes = sizes_of(call);
  const Encoding encoding = encoding_of(call.format);
  const TensorView& weights = call.weights;
  Space space{Operand::of(call.out), Operand::unused(DType::Int32), Operand::of(call.rows)};
  space.add(Level{sizes.k, {1, 0, 0}});
  space.add(Level{sizes.n, {sizes.k, 0, 1}});
  const auto choose = [&](const Space& piece) -> int {
    if (piece.levels[kColumns].size > greater<int64_t>(256, launcher.most_elements / kPanelRows))
      return kColumns;
    return piece.count() > launcher.most_elements ? kRows : -1;
  };
  // Any row may be asked for, so each piece meets every panel, half a binding of them at a time.
  const int64_t panels = weights.numel() / sizes.panel_bytes;
  const int64_t step = greater<int64_t>(1, launcher.traits.binding_bytes / 2 / sizes.panel_bytes);
  split(space, choose, [&](const Space& piece) {
    WeightOptions options;
    std::memcpy(options.all_rows, &call.count, sizeof call.count);
    for (int64_t first = 0; first < panels; first += step) {
      options.first_panel = static_cast<uint32_t>(first);
      launcher.run(
          kDequantizeShader,
          with_weights(piece, weights, encoding, sizes, first, lesser(step, panels - first)),
          options, groups_for(piece.count() / 4), piece.count() * kWorkPerElement);
    }
  });
}

}  // namespace anydevice::wgpu
