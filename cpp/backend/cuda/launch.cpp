#include "backend/cuda/launch.h"

#include <algorithm>
#include <unordered_map>

#include "anydevice/src/bridge/mod.rs.h"
#include "backend/cuda/gpu.h"
#include "runtime/backend.h"
#include "runtime/embedded.h"

namespace anydevice::cuda {
namespace {

constexpr std::string_view kEntry = ".visible .entry ";

// A file is decompressed when its first kernel is needed, and is then kept.
std::string_view ptx_of(std::string_view source) {
  static std::mutex lock;
  // Never destroyed: other threads may still launch while the process exits.
  static auto* const kTexts = new std::unordered_map<const EmbeddedFile*, rust::String>;
  const std::lock_guard guard(lock);
  for (const EmbeddedFile* file = kPtxFiles; file->name != nullptr; ++file) {
    if (file->name != source) continue;
    rust::String& text = (*kTexts)[file];
    const auto* bytes = reinterpret_cast<const uint8_t*>(file->bytes.data());
    if (text.empty()) text = decompress({bytes, file->bytes.size()});
    return {text.data(), text.size()};
  }
  fail(ErrorKind::Kernel, "the build has no PTX for %s.cu", std::string(source).c_str());
}

// The PTX of one kernel alone, so that the driver compiles only what is used. scripts/ptx has put
// all that a file's kernels share before the first.
std::string_view program_of(std::string_view source, const std::string& name) {
  static std::mutex lock;
  // Never destroyed: other threads may still launch while the process exits.
  static auto* const kPrograms = new std::unordered_map<std::string, std::string>;
  const std::lock_guard guard(lock);
  std::string& program = (*kPrograms)[name];
  if (!program.empty()) return program;
  const std::string_view ptx = ptx_of(source);
  const size_t start = ptx.find(std::string(kEntry) + name + "(");
  if (start == std::string_view::npos)
    fail(ErrorKind::Kernel, "the build has no kernel %s", name.c_str());
  const std::string_view kernel = ptx.substr(start, ptx.find(kEntry, start + 1) - start);
  return program = std::string(ptx.substr(0, ptx.find(kEntry))).append(kernel);
}

}  // namespace

gpu::Limits limits_of(const Call& call) {
  constexpr int64_t kThreadsPerProcessor = 2048;
  return {kWarp, kThreads, kRowThreads, kThreadsPerProcessor * processors_of(call), INT32_MAX};
}

int64_t processors_of(const Call& call) {
  return Gpu::at(call.context.device().index()).processors;
}

bool has_tensor_cores(const Call& call) {
  return Gpu::at(call.context.device().index()).capability >= 80;
}

bool is_aligned(const TensorView& view, std::initializer_list<int64_t> strides, int bytes) {
  const auto whole = [&](int64_t stride) { return stride * view.itemsize() % bytes == 0; };
  return address(view.data()) % bytes == 0 && std::all_of(strides.begin(), strides.end(), whole);
}

std::string kernel_name(const std::string& stem, DType dtype) {
  return stem + "_" + (is_float(dtype) || dtype == DType::UInt64 ? row_of(dtype).suffix : "int");
}

std::string kernel_name(const std::string& stem, const TensorView& first,
                        const TensorView& second) {
  const std::string name = kernel_name(stem, first.dtype());
  return second.dtype() == first.dtype() ? name : kernel_name(name, second.dtype());
}

void launch(const Call& call, std::string_view file, const std::string& name, Grid grid,
            const void* argument, size_t bytes) {
  cuda_backend().launch(call.context.device().index(), {program_of(file, name), name.c_str(), grid,
                                                        call.context.stream(), argument, bytes});
}

bool upload_by_launches(int index, void* to, const void* from, size_t bytes, void* stream) {
  constexpr size_t kMostLaunches = 16;
  UploadParams p{};
  if (bytes > kMostLaunches * sizeof p.bytes) return false;
  for (size_t done = 0; done < bytes; done += sizeof p.bytes) {
    p.to = static_cast<uint8_t*>(to) + done;
    p.count = static_cast<int64_t>(std::min(sizeof p.bytes, bytes - done));
    std::memcpy(p.bytes, static_cast<const uint8_t*>(from) + done, p.count);
    cuda_backend().launch(
        index, {program_of("copy", "upload"), "upload", {1, kThreads}, stream, &p, sizeof p});
  }
  return true;
}

std::string list_kernels(int index) {
  std::string lines;
  for (const EmbeddedFile* file = kPtxFiles; file->name != nullptr; ++file) {
    const std::string_view source = file->name;
    const bool too_new =
        source.find("_sm80") != std::string_view::npos && Gpu::at(index).capability < 80;
    if (too_new) continue;
    std::string_view rest = ptx_of(source);
    for (size_t at = 0; (at = rest.find(kEntry)) != std::string_view::npos;) {
      rest.remove_prefix(at + kEntry.size());
      const std::string_view name = rest.substr(0, rest.find('('));
      lines += std::string(name) + (Gpu::at(index).has_used(name) ? "" : " not") + " launched\n";
    }
  }
  return lines;
}

}  // namespace anydevice::cuda
