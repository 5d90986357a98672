// cuBLAS, where it can be loaded. As in driver.h, the declarations are ours.
#pragma once

#include <mutex>
#include <string>

#include "cuda/driver.h"

struct cublasContext;

namespace anydevice::cuda {

#define ANYDEVICE_BLAS_CONSTANTS(X)                      \
  X(kBlasOutOfMemory, CUBLAS_STATUS_ALLOC_FAILED, 3)     \
  X(kBlasNoArchitecture, CUBLAS_STATUS_ARCH_MISMATCH, 8) \
  X(kBlasNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15)  \
  X(kAsItIs, CUBLAS_OP_N, 0)                             \
  X(kTransposed, CUBLAS_OP_T, 1)                         \
  X(kReal32, CUDA_R_32F, 0)                              \
  X(kReal64, CUDA_R_64F, 1)                              \
  X(kReal16, CUDA_R_16F, 2)                              \
  X(kRealBrain16, CUDA_R_16BF, 14)                       \
  X(kCompute32, CUBLAS_COMPUTE_32F, 68)                  \
  X(kCompute64, CUBLAS_COMPUTE_64F, 70)                  \
  X(kDefaultAlgorithm, CUBLAS_GEMM_DEFAULT, -1)          \
  X(kFullPrecisionSums, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)
ANYDEVICE_BLAS_CONSTANTS(ANYDEVICE_DECLARE_CONSTANT)

#define ANYDEVICE_BLAS_FUNCTIONS(X)                                                              \
  X(create, cublasCreate_v2, cublasContext**)                                                    \
  X(version, cublasGetVersion_v2, cublasContext*, int*)                                          \
  X(set_stream, cublasSetStream_v2, cublasContext*, Stream)                                      \
  X(set_math_mode, cublasSetMathMode, cublasContext*, int)                                       \
  X(multiply, cublasGemmStridedBatchedEx, cublasContext*, int, int, int, int, int, const void*,  \
    const void*, int, int, long long, const void*, int, int, long long, const void*, void*, int, \
    int, long long, int, int, int)

struct BlasFunctions {
  ANYDEVICE_BLAS_FUNCTIONS(ANYDEVICE_DECLARE_FUNCTION)
};

// One GPU's handle, which is used under its lock.
struct Blas {
  const BlasFunctions* calls = nullptr;
  // Null where cuBLAS cannot be used.
  cublasContext* handle = nullptr;
  // What is used, or why nothing is.
  std::string description;
  std::mutex lock;
};

// Loads cuBLAS on first use. The GPU's context must be current.
Blas& blas(int index);

// A site-packages folder, in which pip may have put cuBLAS.
void add_package_folder(std::string folder);

}  // namespace anydevice::cuda
