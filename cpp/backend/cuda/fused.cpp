// The families that only a replay has.

#include "backend/cuda/ops.h"
#include "backend/cuda/product.h"

namespace anydevice::cuda {

void compute(const LinearsCall& call) {
  LinearsParams p{sizes_of(call),
                  call.x.data<float>(),
                  {call.first.data(), data_of(call.second), data_of(call.third)},
                  call.out.data<float>(),
                  static_cast<const float*>(data_of(call.factors)),
                  static_cast<const float*>(data_of(call.addend)),
                  static_cast<float>(call.eps),
                  call.normalises,
                  true,
                  call.activation};
  if (call.is_quantized) {
    p.x = aligned_data(call, call.x);
    if (p.factors != nullptr)
      p.factors = static_cast<const float*>(aligned_data(call, *call.factors));
    const ExpertsSizes rows{p.m, 1, 1, 0, p.k, nullptr, nullptr};
    return launch_quantized_dots(call, call.format,
                                 {p, rows, nullptr, 0, 0, 1, p.k, DType::Float32});
  }
  for (const TensorView* view : {&call.x, call.factors, &call.first, call.second, call.third})
    p.packed = p.packed && (view == nullptr || is_aligned(*view, {p.k}, gpu::kPackBytes));
  // Each block finds the norms, so there are no more than can be resident.
  Grid grid = gpu::grid_for(limits_of(call), p.count_tiles(1), kWarp, kThreads);
  grid.blocks = lesser<int64_t>(grid.blocks, 4 * processors_of(call));
  launch(call, "linears", kernel_name("linears", call.first.dtype()), grid, p);
}

void compute(const CacheWriteCall& call) {
  launch(call, "rope", kernel_name("cache_write", call.out.dtype()),
         gpu::grid_for(limits_of(call), call.x.numel() / 2, 1, kThreads),
         CacheWriteParams{loops_of(call), call.out.data(), call.x.data<float>(),
                          call.rows.data<int64_t>(),
                          static_cast<const int64_t*>(data_of(call.positions)),
                          static_cast<const float*>(data_of(call.frequencies))});
}

void compute(const ChainCall& call) {
  const auto [work, grid] = gpu::schedule_map(elementwise(call), limits_of(call), kPack<float>);
  ChainParams p{{work,
                 {call.out.data(), call.x.data(), data_of(call.y), data_of(call.z)},
                 call.op,
                 DType::Float32,
                 DType::Float32,
                 {},
                 {}},
                call.links,
                {}};
  std::memcpy(p.numbers, numbers_of(call).of, sizeof p.numbers);
  launch(call, "chain", "chain", grid, p);
}

}  // namespace anydevice::cuda
