// Picks the back end from the device type, and the kernel from the op.

#include <string>

#include "anydevice/src/bridge.rs.h"
#include "cuda/blas.h"
#include "runtime/backend.h"

namespace anydevice {
namespace {

struct Row {
  DeviceType type;
  Backend& (*backend)();
};

// A table, because the linker drops an archive's files that only register themselves.
constexpr Row kBackends[] = {
    {kCPU, cpu_backend},
    {kCUDA, cuda_backend},
};

const Row* find_row(DeviceType type) {
  for (const Row& row : kBackends) {
    if (row.type == type) return &row;
  }
  return nullptr;
}

Kernel* kernel_for(const Kernels& kernels, Op op) {
  // Each family's ops are adjacent in the enum.
  if (op < Op::Add) return kernels.copy;
  if (op < Op::Negative) return kernels.binary;
  if (op < Op::Sum) return kernels.unary;
  if (op < Op::Softmax) return kernels.reduce;
  if (op < Op::Take) return kernels.rows;
  if (op == Op::Take) return kernels.take;
  if (op == Op::TopK) return kernels.top_k;
  return op == Op::Matmul ? kernels.matmul : kernels.attention;
}

// Rust has no portable way to run code at load time.
__attribute__((constructor)) void on_load() { watch_forks(); }

void* handle(size_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

Backend& backend_of(Device device) {
  if (const Row* row = find_row(device.type())) return row->backend();
  std::string known;
  for (const Row& row : kBackends) {
    known += (known.empty() ? "" : " and ") + std::string(device_name(Device(row.type)));
  }
  fail(ErrorKind::Unavailable, "anydevice has no back end for %s, only for %s",
       device_name(Device(device.type())).c_str(), known.c_str());
}

bool has_backend(DeviceType type) noexcept { return find_row(type) != nullptr; }

void open_device(Device device) { backend_of(device).open(device.index()); }

rust::String describe_device(Device device) {
  return rust::String::lossy(backend_of(device).describe(device.index()));
}

uint8_t* allocate(Device device, size_t bytes, size_t stream, size_t keep) {
  return static_cast<uint8_t*>(
      backend_of(device).allocate(device.index(), bytes, handle(stream), keep));
}

void release(Device device, uint8_t* data, size_t bytes, size_t stream, size_t keep) {
  backend_of(device).release(device.index(), data, bytes, handle(stream), keep);
}

bool is_capturing(Device device, size_t stream) {
  return backend_of(device).is_capturing(device.index(), handle(stream));
}

bool has_launched(Device device, rust::Str kernel) {
  return backend_of(device).has_launched(device.index(), {kernel.data(), kernel.size()});
}

void enter(Device device) { backend_of(device).enter(device.index()); }

void leave(Device device) { backend_of(device).leave(device.index()); }

void synchronize(Device device) { backend_of(device).synchronize(device.index()); }

void trim(Device device) { backend_of(device).trim(device.index()); }

void transfer(Device device, uint8_t* to, const uint8_t* from, size_t bytes, bool upload,
              size_t stream) {
  backend_of(device).transfer(device.index(), to, from, bytes, upload, handle(stream));
}

void order(Device device, size_t earlier, size_t later) {
  backend_of(device).order(device.index(), handle(earlier), handle(later));
}

size_t mark(Device device, size_t stream) {
  return reinterpret_cast<size_t>(backend_of(device).mark(device.index(), handle(stream)));
}

bool retire(Device device, size_t mark) {
  return backend_of(device).retire(device.index(), handle(mark));
}

void add_package_folder(rust::Str folder) { cuda::add_package_folder(std::string(folder)); }

void run(const Context& context, Op op, const Options& options,
         rust::Slice<const TensorView> inputs, rust::Slice<const TensorView> outputs) {
  Kernel* const kernel = kernel_for(backend_of(context.device()).kernels(), op);
  kernel({context, op, options, inputs.data(), static_cast<int>(inputs.size()), outputs.data()});
}

}  // namespace anydevice
