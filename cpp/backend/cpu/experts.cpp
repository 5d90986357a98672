// Products with chosen experts. The rows of x are gathered in their experts' order, and a task
// multiplies a run of one expert's by one panel of its weights.

#include "ops/experts.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

constexpr int64_t kLongestRun = 48;
// The steps of a dense product that stay in the first-level cache.
constexpr int64_t kDepth = 1024;

class Experts {
 public:
  explicit Experts(const ExpertsCall& call) : call_(call), sizes_(sizes_of(call)) {
    if (call.is_quantized) {
      dots_ = cpu::int8_dots(call.format);
      panel_bytes_ = encoding_of(call.format).panel_bytes(sizes_.k);
    }
    row_bytes_ = call.is_quantized ? sizes_.k / kBlockValues * dots_.block_bytes : sizes_.k * 4;
    rows_ = call.context.scratch<char>(sizes_.pairs * row_bytes_);
  }

  void run() const {
    call_.context.parallel_for(sizes_.pairs, kGrain / sizes_.k + 1,
                               [&](int64_t begin, int64_t end) {
                                 for (int64_t place = begin; place < end; ++place) gather(place);
                               });
    auto* starts = call_.context.scratch<int64_t>(sizes_.pairs + 1);
    int64_t runs = 0;
    for (int64_t place = 0; place < sizes_.pairs; ++place) {
      if (place == 0 || first_row_at(place) != first_row_at(place - 1) ||
          place - starts[runs - 1] == kLongestRun) {
        starts[runs++] = place;
      }
    }
    starts[runs] = sizes_.pairs;
    // An expert that starts within a panel may reach into one more.
    const int64_t panels = ceil_div(sizes_.n, kPanelRows) + (sizes_.n % kPanelRows != 0 ? 1 : 0);
    const auto tasks = [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t* start = starts + task / panels;
        multiply(start[0], start[1] - start[0], task % panels);
      }
    };
    call_.context.parallel_for(runs * panels, ceil_div(4096, sizes_.k), tasks);
  }

 private:
  int64_t first_row_at(int64_t place) const { return sizes_.first_row_of(sizes_.pair_at(place)); }

  void gather(int64_t place) const {
    const float* x = call_.x.data<float>() + sizes_.pair_at(place) / sizes_.sharing * sizes_.k;
    char* to = rows_ + place * row_bytes_;
    if (call_.is_quantized) return dots_.round(to, x, sizes_.k / kBlockValues);
    std::memcpy(to, x, row_bytes_);
  }

  void multiply(int64_t place, int64_t count, int64_t own_panel) const {
    const int64_t expert = first_row_at(place);
    const int64_t top = (expert / kPanelRows + own_panel) * kPanelRows;
    const int64_t first = greater(top, expert);
    const int64_t end = lesser(top + kPanelRows, expert + sizes_.n);
    if (first >= end) return;
    alignas(kCacheLine) float sums[kLongestRun * kPanelRows];
    const char* x = rows_ + place * row_bytes_;
    if (call_.is_quantized) {
      const uint8_t* panel = call_.weights.data<uint8_t>() + top / kPanelRows * panel_bytes_;
      dots_.multiply(
          {sums, x, count, sizes_.k / kBlockValues, {panel}, 1, call_.as_in_file ? end - top : 0});
    } else {
      const Matrix weights = Matrix::of(call_.weights, 0, {sizes_.k, 1});
      for (int64_t step = 0; step < sizes_.k; step += kDepth) {
        multiply_by_columns<float>({sums, kPanelRows, reinterpret_cast<const float*>(x) + step,
                                    sizes_.k, weights.from(top, step).data, sizes_.k, count,
                                    end - top, lesser(kDepth, sizes_.k - step), step > 0},
                                   weights.dtype);
      }
    }
    const RunKernel activation = activation_kernel(call_.activation, DType::Float32);
    for (int64_t row = 0; row < count; ++row) {
      float* own = sums + row * kPanelRows + (first - top);
      for (int64_t i = 0; call_.bias != nullptr && i < end - first; ++i)
        own[i] += call_.bias->data<float>()[first + i];
      if (activation != nullptr) activation({own, {own}, end - first});
      float* out = call_.out.data<float>() + sizes_.pair_at(place + row) * sizes_.n;
      std::memcpy(out + (first - expert), own, (end - first) * sizeof(float));
    }
  }

  const ExpertsCall& call_;
  ExpertsSizes sizes_;
  Int8Dots dots_{};
  int64_t panel_bytes_ = 0;
  // A row of x for each place, which for quantized weights is rounded.
  char* rows_;
  int64_t row_bytes_;
};

}  // namespace

void compute(const ExpertsCall& call) { Experts(call).run(); }

}  // namespace anydevice::cpu::ANYDEVICE_ISA
