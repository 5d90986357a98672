// What the machine itself can do. benches/limits.py runs these on several threads at once.

#include <cstring>

extern "C" void copy(char* to, const char* from, size_t bytes) { std::memcpy(to, from, bytes); }

// Reads several stretches at once, which keeps more loads in flight than one does.
extern "C" long read_all(const long* data, size_t count) {
  constexpr size_t kStreams = 7;
  const size_t length = count / kStreams;
  long sum = 0;
  for (size_t i = 0; i < length; ++i) {
    for (size_t stream = 0; stream < kStreams; ++stream) sum ^= data[stream * length + i];
  }
  return sum;
}

// Returns the floating-point operations that it did.
extern "C" double multiply_add(long rounds) {
#ifdef __AVX512F__
  using Vector = float __attribute__((vector_size(64)));
#elif defined(__AVX__)
  using Vector = float __attribute__((vector_size(32)));
#else
  using Vector = float __attribute__((vector_size(16)));
#endif
  constexpr int kChains = 12;
  static volatile float unknown = 0.5F;
  const Vector half = Vector{} + unknown;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + unknown;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
  for (const Vector& sum : sums) {
    for (size_t lane = 0; lane < sizeof sum / sizeof(float); ++lane) unknown = sum[lane] / 2;
  }
  return 2.0 * kChains * sizeof(Vector) / sizeof(float) * static_cast<double>(rounds);
}
