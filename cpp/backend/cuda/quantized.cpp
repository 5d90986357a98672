// The ops on quantized weights.

#include "backend/cuda/ops.h"
#include "backend/cuda/product.h"

namespace anydevice::cuda {

namespace {

// With more rows than this, tensor cores take less time than dot products.
constexpr int64_t kMostDotRows = 4;

std::string name_for(const std::string& stem, QuantizedFormat format) {
  constexpr const char* kNames[] = {
#define ANYDEVICE_FORMAT(name, ...) "_" #name,
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
  };
  return stem + kNames[static_cast<int>(format)];
}

// A `linear`, as a product in which each pair is a row of x, or one with chosen experts.
template <class OwnCall>
class Product {
 public:
  Product(const OwnCall& call, const ExpertsSizes& sizes) : call_(call), sizes_(sizes) {
    whole_.out = call.out.data();
    whole_.bias = data_of(call.bias);
    whole_.batches = 1;
    whole_.m = sizes.pairs;
    whole_.n = sizes.n;
    whole_.k = sizes.k;
    whole_.out_strides = {sizes.n, 1};
    whole_.activation = call.activation;
  }

  void run() {
    const bool has_many = sizes_.chosen == nullptr
                              ? sizes_.pairs > kMostDotRows
                              : sizes_.order != nullptr && sizes_.pairs > 2 * sizes_.experts;
    // The kernel counts a row's blocks with 32 bits.
    const bool suits = sizes_.k > 0 && sizes_.k <= INT32_MAX;
    has_many && suits && has_tensor_cores(call_) ? by_tiles() : by_dots();
  }

 private:
  // Fills the GPU with two blocks for each processor, if the parts are at least `shortest` long.
  void split(int64_t blocks, int64_t shortest) {
    const int64_t wanted = lesser(2 * processors_of(call_) / blocks, sizes_.k / shortest);
    split_steps(whole_, sizes_.chosen == nullptr ? wanted : 1, kChunk);
  }

  void by_dots() {
    QuantizedDotsParams p{};
    p.m = sizes_.pairs;
    p.k = sizes_.k;
    p.n[0] = sizes_.n;
    p.x = aligned_data(call_, call_.x);
    p.weights[0] = call_.weights.data();
    p.activation = call_.activation;
    p.experts = sizes_;
    p.bias = whole_.bias;
    p.dtype = call_.x.dtype();
    split(p.m * p.count_tiles(kPanelRows), int64_t{4} * kChunk);
    in_parts(call_, whole_, [&](const MatmulParams& sums) {
      p.out = sums.out;
      p.parts = sums.parts;
      p.part_length = sums.part_length;
      launch_quantized_dots(call_, call_.format, p);
    });
  }

  void by_tiles() {
    const int64_t count = call_.x.numel();
    const RoundedRows x{call_.context.template scratch<uint32_t>(count / 4),
                        call_.context.template scratch<float>(count / kBlockValues * 4)};
    launch(call_, "quantized", "round_blocks",
           gpu::grid_for(limits_of(call_), count / 8, 1, kThreads),
           RoundParams{x, aligned_data(call_, call_.x), count, call_.x.dtype()});
    const int64_t groups =
        sizes_.chosen != nullptr ? 2 * sizes_.experts : ceil_div(sizes_.pairs, kQuantizedRows);
    const int64_t tiles = groups * ceil_div(sizes_.n, kTensorTile);
    split(tiles, int64_t{2} * kChunk);
    const bool packed = sizes_.n % 4 == 0 && is_aligned(call_.out, {}, 4 * call_.out.itemsize());
    in_parts(call_, whole_, [&](const MatmulParams& sums) {
      launch(call_, "quantized_sm80", name_for("quantized_tiles", call_.format),
             blocks_for(call_, tiles * sums.parts, kTensorThreads),
             QuantizedTilesParams{sizes_, x, call_.weights.data(),
                                  encoding_of(call_.format).panel_bytes(sizes_.k), sums.bias,
                                  sums.out, groups, sums.parts, sums.part_length, call_.out.dtype(),
                                  packed, call_.activation});
    });
  }

  const OwnCall& call_;
  ExpertsSizes sizes_;
  MatmulParams whole_{};
};

}  // namespace

const void* aligned_data(const Call& call, const TensorView& view) {
  if (view.numel() == 0 || is_aligned(view, {}, gpu::kPackBytes)) return view.data();
  const int64_t count = view.numel() * view.itemsize() / 2;
  const RealignParams p{call.context.scratch<uint16_t>(count),
                        static_cast<const uint16_t*>(view.data()), count};
  launch(call, "quantized", "realign", gpu::grid_for(limits_of(call), count, 1, kThreads), p);
  return p.to;
}

void launch_quantized_dots(const Call& call, QuantizedFormat format, QuantizedDotsParams p) {
  p.panel_bytes = encoding_of(format).panel_bytes(p.k);
  p.items = p.m * p.parts * p.count_tiles(kPanelRows);
  // Two small blocks on a processor hide each other's waits.
  const int64_t most = p.items > processors_of(call) ? kThreads : kRowThreads;
  const int64_t warps = greater<int64_t>(1, ceil_div(p.part_length, kChunk));
  launch(call, "quantized_dots", name_for("quantized_dots", format),
         blocks_for(call, p.items, static_cast<int>(lesser(most, warps * kWarp))), p);
}

void compute(const QuantizedLinearCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  Product(call, {sizes.m, 1, 1, sizes.n, sizes.k, nullptr, nullptr}).run();
}

void compute(const ExpertsCall& call) {
  const ExpertsSizes sizes = sizes_of(call);
  if (call.is_quantized) return Product(call, sizes).run();
  const bool packed = is_aligned(call.x, {sizes.k}, gpu::kPackBytes) &&
                      is_aligned(call.weights, {sizes.k}, gpu::kPackBytes);
  launch(call, "experts", kernel_name("experts", call.weights.dtype()),
         gpu::grid_for(limits_of(call), ceil_div(sizes.pairs, kFewRows) * sizes.n, kWarp, kThreads),
         ExpertsParams{sizes, call.weights.data(), call.x.data<float>(),
                       static_cast<const float*>(data_of(call.bias)), call.out.data<float>(),
                       packed, call.activation});
}

void compute(const DequantizeCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  launch(
      call, "quantized", "dequantize",
      gpu::grid_for(limits_of(call), sizes.n * sizes.k / 4, 1, kThreads),
      DequantizeParams{{call.weights.data<uint8_t>(), sizes.panel_bytes, encoding_of(call.format)},
                       call.out.data<float>(),
                       call.rows.data<int64_t>(),
                       sizes.n,
                       sizes.k,
                       call.count});
}

}  // namespace anydevice::cuda
