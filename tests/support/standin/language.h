// As much of the CUDA language as lets clang-tidy read our .cu files. Nothing is built with this.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>

struct GridIndex {
  unsigned x;
};
extern const GridIndex threadIdx, blockIdx, blockDim, gridDim;

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

void __syncthreads();
void __syncwarp();
int __syncthreads_or(int predicate);
uint32_t __shfl_xor_sync(uint32_t mask, uint32_t word, int distance);
uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t choices);
float __uint_as_float(uint32_t bits);
uint32_t __float_as_uint(float value);
// NOLINTEND(bugprone-reserved-identifier)

void sincospif(float x, float* sine, float* cosine);
uint32_t atomicAdd(uint32_t* to, uint32_t value);

// The functions of cpp/backend/cuda/kernels/instructions.cuh.
float half_bits_to_float(uint16_t bits);
uint16_t float_to_half_bits(float value);
float quick_exp2(float x);
float quick_reciprocal(float x);
int add_byte_products(int sum, uint32_t levels, uint32_t codes);
template <class T>
T* dynamic_shared();
template <class T>
uint32_t narrow_pair(float low, float high);
void start_copy(void* to, const void* from, int given);
void commit_copies();
template <int kLeft>
void wait_for_copies();
template <bool kTransposed>
void load_matrices(uint32_t (&to)[4], const void* row);
template <class T>
void multiply_matrices(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void multiply_bytes(int (&sums)[4], int start, const uint32_t (&a)[4], uint32_t b0, uint32_t b1);

namespace anydevice {
enum class Op : uint8_t;
[[noreturn]] void fail_no_kernel(Op op);
}  // namespace anydevice
