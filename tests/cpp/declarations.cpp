// Compiles only if our declarations of the CUDA driver and cuBLAS agree with NVIDIA's headers.

#include <cuda.h>
#ifdef ANYDEVICE_CHECK_CUBLAS
#include <cublasLt.h>
#include <cublas_v2.h>
#endif

#include <type_traits>

#include "backend/cuda/blas.h"
#include "backend/cuda/driver.h"

namespace {

using namespace anydevice::cuda;

// A type as the calling convention sees it: their enums are our ints.
template <class T, class = void>
struct Plain {
  using type = T;
};
template <class T>
struct Plain<T, std::enable_if_t<std::is_enum_v<T>>> {
  static_assert(sizeof(T) == sizeof(int));
  using type = int;
};
template <class T>
struct Plain<T*> {
  using type = typename Plain<T>::type*;
};
template <>
struct Plain<const CUmemPoolProps> {
  using type = const PoolProperties;
};
template <class Result, class... Parameters>
struct Plain<Result(Parameters...)> {
  using type = typename Plain<Result>::type(typename Plain<Parameters>::type...);
};

constexpr bool same_text(const char* a, const char* b) {
  return *a == *b && (*a == '\0' || same_text(a + 1, b + 1));
}

#define TEXT(name) #name
#define CHECK_CONSTANT(ours, theirs, value) static_assert((ours) == static_cast<int>(theirs));
#define CHECK_FUNCTION(ours, theirs, ...)                                              \
  static_assert(std::is_same_v<Plain<std::remove_reference_t<decltype(theirs)>>::type, \
                               Status(__VA_ARGS__)>);
// The header turns the name of a function that has a newer version into that version's.
#define CHECK_VERSION(ours, theirs, ...) static_assert(same_text(#theirs, TEXT(theirs)));

// The header declares functions' older versions only in this mode.
#ifdef __CUDA_API_VERSION_INTERNAL
ANYDEVICE_OLDER_DRIVER_FUNCTIONS(CHECK_FUNCTION)
#else
ANYDEVICE_DRIVER_CONSTANTS(CHECK_CONSTANT)
ANYDEVICE_DRIVER_FUNCTIONS(CHECK_FUNCTION)
ANYDEVICE_DRIVER_FUNCTIONS(CHECK_VERSION)
#endif

static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, handle_types) == offsetof(CUmemPoolProps, handleTypes));
static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, location_id) == offsetof(CUmemPoolProps, location.id));

#ifdef ANYDEVICE_CHECK_CUBLAS
// C++ callers get a second cublasGemmStridedBatchedEx, whose compute type is a cudaDataType.
using Multiply = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                const void*, const void*, cudaDataType, int, long long, const void*,
                                cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                long long, int, cublasComputeType_t, cublasGemmAlgo_t);
#define cublasGemmStridedBatchedEx *static_cast<Multiply*>(cublasGemmStridedBatchedEx)

using MultiplyListed = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int,
                                      int, int, const void*, const void* const*, cudaDataType, int,
                                      const void* const*, cudaDataType, int, const void*,
                                      void* const*, cudaDataType, int, int, cublasComputeType_t,
                                      cublasGemmAlgo_t);
#define cublasGemmBatchedEx *static_cast<MultiplyListed*>(cublasGemmBatchedEx)

#define SAME(theirs, ours) \
  template <>              \
  struct Plain<theirs> {   \
    using type = ours;     \
  };
SAME(cublasLtMatmulDescOpaque_t, void)
SAME(cublasLtMatrixLayoutOpaque_t, void)
SAME(cublasLtMatmulPreferenceOpaque_t, void)
SAME(const cublasLtMatmulAlgo_t, const LtAlgorithm)
SAME(cublasLtMatmulHeuristicResult_t, LtChoice)
static_assert(sizeof(LtChoice) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(LtChoice, workspace_bytes) ==
              offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));

ANYDEVICE_LT_FUNCTIONS(CHECK_FUNCTION)
ANYDEVICE_BLAS_CONSTANTS(CHECK_CONSTANT)
ANYDEVICE_BLAS_FUNCTIONS(CHECK_FUNCTION)
#endif

}  // namespace
