// A stand-in cuBLAS, with the checks that its manual lists.

#include "matrices.h"

using namespace standin;

struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
  int math_mode = 0;
  bool has_workspace = false;
};

namespace {

int products = 0;
int failures_left = 0;

// Also finds the handle's stream.
bool is_valid(const cublasContext& handle, CUstream& stream, const Product& product, int compute,
              const void* alpha) {
  const int type = product.left.type;
  const int out_type = product.out.type;
  stream = handle.stream;
  // Any other mode could use TF32 or sum in half precision.
  return handle.context == current() && find(stream) == CUDA_SUCCESS &&
         check_capture_mode() == CUDA_SUCCESS && handle.math_mode == 16 && handle.has_workspace &&
         is_exact(compute, type) && scalar(alpha, type) == 1 && product.right.type == type &&
         (out_type == type || (out_type == kFloat && size_of(type) == 2));
}

}  // namespace

extern "C" {

// For tests.
int standin_blas_products() { return products; }
void standin_blas_fail_to_start(int times) { failures_left = times; }

int cublasCreate_v2(cublasContext** handle) {
  constexpr int kAllocationFailed = 3;
  if (failures_left > 0) {
    --failures_left;
    return kAllocationFailed;
  }
  // The real one waits for the device, which spoils any capture.
  if (cuCtxSynchronize() != CUDA_SUCCESS) return 1;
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
  handle->has_workspace = false;
  return 0;
}

int cublasSetWorkspace_v2(cublasContext* handle, void* workspace, size_t bytes) {
  const std::lock_guard lock(standin::driver_lock());
  handle->has_workspace = is_device_memory(reinterpret_cast<CUdeviceptr>(workspace), bytes);
  return handle->has_workspace ? 0 : kInvalidValue;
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
  const Product product{{a, a_type, lda, a_stride, a_op == 1},
                        {b, b_type, ldb, b_stride, b_op == 1},
                        {c, c_type, ldc, c_stride, false},
                        m,
                        n,
                        k};
  const double kept = scalar(beta, a_type);
  CUstream stream = nullptr;
  if (!is_valid(*handle, stream, product, compute, alpha) || (kept != 0 && kept != 1) ||
      !product.fits(batches)) {
    return kInvalidValue;
  }
  ++products;
  stream->add([=] {
    product.run(batches, [&](int64_t at, int64_t) { return kept == 1 ? product.out.get(at) : 0; });
  });
  return 0;
}

int cublasGemmBatchedEx(cublasContext* handle, int a_op, int b_op, int m, int n, int k,
                        const void* alpha, const void* const* a, int a_type, int lda,
                        const void* const* b, int b_type, int ldb, const void* beta, void* const* c,
                        int c_type, int ldc, int batches, int compute, int /*algorithm*/) {
  const std::lock_guard lock(standin::driver_lock());
  const Product shapes{{nullptr, a_type, lda, 0, a_op == 1},
                       {nullptr, b_type, ldb, 0, b_op == 1},
                       {nullptr, c_type, ldc, 0, false},
                       m,
                       n,
                       k};
  const auto is_list = [&](const void* const* list) {
    return is_device_memory(reinterpret_cast<CUdeviceptr>(list), batches * sizeof *list);
  };
  CUstream stream = nullptr;
  if (!is_valid(*handle, stream, shapes, compute, alpha) || scalar(beta, a_type) != 0 ||
      !is_list(a) || !is_list(b) || !is_list(c)) {
    return kInvalidValue;
  }
  ++products;
  stream->add([=] {
    for (int batch = 0; batch < batches; ++batch) {
      Product product = shapes;
      product.left.data = a[batch];
      product.right.data = b[batch];
      product.out.data = c[batch];
      if (!product.left.is_aligned() || !product.right.is_aligned() || !product.out.is_aligned()) {
        stream->context->fault = complain(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned matrix");
        return;
      }
      product.run(1, [](int64_t, int64_t) { return 0; });
    }
  });
  return 0;
}
}
