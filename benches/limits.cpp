// What the machine itself can do. benches/limits.py runs these on several threads at once.

#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#ifdef __AVX512F__
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int __attribute__((vector_size(kVectorBytes)));
constexpr int kChains = 12;

extern "C" void copy(char* to, const char* from, size_t bytes) { std::memcpy(to, from, bytes); }

// Reads `streams` stretches at once, and asks for each line `ahead` bytes early.
extern "C" int read_all(const char* data, size_t bytes, size_t streams, size_t ahead) {
  constexpr size_t kStep = 256;
  const size_t length = bytes / streams / kStep * kStep;
  Ints sum{};
  for (size_t at = 0; at < length; at += kStep) {
    for (const char* from = data + at; from < data + streams * length; from += length) {
      for (size_t line = 0; ahead != 0 && line < kStep; line += 64)
        __builtin_prefetch(from + ahead + line);
      for (size_t i = 0; i < kStep; i += kVectorBytes)
        sum ^= *reinterpret_cast<const Ints*>(from + i);
    }
  }
  int total = 0;
  for (size_t lane = 0; lane < kVectorBytes / 4; ++lane) total ^= sum[lane];
  return total;
}

// The next two return the operations that they did, where a multiply-add is two.

extern "C" double multiply_floats(long rounds) {
  static volatile float unknown = 0.5F;
  const Floats half = Floats{} + unknown;
  Floats sums[kChains];
  for (Floats& sum : sums) sum = Floats{} + unknown;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * half + half;
  }
  for (const Floats& sum : sums) {
    for (size_t lane = 0; lane < kVectorBytes / 4; ++lane) unknown = sum[lane] / 2;
  }
  return 2.0 * kChains * kVectorBytes / 4 * static_cast<double>(rounds);
}

// The CPU's best way to add four products of bytes to each lane.
static Ints add_products(Ints sum, Ints a, Ints b) {
#if defined(__AVX512VNNI__)
  return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
#elif defined(__AVX512BW__)
  return Ints(_mm512_add_epi16(__m512i(sum), _mm512_maddubs_epi16(__m512i(a), __m512i(b))));
#elif defined(__AVXVNNI__)
  return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b)));
#elif defined(__AVX2__)
  return Ints(_mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(__m256i(a), __m256i(b))));
#else
  return Ints(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b)));
#endif
}

#ifdef __x86_64__
#define ANYDEVICE_VECTOR "+v"
#else
#define ANYDEVICE_VECTOR "+w"
#endif

extern "C" double multiply_bytes(long rounds) {
  Ints bytes{};
  Ints sums[kChains] = {};
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Ints& sum : sums) {
      // The compiler must not know the values, or it would share the products.
      asm volatile("" : ANYDEVICE_VECTOR(bytes), ANYDEVICE_VECTOR(sum));
      sum = add_products(sum, bytes, bytes);
    }
  }
  return 2.0 * kChains * kVectorBytes * static_cast<double>(rounds);
}
