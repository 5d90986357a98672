// Decoding quantized weights, and rounding x for tensor cores.

#include "backend/cuda/kernels/quantized.cuh"

namespace anydevice::cuda {

struct WidenFloat16 {
  ANYDEVICE_INLINE float operator()(uint16_t bits) const { return half_bits_to_float(bits); }
};

ANYDEVICE_INLINE RowBlock<WidenFloat16> block_of(const QuantizedWeights& w, int64_t row,
                                                 int64_t block) {
  return {w.encoding, w.data + row / kPanelRows * w.panel_bytes, static_cast<int>(row % kPanelRows),
          block};
}

// A thread takes four values.
ANYDEVICE_KERNEL(dequantize, kThreads, DequantizeParams) {
  const int64_t steps = p.columns / 4;
  for_each_index(p.count * steps, [&](int64_t i) {
    const int64_t step = i % steps;
    Pack<float, 4> values;
    block_of(p.weights, position_within(p.rows[i / steps], p.all_rows), step / kBlockSteps)
        .decode(static_cast<int>(step % kBlockSteps), values.of);
    store_pack(p.out + 4 * i, 1, 4, false, values);
  });
}

ANYDEVICE_KERNEL(realign, kThreads, RealignParams) {
  for_each_index(p.count, [&](int64_t i) { p.to[i] = p.from[i]; });
}

ANYDEVICE_KERNEL(round_blocks, kThreads, RoundParams) {
  // A warp stays together.
  for_each_index(round_up(p.count / kLaneValues, kWarp), [&](int64_t i) {
    const bool inside = i * kLaneValues < p.count;
    const RoundedValues own(inside ? load_values(p.x, i * kLaneValues, p.dtype) : LaneValues{});
    if (!inside) return;
    store_pack(p.rounded.codes + 2 * i, 1, 2, true, own.codes);
    if (i % 4 != 0) return;
    const Pack<float, 4> factors{{own.scale, own.scaled(own.own_total + own.other_total),
                                  own.scaled(own.own_total), own.scaled(own.other_total)}};
    store_pack(p.rounded.factors + i, 1, 4, true, factors);
  });
}

}  // namespace anydevice::cuda
