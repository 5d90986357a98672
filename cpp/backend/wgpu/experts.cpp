// Products with chosen experts; see kernels/experts.wgsl.

#include "ops/experts.h"

#include <cinttypes>

#include "backend/wgpu/ops.h"
#include "backend/wgpu/weight_options.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kDenseExpertsShader{
    "dense_experts",
    {"out", "weights", "x", "bias", "chosen", "order"},
    1,
    "team elementary activation weight_options experts dense_experts"};
constexpr Shader kQuantizedExpertsShader{
    "quantized_experts",
    {"out", "weights", "x", "bias", "chosen", "order"},
    1,
    "team elementary activation weight_options quantized quantized_row experts quantized_experts"};

enum : uint8_t { kOut, kWeights, kX, kBias, kChosen, kOrder };
enum : uint8_t { kInner, kColumns, kSlots, kTokens };
// A thread loops over its share of a row for each place, and drivers end a thread that loops for
// long.
constexpr int64_t kLongestRow = 1 << 15;

// `piece` with so many rows of the weights, from the start of a panel.
Space with_weights(Space piece, const ExpertsCall& call, int64_t first_row, int64_t rows) {
  const int64_t k = call.x.size(2);
  const int64_t panel_bytes = call.is_quantized ? encoding_of(call.format).panel_bytes(k)
                                                : kPanelRows * k * call.weights.itemsize();
  Location start = Location::of(call.weights);
  start.offset += first_row / kPanelRows * panel_bytes;
  piece.operands[kWeights] = {start, call.is_quantized ? kWeightWords : call.weights.dtype()};
  const int64_t length = call.is_quantized ? panel_bytes / 4 : k;
  piece.add(Level{length, {0, 1}});
  piece.add(Level{call.is_quantized ? ceil_div(rows, kPanelRows) : rows, {0, length}});
  return piece;
}

}  // namespace

void compute(Launcher& launcher, const ExpertsCall& call) {
  const ExpertsSizes sizes = sizes_of(call);
  if (sizes.k > kLongestRow) {
    fail(ErrorKind::InvalidArgument,
         "an expert's rows have %" PRId64 " values, but this device takes at most %" PRId64,
         sizes.k, kLongestRow);
  }
  const int64_t slots = call.out.size(1);
  Space space{Operand::of(call.out),
              Operand::unused(DType::Int32),
              Operand::of(call.x),
              call.bias != nullptr ? Operand::of(*call.bias) : Operand::unused(DType::Float32),
              Operand::of(call.chosen),
              Operand::unused(DType::Int32)};
  space.add(Level{sizes.k, {0, 0, 1}});
  space.add(Level{sizes.n, {1, 0, 0, 1}});
  space.add(Level{slots, {sizes.n, 0, sizes.sharing > 1 ? 0 : sizes.k, 0, 1, 1}});
  space.add(
      Level{call.out.size(0), {slots * sizes.n, 0, call.x.size(1) * sizes.k, 0, slots, slots}});
  space.add(Level{sizes.experts, {0, 0, 0, sizes.n}});
  const auto choose = [&](const Space& piece) {
    const bool fits =
        launcher.fits(piece, kOut) && launcher.fits(piece, kX) && launcher.fits(piece, kChosen);
    return fits ? -1 : piece.outermost_level(kSlots, kTokens + 1);
  };
  // The order ranges over all the pairs, so it serves only a dispatch that has them all.
  if (call.order != nullptr && choose(space) < 0) space.operands[kOrder] = Operand::of(*call.order);

  // Any expert may be chosen, so each piece meets all the rows, half a binding of them at a time.
  const int64_t all_rows = sizes.experts * sizes.n;
  const Bytes panel = with_weights(space, call, 0, kPanelRows).bytes_of(kWeights);
  const int64_t rows = kPanelRows * greater<int64_t>(1, launcher.traits.binding_bytes / 2 /
                                                            (panel.end - panel.begin));
  // The places that one workgroup takes.
  const int64_t places = call.is_quantized ? 1 : 4;
  const int64_t work =
      places * kPanelRows * sizes.k * (call.is_quantized ? kWorkPerWeight : streaming_work(1, 12));
  const int64_t most_groups = greater<int64_t>(1, launcher.traits.work / work);
  if (call.is_quantized) launcher.format = call.format;
  WeightOptions options;
  options.activation = static_cast<uint32_t>(call.activation);
  options.has_bias = call.bias != nullptr ? 1 : 0;
  split(space, choose, [&](const Space& piece) {
    const int64_t groups =
        ceil_div(piece.count(kSlots, kTokens + 1), places) * ceil_div(sizes.n, kPanelRows);
    for (int64_t row = 0; row < all_rows; row += rows) {
      const Space whole = with_weights(piece, call, row, lesser(rows, all_rows - row));
      options.first_panel = static_cast<uint32_t>(row / kPanelRows);
      for (int64_t group = 0; group < groups; group += most_groups) {
        const int64_t count = lesser(most_groups, groups - group);
        options.first_group = static_cast<uint32_t>(group);
        launcher.run(call.is_quantized ? kQuantizedExpertsShader : kDenseExpertsShader, whole,
                     options, count, count * work);
      }
    }
  });
}

}  // namespace anydevice::wgpu
