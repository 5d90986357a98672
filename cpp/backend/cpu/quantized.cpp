// The ops on quantized weights.

#include "backend/cpu/formats.h"
#include "backend/cpu/host/dots.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"
#include "backend/cpu/split.h"
#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The most rows of x that meet a panel at a time. Their sums stay in the first-level cache.
constexpr int64_t kMostRows = 128;
// Multiply-adds that are worth a task of their own, where reading a weight counts as eight.
constexpr int64_t kTaskWork = 1 << 18;

struct WidenFloat16 {
  ANYDEVICE_INLINE float operator()(uint16_t bits) const { return from_float16(Halves{bits})[0]; }
};

// Adds the bias and the activation to the sums of one panel, and writes `count` of each row.
void finish(const QuantizedLinearCall& call, const QuantizedSizes& sizes, float* sums, int64_t rows,
            float* out, int64_t first) {
  const int64_t count = lesser<int64_t>(kPanelRows, sizes.n - first);
  if (call.bias != nullptr) {
    for_each_vector<float>(count, [&](int64_t i, auto width) {
      const Vec<float> bias = load(call.bias->data<float>() + first + i, width);
      for (float* sum = sums + i; sum < sums + rows * kPanelRows; sum += kPanelRows) {
        store(sum, load(sum) + bias);
      }
    });
  }
  if (const RunKernel activate = activation_kernel(call.activation, DType::Float32)) {
    activate({sums, {sums}, rows * kPanelRows});
  }
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<float>(count,
                           [to = out + row * sizes.n + first, from = sums + row * kPanelRows](
                               int64_t i, auto width) { store(to + i, load(from + i), width); });
  }
}

// As many as leave the busiest thread no more panels than it must have, or nearly so.
int64_t streams_for(int64_t panels, int64_t threads) {
  const int64_t least = ceil_div(panels, threads);
  int64_t streams = kStreams;
  while (round_up(least, streams) > least + least / 8) --streams;
  return streams;
}

}  // namespace

void compute(const QuantizedLinearCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  const QuantizedFormat format = call.format;
  const Int8Dots dots = cpu::int8_dots(format);
  const int64_t blocks = sizes.k / kBlockValues;
  auto* x = call.context.scratch<char>(sizes.m * blocks * dots.block_bytes);
  call.context.parallel_for(sizes.m * blocks, 512, [&](int64_t begin, int64_t end) {
    dots.round(x + begin * dots.block_bytes, call.x.data<float>() + begin * kBlockValues,
               end - begin);
  });

  // A task takes the same panel of each of a few stretches of the weights, and a thread's next task
  // goes on from there.
  const int64_t panels = ceil_div(sizes.n, kPanelRows);
  const int64_t streams = sizes.m <= kStreamedRows && !call.as_in_file
                              ? streams_for(panels, call.context.threads())
                              : 1;
  const int64_t stretch = ceil_div(panels, streams);
  const int64_t height = round_up(ceil_div(sizes.m, ceil_div(sizes.m, kMostRows)), 4);
  const int64_t grain = ceil_div(kTaskWork / kPanelRows / streams / (height + 8), sizes.k + 1);
  const auto run = [&](int64_t begin, int64_t end, uint8_t* packed) {
    alignas(kCacheLine) float sums[kMostRows * kPanelRows];
    for (int64_t next = begin; next < end; ++next) {
      const int64_t row = next / stretch * height;
      const int64_t first = next % stretch;
      PanelProduct p{
          sums, x + row * blocks * dots.block_bytes, lesser(height, sizes.m - row), blocks, {}, 0};
      for (int64_t panel = first; panel < panels; panel += stretch) {
        p.panels[p.count++] = call.weights.data<uint8_t>() + panel * sizes.panel_bytes;
      }
      if (call.as_in_file) {
        pack_panel(format, packed, p.panels[0],
                   lesser<int64_t>(kPanelRows, sizes.n - first * kPanelRows), sizes.k);
        p.panels[0] = packed;
      }
      dots.multiply(p);
      for (int64_t i = 0; i < p.count; ++i) {
        finish(call, sizes, sums + i * p.rows * kPanelRows, p.rows,
               call.out.data<float>() + row * sizes.n, (first + i * stretch) * kPanelRows);
      }
    }
  };
  parallel_with_scratch<uint8_t>(call.context, ceil_div(sizes.m, height) * stretch, grain,
                                 call.as_in_file ? sizes.panel_bytes : 0, run);
}

void compute(const DequantizeCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  with_format(call.format, [&](auto tag) {
    const auto run = [&](int64_t begin, int64_t end, uint8_t* packed) {
      constexpr Encoding kEncoding = encoding_of(decltype(tag)::kValue);
      for (int64_t i = begin; i < end; ++i) {
        int64_t row = position_within(call.rows.data<int64_t>()[i], call.count);
        const uint8_t* weights = call.weights.data<uint8_t>();
        const uint8_t* panel = weights + row / kPanelRows * sizes.panel_bytes;
        if (call.as_in_file) {
          pack_panel(call.format, packed, weights + row * call.weights.size(1), 1, sizes.k);
          panel = packed;
          row = 0;
        }
        for (int64_t column = 0; column < sizes.k; column += kBlockValues) {
          const RowBlock<WidenFloat16> block(kEncoding, panel, static_cast<int>(row % kPanelRows),
                                             column / kBlockValues);
          float values[kBlockSteps][4];
#pragma GCC unroll 8
          for (int step = 0; step < kBlockSteps; ++step) block.decode(step, values[step]);
          std::memcpy(call.out.data<float>() + i * sizes.k + column, values, sizeof values);
        }
      }
    };
    parallel_with_scratch<uint8_t>(call.context, sizes.n, kGrain / sizes.k,
                                   call.as_in_file ? sizes.panel_bytes : 0, run);
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
