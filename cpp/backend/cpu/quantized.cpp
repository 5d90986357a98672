// The ops on quantized weights.

#include "backend/cpu/formats.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/host/dots.h"
#include "backend/cpu/host/reading.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"
#include "backend/cpu/split.h"
#include "ops/fused.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The most rows of x that meet a panel at a time. Their sums stay in the first-level cache.
constexpr int64_t kMostRows = 132;
// Multiply-adds that are worth a task of their own, where reading a weight counts as eight.
constexpr int64_t kTaskWork = 1 << 18;

struct WidenFloat16 {
  ANYDEVICE_INLINE float operator()(uint16_t bits) const { return from_float16(Halves{bits})[0]; }
};

// Products of one input with several weights. A plain `linear` is one of them.
struct Products {
  const Context& context;
  LinearsSizes sizes;
  QuantizedFormat format;
  const float* x;
  const uint8_t* weights[LinearsSizes::kMost];
  float* out;
  // The first product's.
  Activation activation;
  // Any of these may be null.
  const float* factors = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;
  bool as_in_file = false;
};

// Adds the bias, the activation and the addend to the sums of one panel, and writes them.
void finish(const Products& call, LinearsSizes::Tile panel, float* sums, int64_t first_row,
            int64_t rows) {
  const int64_t n = call.sizes.n[panel.product];
  const int64_t first = panel.number * kPanelRows;
  const int64_t count = lesser<int64_t>(kPanelRows, n - first);
  if (call.bias != nullptr) {
    for_each_vector<float>(count, [&](int64_t i, auto width) {
      const Vec<float> bias = load(call.bias + first + i, width);
      for (float* sum = sums + i; sum < sums + rows * kPanelRows; sum += kPanelRows) {
        store(sum, load(sum) + bias);
      }
    });
  }
  if (panel.product == 0 && call.activation != Activation::Identity) {
    activation_kernel(call.activation, DType::Float32)({sums, {sums}, rows * kPanelRows});
  }
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t at = panel.start + (first_row + row) * n + first;
    for_each_vector<float>(count, [&, from = sums + row * kPanelRows](int64_t i, auto width) {
      Vec<float> result = load(from + i);
      if (call.addend != nullptr) result += load(call.addend + at + i, width);
      store(call.out + at + i, result, width);
    });
  }
}

// The input, in the blocks of 8 bits that `dots` multiplies.
const char* round_input(const Products& call, const Int8Dots& dots) {
  const LinearsSizes& sizes = call.sizes;
  const float* x = call.x;
  if (call.factors != nullptr) {
    auto* scaled = call.context.scratch<float>(sizes.m * sizes.k);
    for (int64_t row = 0; row < sizes.m; ++row) {
      float_binary_kernel(Op::Multiply)(
          {scaled + row * sizes.k,
           {x + row * sizes.k, call.factors + row * sizes.factors_stride},
           sizes.k});
    }
    x = scaled;
  }
  const int64_t blocks = sizes.m * sizes.k / kBlockValues;
  auto* rounded = call.context.scratch<char>(blocks * dots.block_bytes);
  call.context.parallel_for(blocks, 512, [&](int64_t begin, int64_t end) {
    dots.round(rounded + begin * dots.block_bytes, x + begin * kBlockValues, end - begin);
  });
  return rounded;
}

// Up to `streams`: as many as leave the busiest thread no more panels than it must have, or nearly
// so.
int64_t streams_for(int64_t panels, int64_t threads, int64_t streams) {
  const int64_t least = ceil_div(panels, threads);
  while (round_up(least, streams) > least + least / 8) --streams;
  return streams;
}

void multiply(const Products& call) {
  const LinearsSizes& sizes = call.sizes;
  const Int8Dots dots = cpu::int8_dots(call.format);
  const int64_t blocks = sizes.k / kBlockValues;
  const int64_t panel_bytes = encoding_of(call.format).panel_bytes(sizes.k);
  const char* x = round_input(call, dots);

  // A task takes the same panel of each of a few stretches of the weights, and a thread's next task
  // goes on from there.
  const int64_t panels = sizes.count_tiles(kPanelRows);
  const bool has_choice = sizes.m == 1 && !call.as_in_file;
  const Reading reading(has_choice ? panels * panel_bytes : 0);
  const int64_t streams =
      has_choice ? streams_for(panels, call.context.threads(), reading.streams()) : 1;
  const int64_t stretch = ceil_div(panels, streams);
  const int64_t height = round_up(ceil_div(sizes.m, ceil_div(sizes.m, kMostRows)), 12);
  const int64_t grain =
      ceil_div(kTaskWork / kPanelRows / streams / (lesser(height, sizes.m) + 8), sizes.k + 1);
  const auto run = [&](int64_t begin, int64_t end) {
    alignas(kCacheLine) float sums[kMostRows * kPanelRows];
    for (int64_t next = begin; next < end; ++next) {
      const int64_t row = next / stretch * height;
      const int64_t first = next % stretch;
      PanelProduct p{
          sums, x + row * blocks * dots.block_bytes, lesser(height, sizes.m - row), blocks, {}, 0,
          0};
      LinearsSizes::Tile own[kStreams];
      for (int64_t panel = first; panel < panels; panel += stretch, ++p.count) {
        own[p.count] = sizes.tile(panel, kPanelRows);
        p.panels[p.count] = call.weights[own[p.count].product] + own[p.count].number * panel_bytes;
      }
      if (call.as_in_file)
        p.file_rows = lesser<int64_t>(kPanelRows, sizes.n[0] - first * kPanelRows);
      dots.multiply(p);
      for (int64_t i = 0; i < p.count; ++i)
        finish(call, own[i], sums + i * p.rows * kPanelRows, row, p.rows);
    }
  };
  call.context.parallel_for(ceil_div(sizes.m, height) * stretch, grain, run);
}

template <class T>
const T* elements_of(const TensorView* view) {
  return static_cast<const T*>(data_of(view));
}

// The elements of a contiguous view, widened if they are half.
const float* as_floats(const Context& context, const TensorView& view) {
  if (view.dtype() == DType::Float32) return view.data<float>();
  auto* wide = context.scratch<float>(view.numel());
  context.parallel_for(view.numel(), kGrain, [&](int64_t begin, int64_t end) {
    widen_rows(wide + begin, 0, Matrix::of(view, begin, {0, 1}), 1, end - begin);
  });
  return wide;
}

}  // namespace

void compute(const QuantizedLinearCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  const bool is_half = call.out.dtype() != DType::Float32;
  float* out = is_half ? call.context.scratch<float>(call.out.numel()) : call.out.data<float>();
  multiply({call.context,
            {sizes.m, sizes.k, {sizes.n}, 0},
            call.format,
            as_floats(call.context, call.x),
            {call.weights.data<uint8_t>()},
            out,
            call.activation,
            nullptr,
            call.bias != nullptr ? as_floats(call.context, *call.bias) : nullptr,
            nullptr,
            call.as_in_file});
  if (!is_half) return;
  call.context.parallel_for(call.out.numel(), kGrain, [&](int64_t begin, int64_t end) {
    narrow_rows(Matrix::of(call.out, begin, {0, 1}), out + begin, 0, 1, end - begin);
  });
}

void compute(const LinearsCall& call) {
  multiply({call.context,
            sizes_of(call),
            call.format,
            call.x.data<float>(),
            {call.first.data<uint8_t>(), elements_of<uint8_t>(call.second),
             elements_of<uint8_t>(call.third)},
            call.out.data<float>(),
            call.activation,
            elements_of<float>(call.factors),
            nullptr,
            elements_of<float>(call.addend)});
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
