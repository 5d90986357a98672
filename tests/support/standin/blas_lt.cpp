// The part of a stand-in cuBLASLt that adds a bias to a product. It is built into the stand-in
// cuBLAS.

#include <cstring>
#include <map>

#include "matrices.h"

using namespace standin;

namespace {

// A product's or a preference's attributes, by their numbers.
using Attributes = std::map<int, uint64_t>;
enum : uint8_t { kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBias = 8, kCompute = 255 };
enum : uint8_t { kMostWorkspace = 1, kReductions = 3, kFirstAlignment = 5 };
constexpr size_t kWorkspaceBytes = 1024;

struct Layout {
  int type;
  int rows;
  int columns;
  int64_t leading;
};

int products = 0;
int live_objects = 0;

template <class T>
int create(T** object, T value) {
  *object = new T(std::move(value));
  ++live_objects;
  return 0;
}

template <class T>
int destroy(T* object) {
  delete object;
  --live_objects;
  return 0;
}

int set(Attributes& all, int which, const void* value, size_t bytes, bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return kInvalidValue;
  std::memcpy(&all[which], value, bytes);
  return 0;
}

}  // namespace

extern "C" {

// For tests.
int standin_lt_products() { return products; }
int standin_lt_objects() { return live_objects; }

int cublasLtCreate(CUcontext* handle) {
  *handle = current();
  return 0;
}

int cublasLtMatmulDescCreate(Attributes** product, int compute, int scale_type) {
  if (!is_exact(compute, scale_type) || size_of(scale_type) == 2) return kInvalidValue;
  return create(product, {{kCompute, compute}});
}
int cublasLtMatmulDescSetAttribute(Attributes* product, int which, const void* value,
                                   size_t bytes) {
  return set(*product, which, value, bytes, which == kBias);
}
int cublasLtMatmulDescDestroy(Attributes* product) { return destroy(product); }

int cublasLtMatmulPreferenceCreate(Attributes** preference) { return create(preference, {}); }
int cublasLtMatmulPreferenceSetAttribute(Attributes* preference, int which, const void* value,
                                         size_t bytes) {
  return set(*preference, which, value, bytes, which == kMostWorkspace);
}
int cublasLtMatmulPreferenceDestroy(Attributes* preference) { return destroy(preference); }

int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns,
                               int64_t leading) {
  return create(layout, {type, static_cast<int>(rows), static_cast<int>(columns), leading});
}
int cublasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }

int cublasLtMatmulAlgoGetHeuristic(CUcontext /*handle*/, Attributes* /*product*/, Layout* /*a*/,
                                   Layout* /*b*/, Layout* /*c*/, Layout* d, Attributes* preference,
                                   int /*most*/, uint64_t* choice, int* found) {
  // By default it may round partial sums to the output's type, and assumes 256-byte alignment.
  bool safe = (*preference)[kReductions] == 2;
  for (int i = 0; i < 4; ++i) safe &= (*preference)[kFirstAlignment + i] == 16;
  choice[8] = std::min<size_t>(kWorkspaceBytes, (*preference)[kMostWorkspace]);
  // The real one has no kernel for some products either.
  *found = d->type == kDouble ? 0 : 1;
  return safe ? 0 : kInvalidValue;
}

int cublasLtMatmul(CUcontext handle, Attributes* described, const void* alpha, const void* a,
                   Layout* a_layout, const void* b, Layout* b_layout, const void* beta,
                   const void* /*c*/, Layout* /*c_layout*/, void* d, Layout* d_layout,
                   const void* algorithm, void* workspace, size_t workspace_bytes,
                   CUstream stream) {
  const std::lock_guard lock(driver_lock());
  Attributes& wanted = *described;
  const int type = d_layout->type;
  const Matrices left{a, a_layout->type, a_layout->leading, 0, wanted[kTransposeA] == 1};
  const Matrices right{b, b_layout->type, b_layout->leading, 0, wanted[kTransposeB] == 1};
  const auto as_used = [](const Matrices& matrix, const Layout& layout) {
    return matrix.transposed ? std::pair(layout.columns, layout.rows)
                             : std::pair(layout.rows, layout.columns);
  };
  const auto [m, k] = as_used(left, *a_layout);
  const int n = d_layout->columns;
  const Product product{left, right, {d, type, d_layout->leading, 0, false}, m, n, k};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const Matrices bias{reinterpret_cast<void*>(wanted[kBias]), type, m, 0, false};
  bool valid = handle == current() && find(stream) == CUDA_SUCCESS && algorithm != nullptr &&
               wanted[kEpilogue] == 4 && is_exact(static_cast<int>(wanted[kCompute]), type) &&
               scalar(alpha, type) == 1 && scalar(beta, type) == 0 && m == d_layout->rows &&
               as_used(right, *b_layout) == std::pair(k, n) && product.fits(1) &&
               bias.fit(1, m, 1) && bias.is_aligned() && workspace_bytes >= kWorkspaceBytes &&
               is_device_memory(reinterpret_cast<CUdeviceptr>(workspace), workspace_bytes);
  for (const Matrices& matrix : {left, right, product.out})
    valid &= matrix.type == type && matrix.is_aligned() && matrix.leading * size_of(type) % 16 == 0;
  if (!valid) return kInvalidValue;
  ++products;
  stream->add([=] { product.run(1, [&](int64_t, int64_t row) { return bias.get(row); }); });
  return 0;
}
}
