// A stand-in cuBLAS, with the checks that its manual lists. Its types are plain integers here,
// since NVIDIA's header comes only with the whole library; tests/cpp/declarations.cpp checks them.

#include "language.h"
#include "queue.h"

struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
  int math_mode = 0;
};

namespace {

enum Type : uint8_t { kFloat = 0, kDouble = 1, kHalf = 2, kBrain = 14 };
constexpr int kInvalidValue = 7;
int products = 0;

int size_of(int type) {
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
           standin::is_device_memory(
               address, (offset(batches - 1, rows - 1, columns - 1) + 1) * size_of(type));
  }

  double get(int64_t at) const {
    if (type == kDouble) return static_cast<const double*>(data)[at];
    if (type == kFloat) return static_cast<const float*>(data)[at];
    const uint16_t bits = static_cast<const uint16_t*>(data)[at];
    return type == kHalf ? half_bits_to_float(bits) : __uint_as_float(uint32_t{bits} << 16);
  }

  void set(int64_t at, double value) const {
    void* to = const_cast<void*>(data);
    const auto single = static_cast<float>(value);
    const uint32_t bits = __float_as_uint(single);
    if (type == kDouble) static_cast<double*>(to)[at] = value;
    if (type == kFloat) static_cast<float*>(to)[at] = single;
    if (type == kHalf) static_cast<uint16_t*>(to)[at] = float_to_half_bits(single);
    if (type == kBrain) static_cast<uint16_t*>(to)[at] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace

extern "C" {

// For tests.
int standin_blas_products() { return products; }

int cublasCreate_v2(cublasContext** handle) {
  *handle = new cublasContext{standin::current()};
  return standin::current() != nullptr ? 0 : 1;
}

size_t cublasLtGetVersion();

int cublasGetVersion_v2(cublasContext* /*handle*/, int* version) {
  // A process with torch has the real cuBLASLt, of whatever version.
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const bool matches = std::getenv("STANDIN_BLAS_MATCHES_ANY") != nullptr;
  *version = matches ? static_cast<int>(cublasLtGetVersion()) : 130100;
  return 0;
}

int cublasSetStream_v2(cublasContext* handle, CUstream stream) {
  handle->stream = stream;
  return 0;
}

int cublasSetMathMode(cublasContext* handle, int mode) {
  handle->math_mode = mode;
  return 0;
}

int cublasGemmStridedBatchedEx(cublasContext* handle, int a_op, int b_op, int m, int n, int k,
                               const void* alpha, const void* a, int a_type, int lda,
                               long long a_stride, const void* b, int b_type, int ldb,
                               long long b_stride, const void* beta, void* c, int c_type, int ldc,
                               long long c_stride, int batches, int compute, int /*algorithm*/) {
  const std::lock_guard lock(standin::driver_lock());
  const Matrices left{a, a_type, lda, a_stride, a_op == 1};
  const Matrices right{b, b_type, ldb, b_stride, b_op == 1};
  const Matrices out{c, c_type, ldc, c_stride, false};
  const auto scalar = [&](const void* value) {
    return Matrices{value, a_type == kDouble ? kDouble : kFloat, 0, 0, false}.get(0);
  };
  // Any other mode or compute type could use TF32 or sum in half precision.
  const bool exact = handle->math_mode == 16 && compute == (a_type == kDouble ? 70 : 68);
  const bool typed =
      a_type == b_type && (c_type == a_type || (c_type == kFloat && size_of(a_type) == 2));
  CUstream stream = handle->stream;
  if (handle->context != standin::current() || standin::resolve(stream) != CUDA_SUCCESS || !exact ||
      !typed || scalar(alpha) != 1 || (scalar(beta) != 0 && scalar(beta) != 1) ||
      !left.fit(batches, m, k) || !right.fit(batches, k, n) || !out.fit(batches, m, n)) {
    return kInvalidValue;
  }
  ++products;
  const bool adds = scalar(beta) == 1;
  stream->work.emplace_back([=] {
    for (int64_t i = 0; i < int64_t{batches} * m * n; ++i) {
      const int64_t batch = i / m / n;
      const int64_t row = i % m;
      const int64_t column = i / m % n;
      double sum = 0;
      for (int step = 0; step < k; ++step) {
        sum +=
            left.get(left.offset(batch, row, step)) * right.get(right.offset(batch, step, column));
        // The manual promises no better order than one term after another.
        if (a_type != kDouble) sum = static_cast<float>(sum);
      }
      const int64_t at = out.offset(batch, row, column);
      out.set(at, adds ? out.get(at) + sum : sum);
    }
  });
  return 0;
}
}
