// Picks the back end from the device type, and the kernel from the op.

#include <iterator>
#include <string>

#include "anydevice/src/bridge/mod.rs.h"
#include "runtime/backend.h"

namespace anydevice {
namespace {

struct Row {
  DeviceType type;
  Backend& (*backend)();
};

constexpr Row kBackends[] = {
#define ANYDEVICE_BACKEND(type, function) {type, function},
#include "runtime/backends.def"
#undef ANYDEVICE_BACKEND
};

const Row* find_row(DeviceType type) {
  for (const Row& row : kBackends) {
    if (row.type == type) return &row;
  }
  return nullptr;
}

constexpr bool has_one_op(Family family) {
  int count = 0;
  for (const Family other : kFamilies) count += other == family ? 1 : 0;
  return count == 1;
}

// These families' kernels never look at the op, so they would run a second op as if it were the
// first. Have a kernel choose by with_op() before taking its family out of this list.
static_assert(has_one_op(Family::Copy) && has_one_op(Family::Zero) && has_one_op(Family::Arange) &&
              has_one_op(Family::Where) && has_one_op(Family::Clip) && has_one_op(Family::Scan) &&
              has_one_op(Family::Take) && has_one_op(Family::Put) && has_one_op(Family::TopK) &&
              has_one_op(Family::Sort) && has_one_op(Family::Matmul) &&
              has_one_op(Family::Attention) && has_one_op(Family::Rope) &&
              has_one_op(Family::QuantizedLinear) && has_one_op(Family::Dequantize));

Kernel& kernel_for(const Kernels& kernels, Op op) {
  switch (family_of(op)) {
    case Family::Copy:
      return kernels.copy;
    case Family::Zero:
      return kernels.zero;
    case Family::Arange:
      return kernels.arange;
    case Family::Unary:
      return kernels.unary;
    case Family::Binary:
      return kernels.binary;
    case Family::Compare:
    case Family::Classify:
      return kernels.compare;
    case Family::Where:
      return kernels.where;
    case Family::Clip:
      return kernels.clip;
    case Family::Reduce:
      return kernels.reduce;
    case Family::Scan:
      return kernels.scan;
    case Family::Rows:
      return kernels.rows;
    case Family::Take:
      return kernels.take;
    case Family::Put:
      return kernels.put;
    case Family::TopK:
      return kernels.top_k;
    case Family::Sort:
      return kernels.sort;
    case Family::Matmul:
      return kernels.matmul;
    case Family::Attention:
      return kernels.attention;
    case Family::Rope:
      return kernels.rope;
    case Family::QuantizedLinear:
      return kernels.quantized_linear;
    case Family::Dequantize:
      return kernels.dequantize;
  }
  fail_no_kernel(op);
}

void* handle(size_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

Backend& backend_of(Device device) {
  if (const Row* row = find_row(device.type())) return row->backend();
  std::string known;
  for (const Row& row : kBackends) {
    const char* separator = &row + 1 == std::end(kBackends) ? " and " : ", ";
    known += (known.empty() ? "" : separator) + std::string(device_name(Device(row.type)));
  }
  fail(ErrorKind::Unavailable, "anydevice has no back end for %s, only for %s",
       device_name(Device(device.type())).c_str(), known.c_str());
}

bool has_backend(DeviceType type) noexcept { return find_row(type) != nullptr; }

void open_device(Device device) { backend_of(device).open(device.index()); }

rust::String describe_device(Device device) {
  return rust::String::lossy(backend_of(device).describe(device.index()));
}

bool supports(Device device, Op op, uint8_t dtype) {
  return backend_of(device).supports(device.index(), op, static_cast<DType>(dtype));
}

bool has_addresses(Device device) { return backend_of(device).has_addresses(); }

Location allocate(Device device, size_t bytes, size_t stream, size_t keep) {
  return backend_of(device).allocate(device.index(), bytes, handle(stream), keep);
}

void release(Device device, Location memory, size_t bytes, size_t stream, size_t keep) {
  backend_of(device).release(device.index(), memory, bytes, handle(stream), keep);
}

void trim(Device device) { backend_of(device).trim(device.index()); }

void upload(Device device, Location to, const uint8_t* from, size_t bytes, size_t stream,
            bool wait) {
  backend_of(device).upload(device.index(), to, from, bytes, handle(stream), wait);
}

void download(Device device, uint8_t* to, Location from, size_t bytes, size_t stream) {
  backend_of(device).download(device.index(), to, from, bytes, handle(stream));
}

uint8_t* allocate_pinned(Device device, size_t bytes) {
  return static_cast<uint8_t*>(backend_of(device).allocate_pinned(device.index(), bytes));
}

void release_pinned(Device device, uint8_t* memory) {
  backend_of(device).release_pinned(device.index(), memory);
}

bool copies_to_peers(Device device) { return backend_of(device).copies_to_peers(); }

void copy_to_peer(Device device, Location from, Device peer, Location to, size_t bytes,
                  size_t stream) {
  backend_of(device).copy_to_peer(device.index(), from, peer.index(), to, bytes, handle(stream));
}

void enter(Device device) { backend_of(device).enter(device.index()); }

void leave(Device device) { backend_of(device).leave(device.index()); }

void synchronize(Device device) { backend_of(device).synchronize(device.index()); }

void synchronize_stream(Device device, size_t stream) {
  backend_of(device).synchronize_stream(device.index(), handle(stream));
}

void wait_for_stream(Device device, size_t waiting, size_t other) {
  backend_of(device).wait_for_stream(device.index(), handle(waiting), handle(other));
}

size_t record_event(Device device, size_t stream) {
  return reinterpret_cast<size_t>(backend_of(device).record_event(device.index(), handle(stream)));
}

bool finish_event(Device device, size_t event) {
  return backend_of(device).finish_event(device.index(), handle(event));
}

uint64_t capture_of(Device device, size_t stream) {
  return backend_of(device).capture_of(device.index(), handle(stream));
}

void watch_graph(Device device, size_t stream, uint8_t* gone) {
  backend_of(device).watch_graph(device.index(), handle(stream), gone);
}

rust::String list_kernels(Device device) {
  return rust::String::lossy(backend_of(device).list_kernels(device.index()));
}

void add_package_folder(rust::Str folder) {
  for (const Row& row : kBackends) row.backend().add_package_folder({folder.data(), folder.size()});
}

void run(const Context& context, Op op, const Options& options,
         rust::Slice<const TensorView> inputs, rust::Slice<const TensorView> outputs) {
  Kernel& kernel = kernel_for(backend_of(context.device()).kernels(), op);
  kernel({context, op, options, inputs.data(), static_cast<int>(inputs.size()), outputs.data()});
}

}  // namespace anydevice
