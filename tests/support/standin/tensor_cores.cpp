#include "tensor_cores.h"

#include <cmath>
#include <cstring>

#include "threads.h"

namespace standin {
namespace {

// Tensor cores cut their sums off rather than round them.
float toward_zero(double exact) {
  const auto nearest = static_cast<float>(exact);
  const bool too_large = std::isfinite(nearest) && std::abs(nearest) > std::abs(exact);
  return too_large ? __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, nearest) - 1) : nearest;
}

}  // namespace

std::array<uint32_t, 4> load_matrices(MatrixRow row, bool transposed) {
  const auto rows = gather(row);
  const unsigned lane = threadIdx.x % kWarp;
  std::array<uint32_t, 4> result{};
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    for (unsigned half = 0; half < 2; ++half) {
      const unsigned i = lane / 4;
      const unsigned j = lane % 4 * 2 + half;
      const uint32_t element = transposed ? rows[8 * matrix + j][i] : rows[8 * matrix + i][j];
      result[matrix] |= element << (16 * half);
    }
  }
  return result;
}

std::array<float, 4> multiply_matrices(float (*widen)(uint16_t), std::array<uint32_t, 4> a,
                                       std::array<uint32_t, 2> b, std::array<float, 4> c) {
  struct Elements {
    float a[4][2];
    float b[2][2];
  } own;
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 4; ++i) own.a[i][half] = widen(a[i] >> (16 * half));
    for (int i = 0; i < 2; ++i) own.b[i][half] = widen(b[i] >> (16 * half));
  }
  const auto lanes = gather(own);
  const unsigned lane = threadIdx.x % kWarp;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + i / 2 * 8;
    const unsigned column = lane % 4 * 2 + i % 2;
    double sum = c[i];
#pragma GCC unroll 16
    for (unsigned k = 0; k < 16; ++k) {
      sum += double{lanes[row % 8 * 4 + k % 8 / 2].a[k / 8 * 2 + row / 8][k % 2]} *
             lanes[column * 4 + k % 8 / 2].b[k / 8][k % 2];
    }
    c[i] = toward_zero(sum);
  }
  return c;
}

std::array<uint32_t, 4> multiply_bytes(std::array<uint32_t, 4> a, std::array<uint32_t, 2> b,
                                       std::array<uint32_t, 4> c) {
  struct Elements {
    int8_t a[4][4];
    int8_t b[2][4];
  } own;
  std::memcpy(own.a, a.data(), sizeof own.a);
  std::memcpy(own.b, b.data(), sizeof own.b);
  const auto lanes = gather(own);
  const unsigned lane = threadIdx.x % kWarp;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + i / 2 * 8;
    const unsigned column = lane % 4 * 2 + i % 2;
#pragma GCC unroll 32
    for (unsigned k = 0; k < 32; ++k) {
      c[i] += lanes[row % 8 * 4 + k % 16 / 4].a[k / 16 * 2 + row / 8][k % 4] *
              lanes[column * 4 + k % 16 / 4].b[k / 16][k % 4];
    }
  }
  return c;
}

}  // namespace standin
