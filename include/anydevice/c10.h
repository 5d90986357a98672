// Conversions to and from PyTorch's c10::Device, for code that has torch's headers.
#pragma once

#include <c10/core/Device.h>

#include <stdexcept>
#include <string>

#include "anydevice/device.h"

namespace anydevice {

static_assert(kCPU == c10::DeviceType::CPU && kCUDA == c10::DeviceType::CUDA &&
                  kPrivateUse1 == c10::DeviceType::PrivateUse1,
              "this torch numbers its device types otherwise");

// Throws std::out_of_range for an index that anydevice cannot hold, such as one that has wrapped.
inline Device from_c10(c10::Device device) { return {device.type(), device.index()}; }

// Throws std::out_of_range for a device that c10 cannot hold, which c10 itself checks only in its
// debug builds: a type that it has no name for, or a CPU with an index over 0.
inline c10::Device to_c10(Device device) {
  if (!c10::isValidDeviceType(device.type())) {
    const std::string number = std::to_string(static_cast<int>(device.type()));
    throw std::out_of_range("c10 has no device type number " + number);
  }
  if (device.type() == kCPU && device.index() > 0) {
    const std::string name = "cpu:" + std::to_string(device.index());
    throw std::out_of_range("c10 cannot hold " + name + "; its CPU has index 0 or none");
  }
  return {device.type(), static_cast<c10::DeviceIndex>(device.index())};
}

}  // namespace anydevice
