// The contract between the runtime and a back end. `index` is a device's index within its type.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "anydevice/device.h"
#include "ops/call.h"

namespace anydevice {

// A launch of one GPU kernel.
struct Launch {
  // The program that has the kernel, in the back end's own format.
  std::string_view program;
  const char* name;
  Grid grid;
  void* stream;
  const void* arguments;
  size_t argument_bytes;
};

class NativeBackend;

// Any of these may fail(). All but NativeBackend::open() get only devices that have been opened.
class Backend {
 public:
  // Whether the device can run a built-in node. If one of a list is refused, none of them runs.
  virtual bool supports(const Context& /*context*/, const Node& /*node*/) { return true; }
  // Whether a replay should have this node of a fused family, in place of those that it stands for.
  // Its memory may not exist yet, but will lie in its buffer as it does now.
  virtual bool fuses(const Context& /*context*/, const Node& /*node*/) { return false; }
  // Runs the nodes in order. visit() of ops/call.h leads from each to its kernel.
  virtual void run(const Context& context, Nodes nodes) = 0;

  // Whether a Location's offset is an address. DLPack needs that.
  virtual bool has_addresses() = 0;
  // Null if Rust opens the devices and has their memory, as it does for wgpu.
  virtual NativeBackend* native() { return nullptr; }

  // Host memory that uploads read directly, and so at full speed. Null if there is none to be had.
  virtual void* allocate_pinned(int /*index*/, size_t /*bytes*/) { return nullptr; }
  virtual void release_pinned(int /*index*/, void* /*memory*/) {}

  // Whether copy_to_peer() works. If not, copies between two devices go through the host.
  virtual bool copies_to_peers() { return false; }
  // Copies in the stream's order to new memory on the default stream of `peer`, another open device
  // of this back end, and waits for that.
  virtual void copy_to_peer(int /*index*/, Location /*from*/, int /*peer*/, Location /*to*/,
                            size_t /*bytes*/, void* /*stream*/) {
    fail(ErrorKind::Kernel, "this device cannot copy to another");
  }

  // The next group is for devices whose work goes on after a kernel's function has returned.

  // Makes the work that `waiting` gets from now on wait for what `other` has been given so far.
  virtual void wait_for_stream(int /*index*/, void* /*waiting*/, void* /*other*/) {}
  // A new event, which happens once the work that the stream has been given so far is done.
  virtual void* record_event(int /*index*/, void* /*stream*/) { return nullptr; }
  // Whether the event has happened. If so, it is destroyed.
  virtual bool finish_event(int /*index*/, void* /*event*/) { return true; }
  // A number for the graph that the stream is recording, or 0 if it runs the work that it is given.
  virtual uint64_t capture_of(int /*index*/, void* /*stream*/) { return 0; }
  // Has any thread store 1 in `gone`, atomically, once that graph can no longer run.
  virtual void watch_graph(int /*index*/, void* /*stream*/, uint8_t* /*gone*/) {}

  // The rest is optional.

  // Between these two the thread makes many calls for the device, which may then cost less. They
  // nest.
  virtual void enter(int /*index*/) {}
  virtual void leave() noexcept {}
  // Starts a GPU kernel, and returns at once.
  virtual void launch(int /*index*/, const Launch& launch) {
    fail(ErrorKind::Kernel, "cannot launch %s: this device runs no GPU kernels", launch.name);
  }
  // Names a folder of Python packages, which may hold libraries that the back end can use. This
  // alone is called before any device is opened.
  virtual void add_package_folder(std::string_view /*folder*/) {}

 protected:
  // Back ends are never destroyed: tensors may be freed while the process exits.
  ~Backend() = default;
};

// A back end that also opens its devices, and has their memory.
class NativeBackend : public Backend {
 public:
  NativeBackend* native() final { return this; }

  // Checks that the device can be used, and starts it if need be.
  virtual void open(int index) = 0;
  // What the kernels run on, in a few words.
  virtual std::string describe(int index) = 0;
  // Whether the device can have tensors of this dtype.
  virtual bool holds(int /*index*/, DType /*dtype*/) { return true; }

  // At least one byte, at an offset that is a multiple of 64, for use on `stream`. Both fields are
  // zero when the device is full. `keep` is the most that the back end should hold on to, the
  // memory in use included.
  virtual Location allocate(int index, size_t bytes, void* stream, size_t keep) = 0;
  // Frees it once the work that `stream` has been given so far is done.
  virtual void release(int index, Location memory, size_t bytes, void* stream, size_t keep) = 0;
  // Gives back the memory that no allocation is using.
  virtual void trim(int /*index*/) {}
  // The bytes that it has from the device, in use or not; or 0 if it keeps none for reuse.
  virtual size_t reserved(int /*index*/) { return 0; }

  // These two copy between the host and a device with memory of its own, in the stream's order.
  // An upload fills a whole allocation, unless it is from pinned memory.
  // Unless `wait` is false they wait for the copy. If it is, the caller keeps `from` as it is until
  // an event that it then records has happened.
  virtual void upload(int /*index*/, Location /*to*/, const void* /*from*/, size_t /*bytes*/,
                      void* /*stream*/, bool /*wait*/) {
    fail(ErrorKind::Kernel, "this device has no memory apart from the host's");
  }
  virtual void download(int /*index*/, void* /*to*/, Location /*from*/, size_t /*bytes*/,
                        void* /*stream*/) {
    fail(ErrorKind::Kernel, "this device has no memory apart from the host's");
  }

  // Waits for all work on the device.
  virtual void synchronize(int /*index*/) {}
  virtual void synchronize_stream(int index, void* /*stream*/) { synchronize(index); }

  // A new stream, which keeps the work that it is given and does not run it. Null if the back end
  // has no quicker way to repeat work than run(), which then gets each node of each replay.
  virtual void* begin_keeping(int /*index*/) { return nullptr; }
  // Destroys that stream, and gives its work for the next two.
  virtual void* end_keeping(int /*index*/, void* /*stream*/) { return nullptr; }
  virtual void run_kept(int /*index*/, void* /*kept*/, void* /*stream*/) {}
  // Work that has been started still finishes.
  virtual void drop_kept(int /*index*/, void* /*kept*/) {}

  // A new mark of the time at which the work that the stream has been given so far is done.
  virtual void* mark_time(int /*index*/, void* /*stream*/) {
    fail(ErrorKind::Unavailable, "this device has no clock to make a profile with");
  }
  // It waits for both marks.
  virtual double seconds_between(int /*index*/, void* /*first*/, void* /*second*/) { return 0; }
  virtual void drop_mark(int /*index*/, void* /*mark*/) {}

  // For each built-in GPU kernel, a line "NAME launched" or "NAME not launched".
  virtual std::string list_kernels(int /*index*/) { return ""; }

 protected:
  ~NativeBackend() = default;
};

#define ANYDEVICE_BACKEND(type, function) Backend& function();
#include "runtime/backends.def"
#undef ANYDEVICE_BACKEND

// Fails for a type that has none.
Backend& backend_of(Device device);

}  // namespace anydevice
