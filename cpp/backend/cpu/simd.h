// The one SIMD header. build.rs compiles each kernel file once per instruction set, with
// ANYDEVICE_ISA naming a namespace of its own, so that the linker never mixes the copies. For the
// same reason, kernel files instantiate no standard template on a type from outside that namespace.
#pragma once

#include "backend/cpu/intrinsics.h"
#include "ops/scalar.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
inline constexpr int kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
inline constexpr int kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kVectorBytes = 16;
inline constexpr int kRegisters = 32;
#else
inline constexpr int kVectorBytes = 16;
inline constexpr int kRegisters = 16;
#endif

inline constexpr int kCacheLine = 64;

template <class T>
inline constexpr int64_t kLanes = kVectorBytes / sizeof(T);

template <class T, int64_t N>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int64_t N = kLanes<T>>
using Vec = typename VectorOf<T, N>::type;

template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;
template <class V>
inline constexpr int64_t kLanesOf = sizeof(V) / sizeof(Lane<V>);

// Integer vectors with V's lanes. Comparisons give all ones or all zeros in each lane.
template <class V>
using Signed = decltype(std::declval<V>() < std::declval<V>());
template <class V>
using Unsigned = Vec<std::make_unsigned_t<Lane<Signed<V>>>, kLanesOf<V>>;
static_assert(kLowest<Lane<Signed<Vec<float>>>> < 0 && kLowest<Lane<Signed<Vec<double>>>> < 0);

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class To, class From>
ANYDEVICE_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class V>
ANYDEVICE_INLINE Unsigned<V> bits(V v) {
  return bit_cast<Unsigned<V>>(v);
}

template <class V>
ANYDEVICE_INLINE V splat(Lane<V> value) {
  return value - V{};  // Adding would turn -0 into 0.
}

template <class V>
ANYDEVICE_INLINE V read(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
ANYDEVICE_INLINE void write(void* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

// Makes the compiler compute v here and keep it, where it might load it again for each use, or put
// off a sum until its terms have been spilled.
template <class V>
ANYDEVICE_INLINE V in_register(V v) {
#ifdef __x86_64__
  asm("" : "+v"(v));
#endif
  return v;
}

// Writes past the caches, to an address aligned for V. End a series with finish_streaming().
template <class V>
ANYDEVICE_INLINE void write_streaming(void* to, V v) {
#ifdef __AVX512F__
  if constexpr (sizeof v == 64) return _mm512_stream_si512(static_cast<__m512i*>(to), __m512i(v));
#endif
#ifdef __AVX2__
  if constexpr (sizeof v == 32) return _mm256_stream_si256(static_cast<__m256i*>(to), __m256i(v));
#endif
#ifdef __x86_64__
  if constexpr (sizeof v == 16) return _mm_stream_si128(static_cast<__m128i*>(to), __m128i(v));
#endif
  write(to, v);
}

ANYDEVICE_INLINE void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// The intrinsic for whole float or double vectors of this instruction set.
#if defined(__AVX512F__)
#define ANYDEVICE_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define ANYDEVICE_X86(name) _mm256_##name
#elif defined(__x86_64__)
#define ANYDEVICE_X86(name) _mm_##name
#endif

// Whether mul_add() rounds once. Some methods are exact only then.
#if defined(__AVX2__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

// a * b + c, in one rounding where the instruction set has that.
template <class V>
ANYDEVICE_INLINE V mul_add(V a, V b, V c) {
#if defined(__AVX2__)
  if constexpr (kSame<V, Vec<float>>) return ANYDEVICE_X86(fmadd_ps)(a, b, c);
  if constexpr (kSame<V, Vec<double>>) return ANYDEVICE_X86(fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
  if constexpr (kSame<V, Vec<float>>) return vfmaq_f32(c, a, b);
  if constexpr (kSame<V, Vec<double>>) return vfmaq_f64(c, a, b);
#endif
  return a * b + c;
}

// The larger and the smaller of each pair of lanes. Where either is NaN, both give b's.
template <class V>
ANYDEVICE_INLINE V max_or_second(V a, V b) {
#ifdef __x86_64__
  if constexpr (kSame<V, Vec<float>>) return ANYDEVICE_X86(max_ps)(a, b);
  if constexpr (kSame<V, Vec<double>>) return ANYDEVICE_X86(max_pd)(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
ANYDEVICE_INLINE V min_or_second(V a, V b) {
#ifdef __x86_64__
  if constexpr (kSame<V, Vec<float>>) return ANYDEVICE_X86(min_ps)(a, b);
  if constexpr (kSame<V, Vec<double>>) return ANYDEVICE_X86(min_pd)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
ANYDEVICE_INLINE V square_root(V v) {
#ifdef __x86_64__
  if constexpr (kSame<V, Vec<float>>) return ANYDEVICE_X86(sqrt_ps)(v);
  if constexpr (kSame<V, Vec<double>>) return ANYDEVICE_X86(sqrt_pd)(v);
#endif
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    v[lane] = static_cast<Lane<V>>(__builtin_sqrt(v[lane]));
  }
  return v;
}

// One bit for each byte of a comparison's result.
template <class M>
ANYDEVICE_INLINE uint64_t mask_bits(M mask) {
  static_assert(sizeof mask == kVectorBytes);
#if defined(__AVX512F__)
  return _mm512_movepi8_mask(__m512i(mask));
#elif defined(__AVX2__)
  return static_cast<uint32_t>(_mm256_movemask_epi8(__m256i(mask)));
#elif defined(__x86_64__)
  return _mm_movemask_epi8(__m128i(mask));
#else
  // The product gathers the lowest bit of each byte in its highest byte.
  const auto words = (bit_cast<Vec<uint64_t>>(mask) & 0x0101010101010101) * 0x0102040810204080;
  return words[0] >> 56 | words[1] >> 56 << 8;
#endif
}

// Whether any lane of a comparison's result is set.
template <class M>
ANYDEVICE_INLINE bool any(M mask) {
#ifdef __x86_64__
  return mask_bits(mask) != 0;
#else
  const auto words = bit_cast<Vec<uint64_t>>(mask);
  return (words[0] | words[1]) != 0;
#endif
}

template <class M>
ANYDEVICE_INLINE bool all(M mask) {
#ifdef __x86_64__
  return mask_bits(mask) == ~uint64_t{0} >> (64 - kVectorBytes);
#else
  return !any(~mask);
#endif
}

// Combines half of the lanes with the other half, until kLeft are left.
template <int64_t kLeft, class V, class Combine>
ANYDEVICE_INLINE auto fold_to(V v, Combine combine) {
  if constexpr (kLanesOf<V> == kLeft) {
    return v;
  } else {
    using Half = Vec<Lane<V>, kLanesOf<V> / 2>;
    const char* lanes = reinterpret_cast<const char*>(&v);
    return fold_to<kLeft>(combine(read<Half>(lanes), read<Half>(lanes + sizeof(Half))), combine);
  }
}

template <class V, class Combine>
ANYDEVICE_INLINE Lane<V> fold(V v, Combine combine) {
  return fold_to<1>(v, combine)[0];
}

template <class V>
ANYDEVICE_INLINE Lane<V> fold_sum(V v) {
  return fold(v, [](auto a, auto b) { return a + b; });
}

template <class V, size_t... Index>
ANYDEVICE_INLINE V count_up(std::index_sequence<Index...> /*lanes*/) {
  return V{static_cast<Lane<V>>(Index)...};
}

// 0, 1, 2, ...
template <class V>
ANYDEVICE_INLINE V count_up() {
  return count_up<V>(std::make_index_sequence<kLanesOf<V>>{});
}

// The lanes at these places among those of a and then b.
template <size_t... Source, class V>
ANYDEVICE_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Source...);
#else
  return __builtin_shuffle(a, b, Unsigned<V>{Source...});
#endif
}

template <int Half, class V, size_t... Index>
ANYDEVICE_INLINE V zip(V a, V b, std::index_sequence<Index...> /*lanes*/) {
  constexpr size_t kAll = kLanesOf<V>;
  constexpr size_t kBlock = 16 / sizeof(Lane<V>);
  return shuffle<(Index - Index % kBlock + Half * kBlock / 2 + Index % kBlock / 2 +
                  Index % 2 * kAll)...>(a, b);
}

// Within each 16 bytes, interleaves the lower (Half = 0) or upper halves of a and b.
template <int Half, class V>
ANYDEVICE_INLINE V zip(V a, V b) {
  return zip<Half>(a, b, std::make_index_sequence<kLanesOf<V>>{});
}

// As fold(), for four vectors at once. The result is a vector if that fits in 16 bytes.
template <class V, class Combine>
ANYDEVICE_INLINE auto fold_each(const V (&v)[4], Combine combine) {
  if constexpr (sizeof(Lane<V>) == 4) {
    const V even = combine(zip<0>(v[0], v[2]), zip<1>(v[0], v[2]));
    const V odd = combine(zip<0>(v[1], v[3]), zip<1>(v[1], v[3]));
    return fold_to<4>(combine(zip<0>(even, odd), zip<1>(even, odd)), combine);
  } else {
    struct Four {
      Lane<V> of[4];
      ANYDEVICE_INLINE Lane<V> operator[](int i) const { return of[i]; }
    };
    return Four{
        {fold(v[0], combine), fold(v[1], combine), fold(v[2], combine), fold(v[3], combine)}};
  }
}

// Transposes use vectors of at most 32 bytes.
inline constexpr int kPairBytes = kVectorBytes > 16 ? 32 : 16;

// 16 bytes from `first`, followed by 16 from `second` if the vector has room.
template <class T>
ANYDEVICE_INLINE auto read_pair(const T* first, [[maybe_unused]] const T* second) {
  using V = Vec<T, kPairBytes / sizeof(T)>;
#ifdef __AVX2__
  return V(_mm256_inserti128_si256(_mm256_castsi128_si256(read<__m128i>(first)),
                                   read<__m128i>(second), 1));
#else
  return read<V>(first);
#endif
}

// The first `count` lanes, from memory that may end after them. The rest are zero.
template <class V>
ANYDEVICE_INLINE V read_first(const void* from, int64_t count) {
  const size_t bytes = count * sizeof(Lane<V>);
#if defined(__AVX512F__)
  const uint64_t mask = (uint64_t{1} << bytes % 64) - 1 - bytes / 64;
  const __m512i whole = _mm512_maskz_loadu_epi8(mask, from);
  return read<V>(&whole);
#else
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && sizeof(Lane<V>) >= 4) {
    const auto mask = count_up<Vec<int32_t>>() < static_cast<int32_t>(bytes / 4);
    return V(_mm256_maskload_epi32(static_cast<const int*>(from), __m256i(mask)));
  }
#endif
  V v{};
  std::memcpy(&v, from, bytes);
  return v;
#endif
}

template <class V>
ANYDEVICE_INLINE void write_first(void* to, V v, int64_t count) {
  const size_t bytes = count * sizeof(Lane<V>);
#if defined(__AVX512F__)
  __m512i whole{};
  write(&whole, v);
  _mm512_mask_storeu_epi8(to, (uint64_t{1} << bytes % 64) - 1 - bytes / 64, whole);
#else
  // Pieces of fixed size are single moves, where memcpy would be a call.
  char lanes[sizeof v];
  write(lanes, v);
  size_t done = 0;
#pragma GCC unroll 8
  for (size_t piece = sizeof v; piece >= sizeof(Lane<V>); piece /= 2) {
    if ((bytes & piece) == 0) continue;
    std::memcpy(static_cast<char*>(to) + done, lanes + done, piece);
    done += piece;
  }
#endif
}

// Each lane as a To. Integers wrap, and floats must be in range.
template <class To, class V>
ANYDEVICE_INLINE auto convert_lanes(V v) {
  using Result = Vec<To, kLanesOf<V>>;
#ifdef __AVX2__
  using From = Lane<V>;
  // GCC 12 widens integers by several steps and halves, where one instruction would do.
  if constexpr (!kIsFloat<From> && !kIsFloat<To> && sizeof(Result) == kVectorBytes) {
    Vec<long long, (sizeof v > 16 ? 4 : 2)> from{};
    if constexpr (sizeof(To) > sizeof(From)) write(&from, v);
#define ANYDEVICE_WIDEN(from_bits, to_bits)                                                 \
  if constexpr (sizeof(From) * 8 == (from_bits) && sizeof(To) * 8 == (to_bits)) {           \
    return Result(kIsSigned<From> ? ANYDEVICE_X86(cvtepi##from_bits##_epi##to_bits)(from)   \
                                  : ANYDEVICE_X86(cvtepu##from_bits##_epi##to_bits)(from)); \
  }
    ANYDEVICE_WIDEN(8, 16)
    ANYDEVICE_WIDEN(8, 32)
    ANYDEVICE_WIDEN(8, 64)
    ANYDEVICE_WIDEN(16, 32)
    ANYDEVICE_WIDEN(16, 64)
    ANYDEVICE_WIDEN(32, 64)
#undef ANYDEVICE_WIDEN
  }
#endif
#ifdef __AVX512F__
  // GCC 12 would narrow these one lane at a time.
  if constexpr (kSame<From, int32_t> && sizeof(To) == 1 && sizeof v == kVectorBytes) {
    return Result(_mm512_maskz_cvtepi32_epi8(0xffff, __m512i(v)));
  }
#endif
  return __builtin_convertvector(v, Result);
}

// Writes the lanes of some vectors, each of which must fit in an int8. N is a multiple of 4, or
// else the vectors are AVX-512's.
template <size_t N>
ANYDEVICE_INLINE void write_as_int8(void* to, const Vec<int32_t> (&v)[N]) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  for (size_t i = 0; i < N; i += 4) {
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(__m256i(v[i]), __m256i(v[i + 1])),
                           _mm256_packs_epi32(__m256i(v[i + 2]), __m256i(v[i + 3])));
    write(static_cast<char*>(to) + 8 * i,
          shuffle<0, 4, 1, 5, 2, 6, 3, 7>(Vec<int32_t>(bytes), v[i]));
  }
#else
  for (size_t i = 0; i < N; ++i) {
    write(static_cast<char*>(to) + i * kLanes<int32_t>, convert_lanes<int8_t>(v[i]));
  }
#endif
}

// A comparison's result, as one byte of 0 or 1 for each lane.
template <class M>
ANYDEVICE_INLINE auto to_bools(M mask) {
  using Bytes = Vec<uint8_t, kLanesOf<M>>;
#if defined(__AVX512F__)
  const auto whole = __m512i(mask);
  if constexpr (sizeof(Lane<M>) == 4) {
    return Bytes(_mm_maskz_set1_epi8(_mm512_movepi32_mask(whole), 1));
  } else if constexpr (sizeof(Lane<M>) == 8) {
    const __m128i bytes = _mm_maskz_set1_epi8(_mm512_movepi64_mask(whole), 1);
    return read<Bytes>(&bytes);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(Lane<M>) >= 4) {
    const auto whole = __m256i(mask);
    __m128i bytes =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    if constexpr (sizeof(Lane<M>) == 8) bytes = _mm_packs_epi32(bytes, bytes);
    bytes = _mm_abs_epi8(_mm_packs_epi16(bytes, bytes));
    return read<Bytes>(&bytes);
  }
#endif
  return __builtin_convertvector(mask, Bytes) & 1;
}

// The bits of as many halves as a vector holds floats.
using Halves = Vec<uint16_t, kLanes<float>>;

// Every lane must be below 2^16.
ANYDEVICE_INLINE Halves truncate(Vec<uint32_t> words) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const auto whole = __m256i(words);
  return Halves(
      _mm_packus_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1)));
#else
  return __builtin_convertvector(words, Halves);
#endif
}

ANYDEVICE_INLINE Vec<float> from_bfloat16(Halves halves) {
  return bit_cast<Vec<float>>(convert_lanes<uint32_t>(halves) << 16);
}

// Rounds to the nearest, ties to even.
ANYDEVICE_INLINE Halves to_bfloat16(Vec<float> v) {
  const auto rounded = (bits(v) + 0x7fff + (bits(v) >> 16 & 1)) >> 16;
  return truncate(v == v ? rounded : splat<Vec<uint32_t>>(0x7fc0));
}

ANYDEVICE_INLINE Vec<float> from_float16(Halves halves) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(__m256i(halves));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(__m128i(halves));
#elif defined(__aarch64__)
  return vcvt_f32_f16(bit_cast<float16x4_t>(halves));
#else
  // Moved into a float's fields, the value is 2^112 too small, subnormals included.
  const auto words = convert_lanes<uint32_t>(halves);
  const auto size = bit_cast<Vec<float>>((words & 0x7fff) << 13) * 0x1p112F;
  const auto not_finite = bits(size >= 0x1p16F) & 0x7f800000;
  return bit_cast<Vec<float>>(bits(size) | not_finite | (words & 0x8000) << 16);
#endif
}

// Rounds to the nearest, ties to even.
ANYDEVICE_INLINE Halves to_float16(Vec<float> v) {
#if defined(__AVX512F__)
  return Halves(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  return Halves(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  return bit_cast<Halves>(vcvt_f16_f32(v));
#else
  using Words = Vec<uint32_t>;
  const Words size_bits = bits(v) & 0x7fffffff;
  const auto size = bit_cast<Vec<float>>(size_bits);
  const Words normal = (size_bits - (112U << 23) + 0xfff + (size_bits >> 13 & 1)) >> 13;
  // The last bit of 0.5 is worth 2^-24, as is a subnormal half's.
  const Words subnormal = bits(size + 0.5F) & 0x7ff;
  Words result = size < 0x1p-14F ? subnormal : normal;
  result = size >= 0x1p16F ? splat<Words>(0x7c00) : result;
  result = size == size ? result : splat<Words>(0x7e00);
  return truncate(result | (bits(v) >> 16 & 0x8000));
#endif
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
