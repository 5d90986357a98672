// The matrices of the stand-in cuBLAS and cuBLASLt. Their types are plain integers here, since
// NVIDIA's header comes only with the whole library; tests/cpp/declarations.cpp checks them.
#pragma once

#include "halves.h"
#include "queue.h"

namespace standin {

enum Type : uint8_t { kFloat = 0, kDouble = 1, kHalf = 2, kBrain = 14 };
inline constexpr int kInvalidValue = 7;

inline int size_of(int type) {
  if (type == kDouble) return 8;
  return type == kFloat ? 4 : 2;
}

struct Matrices {
  const void* data;
  int type;
  int64_t leading;
  int64_t stride;
  bool transposed;

  int64_t offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed ? row * leading + column : column * leading + row);
  }

  bool fit(int batches, int rows, int columns) const {
    const auto address = reinterpret_cast<CUdeviceptr>(data);
    return leading >= (transposed ? columns : rows) && stride >= 0 &&
           address % size_of(type) == 0 &&
           is_device_memory(address,
                            (offset(batches - 1, rows - 1, columns - 1) + 1) * size_of(type));
  }

  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

  double get(int64_t at) const {
    if (type == kDouble) return static_cast<const double*>(data)[at];
    if (type == kFloat) return static_cast<const float*>(data)[at];
    const uint16_t bits = static_cast<const uint16_t*>(data)[at];
    return type == kHalf ? from_f16(bits) : from_bf16(bits);
  }

  void set(int64_t at, double value) const {
    void* to = const_cast<void*>(data);
    const auto single = static_cast<float>(value);
    if (type == kDouble) static_cast<double*>(to)[at] = value;
    if (type == kFloat) static_cast<float*>(to)[at] = single;
    if (type == kHalf) static_cast<uint16_t*>(to)[at] = to_f16(single);
    if (type == kBrain) static_cast<uint16_t*>(to)[at] = to_bf16(single);
  }
};

// alpha or beta.
inline double scalar(const void* value, int matrix_type) {
  return Matrices{value, matrix_type == kDouble ? kDouble : kFloat, 0, 0, false}.get(0);
}

// Any other compute type could use TF32, or sum in half precision.
inline bool is_exact(int compute, int matrix_type) {
  return compute == (matrix_type == kDouble ? 70 : 68);
}

struct Product {
  Matrices left;
  Matrices right;
  Matrices out;
  int m;
  int n;
  int k;

  bool fits(int batches) const {
    return left.fit(batches, m, k) && right.fit(batches, k, n) && out.fit(batches, m, n);
  }

  // added(at, row) is what is added to each result.
  template <class Added>
  void run(int batches, Added added) const {
    for (int64_t i = 0; i < int64_t{batches} * m * n; ++i) {
      const int64_t batch = i / m / n;
      const int64_t row = i % m;
      const int64_t column = i / m % n;
      double sum = 0;
      for (int step = 0; step < k; ++step) {
        sum +=
            left.get(left.offset(batch, row, step)) * right.get(right.offset(batch, step, column));
        // The manual promises no better order than one term after another.
        if (left.type != kDouble) sum = static_cast<float>(sum);
      }
      const int64_t at = out.offset(batch, row, column);
      out.set(at, sum + added(at, row));
    }
  }
};

}  // namespace standin
