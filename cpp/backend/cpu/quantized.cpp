// The ops on quantized weights.

#include "ops/loops.h"
#include "backend/cpu/formats.h"
#include "backend/cpu/host/dots.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"
#include "backend/cpu/split.h"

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
void finish(const Call& call, const QuantizedPlan& plan, float* sums, int64_t rows, float* out,
            int64_t first) {
  const int64_t count = lesser<int64_t>(kPanelRows, plan.n - first);
  if (call.input_count > 2) {
    for_each_vector<float>(count, [&](int64_t i, auto width) {
      const Vec<float> bias = load(call.inputs[2].data<float>() + first + i, width);
      for (float* sum = sums + i; sum < sums + rows * kPanelRows; sum += kPanelRows) {
        store(sum, load(sum) + bias);
      }
    });
  }
  if (const RunKernel activate = activation_kernel(call.options.activation, DType::Float32)) {
    activate({sums, {sums}, rows * kPanelRows});
  }
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<float>(count,
                           [to = out + row * plan.n + first, from = sums + row * kPanelRows](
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

void quantized_linear(const Call& call) {
  const QuantizedPlan plan = plan_quantized_linear(call);
  const QuantizedFormat format = call.options.format;
  const Int8Dots dots = cpu::int8_dots(format);
  const int64_t blocks = plan.k / kBlockValues;
  auto* x = call.context.scratch<char>(plan.m * blocks * dots.block_bytes);
  call.context.parallel_for(plan.m * blocks, 512, [&](int64_t begin, int64_t end) {
    dots.round(x + begin * dots.block_bytes, call.inputs[0].data<float>() + begin * kBlockValues,
               end - begin);
  });

  // A task takes the same panel of each of a few stretches of the weights, and a thread's next task
  // goes on from there.
  const int64_t panels = ceil_div(plan.n, kPanelRows);
  const int64_t streams = plan.m <= kStreamedRows && !call.options.as_in_file
                              ? streams_for(panels, call.context.threads())
                              : 1;
  const int64_t stretch = ceil_div(panels, streams);
  const int64_t height = round_up(ceil_div(plan.m, ceil_div(plan.m, kMostRows)), 4);
  const int64_t grain = ceil_div(kTaskWork / kPanelRows / streams / (height + 8), plan.k + 1);
  const auto run = [&](int64_t begin, int64_t end, uint8_t* packed) {
    alignas(kCacheLine) float sums[kMostRows * kPanelRows];
    for (int64_t next = begin; next < end; ++next) {
      const int64_t row = next / stretch * height;
      const int64_t first = next % stretch;
      PanelProduct p{
          sums, x + row * blocks * dots.block_bytes, lesser(height, plan.m - row), blocks, {}, 0};
      for (int64_t panel = first; panel < panels; panel += stretch) {
        p.panels[p.count++] = call.inputs[1].data<uint8_t>() + panel * plan.panel_bytes;
      }
      if (call.options.as_in_file) {
        pack_panel(format, packed, p.panels[0],
                   lesser<int64_t>(kPanelRows, plan.n - first * kPanelRows), plan.k);
        p.panels[0] = packed;
      }
      dots.multiply(p);
      for (int64_t i = 0; i < p.count; ++i) {
        finish(call, plan, sums + i * p.rows * kPanelRows, p.rows,
               call.outputs[0].data<float>() + row * plan.n, (first + i * stretch) * kPanelRows);
      }
    }
  };
  parallel_with_scratch<uint8_t>(call.context, ceil_div(plan.m, height) * stretch, grain,
                                 call.options.as_in_file ? plan.panel_bytes : 0, run);
}

void dequantize(const Call& call) {
  const QuantizedPlan plan = plan_dequantize(call);
  with_format(call.options.format, [&](auto tag) {
    call.context.parallel_for(plan.n, kGrain / plan.k, [&](int64_t begin, int64_t end) {
      constexpr Encoding kEncoding = encoding_of(decltype(tag)::kValue);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = call.inputs[1].data<int64_t>()[i];
        const uint8_t* panel = call.inputs[0].data<uint8_t>() + row / kPanelRows * plan.panel_bytes;
        for (int64_t column = 0; column < plan.k; column += kBlockValues) {
          const RowBlock<WidenFloat16> block(kEncoding, panel, static_cast<int>(row % kPanelRows),
                                             column / kBlockValues);
          float values[kBlockSteps][4];
#pragma GCC unroll 8
          for (int step = 0; step < kBlockSteps; ++step) block.decode(step, values[step]);
          std::memcpy(call.outputs[0].data<float>() + i * plan.k + column, values, sizeof values);
        }
      }
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
