// cuBLAS, where it can be loaded. As in driver.h, the declarations are ours.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "backend/cuda/driver.h"

struct cublasContext;
struct cublasLtContext;

namespace anydevice::cuda {

#define ANYDEVICE_BLAS_CONSTANTS(X)                                           \
  X(kBlasOutOfMemory, CUBLAS_STATUS_ALLOC_FAILED, 3)                          \
  X(kBlasNoArchitecture, CUBLAS_STATUS_ARCH_MISMATCH, 8)                      \
  X(kBlasNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15)                       \
  X(kAsItIs, CUBLAS_OP_N, 0)                                                  \
  X(kTransposed, CUBLAS_OP_T, 1)                                              \
  X(kReal32, CUDA_R_32F, 0)                                                   \
  X(kReal64, CUDA_R_64F, 1)                                                   \
  X(kReal16, CUDA_R_16F, 2)                                                   \
  X(kRealBrain16, CUDA_R_16BF, 14)                                            \
  X(kCompute32, CUBLAS_COMPUTE_32F, 68)                                       \
  X(kCompute64, CUBLAS_COMPUTE_64F, 70)                                       \
  X(kDefaultAlgorithm, CUBLAS_GEMM_DEFAULT, -1)                               \
  X(kFullPrecisionSums, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
  X(kLeftOperation, CUBLASLT_MATMUL_DESC_TRANSA, 3)                           \
  X(kRightOperation, CUBLASLT_MATMUL_DESC_TRANSB, 4)                          \
  X(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                              \
  X(kBiasAddress, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                       \
  X(kAddBias, CUBLASLT_EPILOGUE_BIAS, 4)                                      \
  X(kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)              \
  X(kReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)               \
  X(kInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                \
  X(kAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)             \
  X(kAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)             \
  X(kAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)             \
  X(kAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)
ANYDEVICE_BLAS_CONSTANTS(ANYDEVICE_DECLARE_CONSTANT)

#define ANYDEVICE_BLAS_FUNCTIONS(X)                                                              \
  X(create, cublasCreate_v2, cublasContext**)                                                    \
  X(version, cublasGetVersion_v2, cublasContext*, int*)                                          \
  X(set_stream, cublasSetStream_v2, cublasContext*, Stream)                                      \
  X(set_workspace, cublasSetWorkspace_v2, cublasContext*, void*, size_t)                         \
  X(set_math_mode, cublasSetMathMode, cublasContext*, int)                                       \
  X(multiply, cublasGemmStridedBatchedEx, cublasContext*, int, int, int, int, int, const void*,  \
    const void*, int, int, long long, const void*, int, int, long long, const void*, void*, int, \
    int, long long, int, int, int)                                                               \
  X(multiply_listed, cublasGemmBatchedEx, cublasContext*, int, int, int, int, int, const void*,  \
    const void* const*, int, int, const void* const*, int, int, const void*, void* const*, int,  \
    int, int, int, int)

// cublasLtMatmulAlgo_t.
struct LtAlgorithm {
  uint64_t data[8];
};

// cublasLtMatmulHeuristicResult_t.
struct LtChoice {
  LtAlgorithm algorithm;
  size_t workspace_bytes;
  int reserved[6];
};

// The descriptions of a product, of a layout and of a preference are each a void* here.
#define ANYDEVICE_LT_FUNCTIONS(X)                                                                 \
  X(create, cublasLtCreate, cublasLtContext**)                                                    \
  X(create_product, cublasLtMatmulDescCreate, void**, int, int)                                   \
  X(set_in_product, cublasLtMatmulDescSetAttribute, void*, int, const void*, size_t)              \
  X(destroy_product, cublasLtMatmulDescDestroy, void*)                                            \
  X(create_layout, cublasLtMatrixLayoutCreate, void**, int, uint64_t, uint64_t, int64_t)          \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, void*)                                           \
  X(create_preference, cublasLtMatmulPreferenceCreate, void**)                                    \
  X(set_in_preference, cublasLtMatmulPreferenceSetAttribute, void*, int, const void*, size_t)     \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, void*)                                   \
  X(choose, cublasLtMatmulAlgoGetHeuristic, cublasLtContext*, void*, void*, void*, void*, void*,  \
    void*, int, LtChoice*, int*)                                                                  \
  X(multiply, cublasLtMatmul, cublasLtContext*, void*, const void*, const void*, void*,           \
    const void*, void*, const void*, const void*, void*, void*, void*, const LtAlgorithm*, void*, \
    size_t, Stream)

struct LtFunctions {
  ANYDEVICE_LT_FUNCTIONS(ANYDEVICE_DECLARE_FUNCTION)
};

struct BlasFunctions {
  ANYDEVICE_BLAS_FUNCTIONS(ANYDEVICE_DECLARE_FUNCTION)
};

// One GPU's handle, which is used under its lock.
struct Blas {
  const BlasFunctions* calls = nullptr;
  // Null where cuBLAS cannot be used.
  cublasContext* handle = nullptr;
  // cuBLASLt's, which needs no lock. It is null where that cannot be used.
  const LtFunctions* lt_calls = nullptr;
  cublasLtContext* lt_handle = nullptr;
  // What is used, or why nothing is.
  std::string description;
  // Whether making the handle failed, as it does on a full GPU, and is worth another try.
  bool may_work_later = false;
  std::mutex lock;
};

// Loads cuBLAS on first use. The GPU's context must be current. Making a handle would spoil a
// capture, so without `may_start` the result has none unless it was made before.
Blas& blas(int index, bool may_start);

// A site-packages folder, in which pip may have put cuBLAS.
void add_package_folder(std::string folder);

}  // namespace anydevice::cuda
