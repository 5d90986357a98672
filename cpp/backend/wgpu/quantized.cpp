// The ops on quantized weights; see kernels/quantized.wgsl.

#include <cstring>

#include "backend/wgpu/ops.h"
#include "backend/wgpu/weight_options.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kQuantizedVectorShader{"quantized_vector",
                                        {"out", "weights", "x", "bias"},
                                        1,
                                        "team elementary activation finish weight_options "
                                        "quantized quantized_product quantized_vector"};
constexpr Shader kQuantizedTilesShader{"quantized_tiles",
                                       {"out", "weights", "x", "bias"},
                                       1,
                                       "elementary tiles activation finish weight_options "
                                       "quantized quantized_product quantized_tiles"};
constexpr Shader kDequantizeShader{
    "dequantize", {"out", "weights", "rows"}, 1, "weight_options quantized dequantize"};

// TILE of tiles.wgsl.
constexpr int64_t kTile = 64;
// The operand that has the weights.
constexpr int kWeights = 1;

// The most of a row that one dispatch takes. A longer row is cut between superblocks.
int64_t longest_row(const Launcher& launcher) {
  return greater<int64_t>(256, lesser<int64_t>(8192, launcher.most_elements / kTile));
}

// `piece` with the weights of some panels, and of the stretch of a row that its level 0 covers.
Space with_weights(Space piece, const TensorView& weights, Encoding e, const QuantizedSizes& sizes,
                   int64_t first_panel, int64_t panels) {
  Location start = Location::of(weights);
  start.offset += first_panel * sizes.panel_bytes + e.panel_bytes(piece.levels[0].first);
  piece.operands[kWeights] = {sizes.k > 0 ? start : Location{}, DType::Int32};
  piece.add(Level{e.panel_bytes(piece.levels[0].size) / 4, {0, 1}});
  piece.add(Level{panels, {0, sizes.panel_bytes / 4}});
  return piece;
}

}  // namespace

void compute(Launcher& launcher, const QuantizedLinearCall& call) {
  enum : uint8_t { kInner, kColumns, kRows };
  const QuantizedSizes sizes = sizes_of(call);
  const Encoding encoding = encoding_of(call.format);
  Space space{Operand::of(call.out), Operand::unused(DType::Int32), Operand::of(call.x),
              call.bias != nullptr ? Operand::of(*call.bias) : Operand::unused(DType::Float32)};
  space.add(Level{sizes.k, {0, 0, 1, 0}});
  space.add(Level{sizes.n, {1, 0, 0, 1}});
  space.add(Level{sizes.m, {sizes.n, 0, sizes.k, 0}});

  const bool few = sizes.m <= 4;
  const auto groups_of = [&](const Space& piece) {
    const int64_t columns = piece.levels[kColumns].size;
    return few ? ceil_div(columns, kPanelRows)
               : ceil_div(columns, kTile) * ceil_div(piece.levels[kRows].size, kTile);
  };
  const auto work_of = [&](const Space& piece) {
    const int64_t per_step = few ? kPanelRows * kWorkPerElement / 4 : kTile * kTile;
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
  split(space, choose, [&](const Space& piece) {
    const Level& inner = piece.levels[kInner];
    const Level& columns = piece.levels[kColumns];
    WeightOptions options(encoding);
    options.adds = inner.first > 0 ? 1 : 0;
    if (inner.first + inner.size == sizes.k) {
      options.activation = static_cast<uint32_t>(call.activation);
      options.has_bias = call.bias != nullptr ? 1 : 0;
    }
    launcher.run(few ? kQuantizedVectorShader : kQuantizedTilesShader,
                 with_weights(piece, call.weights, encoding, sizes, columns.first / kPanelRows,
                              ceil_div(columns.size, kPanelRows)),
                 options, groups_of(piece), work_of(piece));
  });
}

void compute(Launcher& launcher, const DequantizeCall& call) {
  enum : uint8_t { kColumns, kRows };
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
    WeightOptions options(encoding);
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
