// The C++ side of src/bridge/mod.rs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "anydevice/context.h"
#include "anydevice/tensor_view.h"
#include "ops/call.h"
#include "rust/cxx.h"

namespace anydevice {

// Each of these passes its call on to the device's back end; see backend.h.
bool has_backend(DeviceType type) noexcept;
void open_device(Device device);
rust::String describe_device(Device device);
bool holds(Device device, uint8_t dtype);
bool has_addresses(Device device);
Location allocate(Device device, size_t bytes, size_t stream, size_t keep);
void release(Device device, Location memory, size_t bytes, size_t stream, size_t keep);
void trim(Device device);
void upload(Device device, Location to, const uint8_t* from, size_t bytes, size_t stream,
            bool wait);
void download(Device device, uint8_t* to, Location from, size_t bytes, size_t stream);
uint8_t* allocate_pinned(Device device, size_t bytes);
void release_pinned(Device device, uint8_t* memory);
bool copies_to_peers(Device device);
void copy_to_peer(Device device, Location from, Device peer, Location to, size_t bytes,
                  size_t stream);
void synchronize(Device device);
void synchronize_stream(Device device, size_t stream);
void wait_for_stream(Device device, size_t waiting, size_t other);
size_t record_event(Device device, size_t stream);
bool finish_event(Device device, size_t event);
uint64_t capture_of(Device device, size_t stream);
void watch_graph(Device device, size_t stream, uint8_t* gone);
size_t reserved(Device device);
void enter_device(Device device);
void leave_device(Device device) noexcept;
size_t begin_keeping(Device device);
size_t end_keeping(Device device, size_t stream);
void run_kept(Device device, size_t kept, size_t stream);
void drop_kept(Device device, size_t kept);
size_t mark_time(Device device, size_t stream);
double seconds_between(Device device, size_t first, size_t second);
void drop_mark(Device device, size_t mark);
rust::String list_kernels(Device device);
void add_package_folder(rust::Str folder);
void launch(const Context& context, rust::Slice<const uint8_t> program, const char* name,
            const Grid& grid, const uint8_t* arguments, size_t bytes);

// Packs 1 to kPanelRows rows, as a GGUF file has them, into a panel on the host.
void pack_panel(uint8_t format, uint8_t* to, const uint8_t* from, size_t rows, size_t columns);

bool fuses(const Context& context, const Node& node);

// Runs the nodes, and gives their count. If the back end refuses one, this gives its position, and
// runs none.
size_t run(const Context& context, const Node* first, size_t count);

}  // namespace anydevice
