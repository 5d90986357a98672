// The fused products and writes to a cache. Each is one dispatch, or else is not fused.

#include "ops/fused.h"

#include "backend/wgpu/ops.h"
#include "backend/wgpu/weight_options.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kDenseLinearsShader{
    "dense_linears",
    {"out", "x", "factors", "first", "second", "third", "addend"},
    1,
    "team elementary activation weight_options linears dense_linears"};
constexpr Shader kQuantizedLinearsShader{
    "quantized_linears",
    {"out", "x", "factors", "first", "second", "third", "addend"},
    1,
    "team elementary activation weight_options quantized quantized_row linears quantized_linears"};
constexpr Shader kCacheWriteShader{"cache_write",
                                   {"out", "x", "positions", "frequencies", "rows"},
                                   1,
                                   "elementary sine turn cache_write"};

Operand optional(const TensorView* view, DType dtype) {
  return {view != nullptr ? Location::of(*view) : Location{}, dtype};
}

// The levels of the weights, the output and the addend only say how far those reach.
Space space_of(const LinearsCall& call, const LinearsSizes& sizes) {
  const DType dtype = call.is_quantized ? kWeightWords : call.first.dtype();
  const TensorView* weights[] = {&call.first, call.second, call.third};
  Space space{Operand::of(call.out),
              Operand::of(call.x),
              optional(call.factors, DType::Float32),
              optional(weights[0], dtype),
              optional(weights[1], dtype),
              optional(weights[2], dtype),
              optional(call.addend, DType::Float32)};
  space.add(Level{sizes.k, {0, 1, 1, 1, 1, 1}});
  space.add(Level{sizes.m, {0, sizes.k, sizes.factors_stride}});
  for (const int64_t columns : sizes.n) space.add(Level{columns, {}});
  space.add(Level{call.out.numel(), {1, 0, 0, 0, 0, 0, 1}});
  for (int product = 0; product < LinearsSizes::kMost && weights[product] != nullptr; ++product) {
    // The inner level has reached one row already.
    Level rest{
        weights[product]->numel() * weights[product]->itemsize() / itemsize_of(dtype) - sizes.k + 1,
        {}};
    rest.stride[3 + product] = 1;
    space.add(rest);
  }
  space.add(Level{call.is_quantized ? encoding_of(call.format).panel_bytes(sizes.k) / 4 : 1, {}});
  return space;
}

int64_t work_of(const LinearsCall& call, const LinearsSizes& sizes) {
  const int64_t each =
      call.is_quantized ? sizes.m * kWorkPerWeight : streaming_work(sizes.m, call.first.itemsize());
  return sizes.count_tiles(kPanelRows) * kPanelRows * sizes.k * each;
}

Space space_of(const CacheWriteCall& call) {
  const CacheWriteLoops p = loops_of(call);
  const Strides out = p.out.strides;
  const Strides x = p.x.strides;
  Space space{Operand::of(call.out), Operand::of(call.x), optional(call.positions, DType::Int64),
              optional(call.frequencies, DType::Float32), Operand::of(call.rows)};
  space.add(Level{2, {out.column * p.partner, x.column * p.partner}});
  space.add(Level{p.pairs, {out.column * p.pair_step, x.column * p.pair_step, 0, 1}});
  space.add(Level{p.heads, {p.out.head_stride, p.x.head_stride}});
  space.add(Level{p.length, {0, x.row, p.positions.column, 0, p.rows.column}});
  space.add(Level{p.batch, {p.out.batch_stride, p.x.batch_stride, p.positions.row, 0, p.rows.row}});
  space.add(Level{p.capacity, {out.row}});
  return space;
}

// The work of an element's share of a sine and a cosine.
constexpr int64_t kTurnCost = 4;

bool all_fit(const Launcher& launcher, const Space& space) {
  for (int operand = 0; operand < space.operand_count; ++operand) {
    if (!launcher.fits(space, operand)) return false;
  }
  return true;
}

}  // namespace

bool is_one_dispatch(const Launcher& launcher, const LinearsCall& call) {
  // A thread adds up to 256 packs one after another, as in the plain kernels.
  constexpr int64_t kLongestRow = 1 << 15;
  const LinearsSizes sizes = sizes_of(call);
  return sizes.k <= kLongestRow && work_of(call, sizes) <= launcher.traits.work &&
         all_fit(launcher, space_of(call, sizes));
}

bool is_one_dispatch(const Launcher& launcher, const CacheWriteCall& call) {
  return call.x.numel() <= launcher.most_elements / kTurnCost && all_fit(launcher, space_of(call));
}

void compute(Launcher& launcher, const LinearsCall& call) {
  // TILE of dense_linears.wgsl.
  constexpr int64_t kDenseTile = 8;
  const LinearsSizes sizes = sizes_of(call);
  if (call.is_quantized) launcher.format = call.format;
  WeightOptions options;
  options.activation = static_cast<uint32_t>(call.activation);
  options.adds = call.addend != nullptr ? 1 : 0;
  options.has_factors = call.factors != nullptr ? 1 : 0;
  if (call.normalises) options.eps = static_cast<float>(call.eps);
  launcher.run(
      call.is_quantized ? kQuantizedLinearsShader : kDenseLinearsShader, space_of(call, sizes),
      options,
      call.is_quantized ? sizes.m * sizes.count_tiles(kPanelRows) : sizes.count_tiles(kDenseTile),
      work_of(call, sizes));
}

void compute(Launcher& launcher, const CacheWriteCall& call) {
  const int64_t pairs = call.x.numel() / 2;
  const uint32_t options[] = {static_cast<uint32_t>(pairs), call.frequencies != nullptr ? 1U : 0U};
  launcher.run(kCacheWriteShader, space_of(call), options, groups_for(pairs),
               call.x.numel() * kTurnCost * kWorkPerElement);
}

}  // namespace anydevice::wgpu
