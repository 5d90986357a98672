#include "cuda/launch.h"

#include "common/embedded.h"
#include "cuda/gpu.h"
#include "runtime/backend.h"

namespace anydevice::cuda {
namespace {

// "unary" for the PTX of kernels/unary.cu, and nothing for another back end's file.
std::string_view source_of(const EmbeddedFile& file) {
  constexpr std::string_view kFolder = "cuda/ptx/";
  const std::string_view path = file.path;
  if (path.substr(0, kFolder.size()) != kFolder) return {};
  return path.substr(kFolder.size(), path.rfind('.') - kFolder.size());
}

std::string_view ptx_of(std::string_view source) {
  for (const EmbeddedFile* file = kEmbeddedFiles; file->path != nullptr; ++file) {
    if (source_of(*file) == source) return file->text;
  }
  fail(ErrorKind::Kernel, "the build has no PTX for %s.cu", std::string(source).c_str());
}

}  // namespace

gpu::Limits limits_of(const Call& call) {
  constexpr int64_t kThreadsPerProcessor = 2048;
  const int processors = Gpu::at(call.context.device().index()).processors;
  return {kWarp, kThreads, kRowThreads, kThreadsPerProcessor * processors, INT32_MAX};
}

std::string kernel_name(const std::string& stem, DType dtype) {
  return stem + "_" + (is_float(dtype) || dtype == DType::UInt64 ? row_of(dtype).suffix : "int");
}

std::string kernel_name(const std::string& stem, const Call& call) {
  const std::string name = kernel_name(stem, call.inputs[0].dtype());
  const DType second = call.inputs[1].dtype();
  return second == call.inputs[0].dtype() ? name : kernel_name(name, second);
}

void launch(const Call& call, std::string_view file, const std::string& name, Grid grid,
            const void* argument, size_t bytes) {
  cuda_backend().launch(call.context.device().index(),
                        {ptx_of(file), name.c_str(), grid, call.context.stream(), argument, bytes});
}

std::string list_kernels(int index) {
  constexpr std::string_view kEntry = ".entry ";
  std::string lines;
  for (const EmbeddedFile* file = kEmbeddedFiles; file->path != nullptr; ++file) {
    if (source_of(*file).empty()) continue;
    std::string_view rest = file->text;
    for (size_t at = 0; (at = rest.find(kEntry)) != std::string_view::npos;) {
      rest.remove_prefix(at + kEntry.size());
      const std::string_view name = rest.substr(0, rest.find('('));
      lines += std::string(name) + (Gpu::at(index).has_used(name) ? "" : " not") + " launched\n";
    }
  }
  return lines;
}

}  // namespace anydevice::cuda
