// Cumulative sums and products; see gpu::Scan. A team is within one warp.

#include "backend/cuda/kernels/team.cuh"
#include "backend/cuda/kernels/values.cuh"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void scan(const ScanParams& p) {
  constexpr int N = gpu::kMixedPack;
  using Sum = If<kIsFloat<T>, Compute<T>, uint64_t>;
  using Result = If<kIsFloat<T>, T, uint64_t>;
  auto* totals = static_cast<Sum*>(p.totals);
  const Sum none = p.multiplies ? 1 : 0;
  const auto join = [&](Sum a, Sum b) { return p.multiplies ? a * b : a + b; };
  const int64_t length = lesser(p.part_length, p.row.size);
  for_each_item(p.count * p.parts, p.width, [&](int64_t item, int lane) {
    // Neighbouring teams take neighbouring rows.
    const int64_t part = item / p.count;
    const int64_t row = item - part * p.count;
    const bool real = part < p.parts;
    const Loop::Offsets at = p.rows.at(row);
    const Sum start =
        real && part > 0 && p.out != nullptr ? totals[row * p.parts + part - 1] : none;
    Sum so_far = none;
    // Every team takes as many steps, since the whole warp exchanges values together.
    for (int64_t done = 0; done < length; done += N * p.width) {
      const int64_t column = lesser(part * p.part_length + done + N * lane, p.row.size);
      const int64_t count = p.row.size - column;
      const auto x = load_values<T>(p.format, [&](auto element) {
        const auto* in = static_cast<const decltype(element)*>(p.in) + at.of[1];
        return load_pack<N>(in + column * p.row.stride[1], p.row.stride[1], count, false);
      });
      Pack<Sum, N> sums;
#pragma unroll
      for (int i = 0; i < N; ++i)
        sums.of[i] = i == 0 ? Sum(x.of[0]) : join(sums.of[i - 1], Sum(x.of[i]));
      // After each round, `total` is that of twice as many threads.
      Sum total = sums.of[N - 1];
      Sum before = none;
      for (int distance = 1; distance < p.width; distance *= 2) {
        const Sum other = exchange(total, distance);
        if ((lane & distance) != 0) before = join(before, other);
        total = join(total, other);
      }
      if (p.out != nullptr) {
        const auto results =
            each(sums, [&](Sum sum) { return join(join(join(sum, before), so_far), start); });
        store_pack(static_cast<Result*>(p.out) + at.of[0] + column * p.row.stride[0],
                   p.row.stride[0], count, false, narrow<Result>(results));
      }
      so_far = join(so_far, total);
    }
    if (p.out == nullptr && real && lane == 0) totals[row * p.parts + part] = so_far;
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(scan_##suffix, kThreads, ScanParams) { scan<T>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
