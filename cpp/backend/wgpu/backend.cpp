// The back end of Vulkan and Metal GPUs. It plans the work, and Rust lends it wgpu to run that.
// A device has one queue, which runs its work in order, so there are no streams or events.

#include "runtime/backend.h"

#include "backend/wgpu/lent.h"
#include "backend/wgpu/ops.h"
#include "backend/wgpu/variants.h"

namespace anydevice {
namespace wgpu {
namespace {

const Kernels kKernels = {
    copy, zero, arange, unary, binary, compare, where,     clip, reduce,           scan,
    rows, take, put,    top_k, sort,   matmul,  attention, rope, quantized_linear, dequantize};

class Portable final : public Backend {
 public:
  constexpr explicit Portable(DeviceType type) : type_(type) {}

  void open(int index) override { ask(wgpu::open, gpu(index)); }
  std::string describe(int index) override { return std::string(ask(wgpu::describe, gpu(index))); }
  const Kernels& kernels() override { return kKernels; }
  bool has_addresses() override { return false; }

  bool supports(int index, Op /*op*/, DType dtype) override {
    return dtype != DType::Float64 || ask(wgpu::open, gpu(index)).float64;
  }

  Location allocate(int index, size_t bytes, void* /*stream*/, size_t keep) override {
    return {ask(wgpu::allocate, gpu(index), bytes, keep), 0};
  }

  void release(int index, Location memory, size_t /*bytes*/, void* /*stream*/,
               size_t keep) override {
    ask(wgpu::release, gpu(index), memory.buffer, keep);
  }

  void trim(int index) override { ask(wgpu::trim, gpu(index)); }
  void synchronize(int index) override { ask(wgpu::synchronize, gpu(index)); }

  // wgpu takes its own copy of the bytes at once, so nothing needs to wait.
  void upload(int index, Location to, const void* from, size_t bytes, void* /*stream*/,
              bool /*wait*/) override {
    ask(wgpu::upload, gpu(index), to.buffer, static_cast<const uint8_t*>(from), bytes);
  }

  void download(int index, void* to, Location from, size_t bytes, void* /*stream*/) override {
    ask(wgpu::download, gpu(index), static_cast<uint8_t*>(to), from.buffer, from.offset, bytes);
  }

  std::string list_kernels(int index) override {
    const bool float64 = supports(index, Op::Copy, DType::Float64);
    std::string lines;
    for (const Variant& variant : all_variants()) {
      if (variant.uses_float64() && !float64) continue;
      lines += variant.name() + (ask(is_compiled, gpu(index), variant.key()) ? "" : " not") +
               " launched\n";
    }
    return lines;
  }

 private:
  GpuId gpu(int index) const { return {type_, index}; }

  DeviceType type_;
};

}  // namespace

rust::Vec<ShaderText> all_shaders(int32_t subgroup) {
  rust::Vec<ShaderText> shaders;
  for (const Variant& variant : all_variants()) {
    shaders.push_back({variant.name(), variant.source(subgroup)});
  }
  return shaders;
}

}  // namespace wgpu

Backend& vulkan_backend() {
  static wgpu::Portable backend(kVulkan);
  return backend;
}

Backend& metal_backend() {
  static wgpu::Portable backend(kMPS);
  return backend;
}

}  // namespace anydevice
