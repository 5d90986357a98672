// What a back end provides. Work is ordered by streams, which a synchronous back end ignores.
#pragma once

#include <cstddef>
#include <string>

#include "anydevice/device.h"
#include "common/call.h"

namespace anydevice {

struct Launch {
  const void* image;
  size_t image_bytes;
  const char* name;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  void* stream;
  const void* arguments;
  size_t argument_bytes;
};

// Any of these may fail().
class Backend {
 public:
  // Checks that the device can be used, and starts it if need be.
  virtual void open(int index) = 0;
  // What the kernels run on, in a few words.
  virtual std::string describe(int index) = 0;
  virtual const Kernels& kernels() = 0;

  // At least one byte, aligned to 64 or more, for use on `stream`. Null when the device is full.
  // `keep` is the most that the back end should hold on to, the memory in use included.
  virtual void* allocate(int index, size_t bytes, void* stream, size_t keep) = 0;
  // Frees it once the work that `stream` has now is done.
  virtual void release(int index, void* data, size_t bytes, void* stream, size_t keep) = 0;

  // The rest is for asynchronous back ends.

  // These two surround each op's host code.
  virtual void enter(int /*index*/) {}
  virtual void leave(int /*index*/) {}
  // Whether the stream is recording a graph, rather than running the work that it is given.
  virtual bool is_capturing(int /*index*/, void* /*stream*/) { return false; }
  // Whether this process has launched the GPU kernel of this name.
  virtual bool has_launched(int /*index*/, std::string_view /*kernel*/) { return false; }
  // Waits for all work on the device.
  virtual void synchronize(int /*index*/) {}
  // Gives back the memory that no allocation is using.
  virtual void trim(int /*index*/) {}
  // Copies from the host if `upload`, and else to it, and waits.
  virtual void transfer(int /*index*/, void* /*to*/, const void* /*from*/, size_t /*bytes*/,
                        bool /*upload*/, void* /*stream*/) {
    fail(ErrorKind::Kernel, "this device has no memory apart from the host's");
  }
  // Makes work that `later` gets from now on wait for the work that `earlier` has now.
  virtual void order(int /*index*/, void* /*earlier*/, void* /*later*/) {}
  // A mark at the end of the stream's work. retire() says whether it has passed, and then ends it.
  virtual void* mark(int /*index*/, void* /*stream*/) { return nullptr; }
  virtual bool retire(int /*index*/, void* /*mark*/) { return true; }
  virtual void launch(int /*index*/, const Launch& launch) {
    fail(ErrorKind::Kernel, "cannot launch %s: this device runs no GPU kernels", launch.name);
  }

 protected:
  // Back ends are never destroyed: tensors may be freed while the process exits.
  ~Backend() = default;
};

Backend& cpu_backend();
Backend& cuda_backend();

// Fails for a type that has none.
Backend& backend_of(Device device);

}  // namespace anydevice
