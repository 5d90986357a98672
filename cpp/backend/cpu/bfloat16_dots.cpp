// Products of bfloat16s by AVX-512's instruction for them, which takes two pairs in each lane.
// Each product is exact and each sum is float32, as without it, but subnormals count as zero.

#ifdef __AVX512BF16__

#include "backend/cpu/gemm_loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

struct Pairs {
  ANYDEVICE_INLINE static Vec<float> add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    return _mm512_dpbf16_ps(sum, bit_cast<__m512bh>(a), bit_cast<__m512bh>(b));
  }
};

}  // namespace

extern const BFloat16Dots kBFloat16Dots = {multiply_by_panels<Pairs, float>,
                                           dot_columns<Pairs, float>};

}  // namespace anydevice::cpu::ANYDEVICE_ISA

#endif
