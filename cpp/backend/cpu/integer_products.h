// Sums of products of small integers, within each 32-bit lane.
#pragma once

#include "backend/cpu/simd.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

using Words = Vec<uint32_t>;
using Shorts = Vec<uint16_t>;

// Multiplies signed shorts, and adds each two neighbours.
ANYDEVICE_INLINE Words multiply_shorts(Shorts a, Shorts b) {
#ifdef __x86_64__
  return Words(ANYDEVICE_X86(madd_epi16)(Vec<long long>(a), Vec<long long>(b)));
#else
  const auto low = [](Shorts v) { return Vec<int32_t>(Words(v) << 16) >> 16; };
  return Words(low(a) * low(b)) + Words((Vec<int32_t>(a) >> 16) * (Vec<int32_t>(b) >> 16));
#endif
}

// add_products() multiplies four unsigned bytes by four signed ones, and adds them to a sum. With
// an instruction for that, the sum has 32 bits. Without one, it is two sums of 16 bits, one for
// the first two products and one for the others, and total_of() adds those.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
inline constexpr bool kWideSums = true;

ANYDEVICE_INLINE Words add_products(Words sums, Words codes, Words x) {
#if defined(__AVX512VNNI__)
  return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(codes), __m512i(x)));
#elif defined(__AVXVNNI__)
  return Words(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(codes), __m256i(x)));
#else
  return Words(vdotq_s32(int32x4_t(sums), int8x16_t(codes), int8x16_t(x)));
#endif
}

ANYDEVICE_INLINE Words total_of(Words sums) { return sums; }
#else
inline constexpr bool kWideSums = false;

// The codes must be below 128.
ANYDEVICE_INLINE Words add_products(Words sums, Words codes, Words x) {
#if defined(__AVX2__)
  const auto pairs = ANYDEVICE_X86(maddubs_epi16)(Vec<long long>(codes), Vec<long long>(x));
  return Words(in_register(Shorts(sums) + Shorts(pairs)));
#else
  const auto even = Shorts(Vec<int16_t>(Shorts(x) << 8) >> 8);
  const auto odd = Shorts(Vec<int16_t>(x) >> 8);
  return Words(
      in_register(Shorts(sums) + (Shorts(codes) & 255) * even + (Shorts(codes) >> 8) * odd));
#endif
}

ANYDEVICE_INLINE Words total_of(Words sums) {
  return multiply_shorts(Shorts(sums), splat<Shorts>(1));
}
#endif

// Arm's instruction takes the first bytes as signed too.
#ifdef __ARM_FEATURE_DOTPROD
inline constexpr bool kSignedCodes = true;
#else
inline constexpr bool kSignedCodes = false;
#endif

// Arm's i8mm multiplies two rows of eight signed bytes by two others, in the time of half as many
// products by the instruction above. The sums are those of a's first row, and then of its second.
#ifdef __ARM_FEATURE_MATMUL_INT8
inline constexpr bool kMatrixProducts = true;

ANYDEVICE_INLINE Words add_matrix_products(Words sums, Words a, Words b) {
  return Words(vmmlaq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
}
#else
inline constexpr bool kMatrixProducts = false;
#endif

}  // namespace anydevice::cpu::ANYDEVICE_ISA
