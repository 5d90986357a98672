// What a back end provides. Work is ordered by streams, which a synchronous back end ignores.
#pragma once

#include <cstddef>
#include <string>

#include "anydevice/device.h"
#include "common/call.h"

namespace anydevice {

// Any of these may fail().
class Backend {
 public:
  // Checks that the device can be used, and starts it if need be.
  virtual void open(int index) = 0;
  // What the kernels run on, in a few words.
  virtual std::string describe(int index) = 0;
  virtual const Kernels& kernels() = 0;

  // At least one byte, aligned to 64 or more. Null when the device is full.
  virtual void* allocate(int index, size_t bytes, void* stream) = 0;
  virtual void release(int index, void* data, size_t bytes, void* stream) = 0;

  // Waits for all work on the device.
  virtual void synchronize(int index) = 0;

 protected:
  // Back ends are never destroyed: tensors may be freed while the process exits.
  ~Backend() = default;
};

Backend& cpu_backend();

}  // namespace anydevice
