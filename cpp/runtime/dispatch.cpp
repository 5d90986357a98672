// Picks the back end from the device type, and passes each call on to it.

#include <iterator>
#include <string>

#include "anydevice/src/bridge/mod.rs.h"
#include "ops/fused.h"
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

// The kernels of every other family never look at the op, so they would run a second op as if it
// were the first. Have a family's kernels choose by with_op() before adding it to this list.
constexpr Family kFamiliesOfSeveralOps[] = {Family::Pool,    Family::Unary,    Family::Binary,
                                            Family::Compare, Family::Classify, Family::Reduce,
                                            Family::Scan,    Family::Rows};

constexpr bool kernels_tell_their_ops_apart() {
  for (const Family family : kFamilies) {
    int ops = 0;
    bool is_listed = false;
    for (const Family other : kFamilies) ops += other == family ? 1 : 0;
    for (const Family other : kFamiliesOfSeveralOps) is_listed |= other == family;
    if (ops > 1 && !is_listed) return false;
  }
  return true;
}
static_assert(kernels_tell_their_ops_apart());

NativeBackend& native_backend_of(Device device) {
  if (NativeBackend* backend = backend_of(device).native()) return *backend;
  fail(ErrorKind::Kernel, "C++ does not drive %s", device_name(device).c_str());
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

void open_device(Device device) { native_backend_of(device).open(device.index()); }

rust::String describe_device(Device device) {
  return rust::String::lossy(native_backend_of(device).describe(device.index()));
}

bool holds(Device device, uint8_t dtype) {
  return native_backend_of(device).holds(device.index(), static_cast<DType>(dtype));
}

bool has_addresses(Device device) { return backend_of(device).has_addresses(); }

Location allocate(Device device, size_t bytes, size_t stream, size_t keep) {
  return native_backend_of(device).allocate(device.index(), bytes, handle(stream), keep);
}

void release(Device device, Location memory, size_t bytes, size_t stream, size_t keep) {
  native_backend_of(device).release(device.index(), memory, bytes, handle(stream), keep);
}

void trim(Device device) { native_backend_of(device).trim(device.index()); }

void upload(Device device, Location to, const uint8_t* from, size_t bytes, size_t stream,
            bool wait) {
  native_backend_of(device).upload(device.index(), to, from, bytes, handle(stream), wait);
}

void download(Device device, uint8_t* to, Location from, size_t bytes, size_t stream) {
  native_backend_of(device).download(device.index(), to, from, bytes, handle(stream));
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

void synchronize(Device device) { native_backend_of(device).synchronize(device.index()); }

void synchronize_stream(Device device, size_t stream) {
  native_backend_of(device).synchronize_stream(device.index(), handle(stream));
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

size_t reserved(Device device) { return native_backend_of(device).reserved(device.index()); }

void enter_device(Device device) { backend_of(device).enter(device.index()); }

void leave_device(Device device) noexcept { find_row(device.type())->backend().leave(); }

size_t begin_keeping(Device device) {
  return reinterpret_cast<size_t>(native_backend_of(device).begin_keeping(device.index()));
}

size_t end_keeping(Device device, size_t stream) {
  return reinterpret_cast<size_t>(
      native_backend_of(device).end_keeping(device.index(), handle(stream)));
}

void run_kept(Device device, size_t kept, size_t stream) {
  native_backend_of(device).run_kept(device.index(), handle(kept), handle(stream));
}

void drop_kept(Device device, size_t kept) {
  native_backend_of(device).drop_kept(device.index(), handle(kept));
}

size_t mark_time(Device device, size_t stream) {
  return reinterpret_cast<size_t>(
      native_backend_of(device).mark_time(device.index(), handle(stream)));
}

double seconds_between(Device device, size_t first, size_t second) {
  return native_backend_of(device).seconds_between(device.index(), handle(first), handle(second));
}

void drop_mark(Device device, size_t mark) {
  native_backend_of(device).drop_mark(device.index(), handle(mark));
}

rust::String list_kernels(Device device) {
  return rust::String::lossy(native_backend_of(device).list_kernels(device.index()));
}

void add_package_folder(rust::Str folder) {
  for (const Row& row : kBackends) row.backend().add_package_folder({folder.data(), folder.size()});
}

void launch(const Context& context, rust::Slice<const uint8_t> program, const char* name,
            const Grid& grid, const uint8_t* arguments, size_t bytes) {
  const std::string_view text(reinterpret_cast<const char*>(program.data()), program.size());
  const Device device = context.device();
  backend_of(device).launch(device.index(), {text, name, grid, context.stream(), arguments, bytes});
}

bool fuses(const Context& context, const Node& node) {
  bool is_known = true;
  visit(context, node,
        Overloads{[&](const ChainCall& call) { is_known = has_known_links(call); },
                  [](const Call&) {}});
  return is_known && backend_of(context.device()).fuses(context, node);
}

size_t run(const Context& context, const Node* first, size_t count) {
  Backend& backend = backend_of(context.device());
  const Nodes nodes{first, count};
  for (const Node& node : nodes) {
    if (node.body == nullptr && !backend.supports(context, node)) return &node - nodes.first;
  }
  backend.run(context, nodes);
  return nodes.count;
}

}  // namespace anydevice
