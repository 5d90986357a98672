#include "cuda/ops.h"

#include "cuda/gpu.h"

namespace anydevice::cuda {

const Kernels kKernels = {copy, unary, binary, reduce, rows, take, top_k, matmul, attention};

std::string kernel_name(const char* stem, DType dtype) {
  constexpr const char* kSuffixes[] = {"bool", "u8",   "i8",  "i32", "i64",
                                       "f16",  "bf16", "f32", "f64"};
  return std::string(stem) + "_" + kSuffixes[static_cast<int>(dtype)];
}

Loop with_innermost(Loop loop) {
  loop.levels[0] = loop.level(0);
  return loop;
}

bool steps_by_packs(const Loop& loop, int first, int operand, int pack) {
  for (int index = first; index < loop.depth; ++index) {
    if (loop.levels[index].stride[operand] % pack != 0) return false;
  }
  return true;
}

Array array(const TensorView& view, int pack, int64_t stride, bool aligned) {
  const int bytes = lesser(16, pack * view.itemsize());
  return {view.data(), aligned && stride == 1 && address(view.data()) % bytes == 0};
}

int64_t power_of_two_from(int64_t value) {
  int64_t power = 1;
  while (power < value) power *= 2;
  return power;
}

int64_t busy_threads(const Call& call) {
  return int64_t{2048} * Gpu::at(call.context.device().index()).processors;
}

int64_t limit_blocks(const Call& call, int64_t wanted) {
  // Many times what runs at once, so that the last blocks to finish are a small share.
  return lesser(wanted, busy_threads(call) / 16);
}

}  // namespace anydevice::cuda
