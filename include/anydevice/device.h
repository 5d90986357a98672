// Device types and devices, with the numbers and bytes of PyTorch's.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace c10 {
// Declared and never defined: the type is complete, and this header can be included before or after
// torch's own. Anything more in this namespace would replace libtorch's symbols.
enum class DeviceType : int8_t;
}  // namespace c10

namespace anydevice {

using DeviceType = c10::DeviceType;

inline constexpr DeviceType kCPU{0};
inline constexpr DeviceType kCUDA{1};
inline constexpr DeviceType kMKLDNN{2};
inline constexpr DeviceType kOPENGL{3};
inline constexpr DeviceType kOPENCL{4};
inline constexpr DeviceType kIDEEP{5};
inline constexpr DeviceType kHIP{6};
inline constexpr DeviceType kFPGA{7};
inline constexpr DeviceType kMAIA{8};
inline constexpr DeviceType kXLA{9};
inline constexpr DeviceType kVulkan{10};
inline constexpr DeviceType kMetal{11};
inline constexpr DeviceType kXPU{12};
inline constexpr DeviceType kMPS{13};
inline constexpr DeviceType kMeta{14};
inline constexpr DeviceType kHPU{15};
inline constexpr DeviceType kVE{16};
inline constexpr DeviceType kLazy{17};
inline constexpr DeviceType kIPU{18};
inline constexpr DeviceType kMTIA{19};
inline constexpr DeviceType kPrivateUse1{20};
inline constexpr DeviceType kCompileTimeMaxDeviceTypes{21};

// A type and an optional index, in the two bytes of Rust's `Device`.
class Device {
 public:
  constexpr Device() = default;
  constexpr explicit Device(DeviceType type) : type_(type) {}
  // The index is 0 to 127, or -1 for none. Any other throws std::out_of_range.
  constexpr Device(DeviceType type, int64_t index) : type_(type), index_(checked(index)) {}

  constexpr DeviceType type() const { return type_; }
  constexpr bool has_index() const { return index_ >= 0; }
  // -1 where there is none.
  constexpr int index() const { return index_; }

  constexpr bool operator==(Device other) const {
    return type_ == other.type_ && index_ == other.index_;
  }
  constexpr bool operator!=(Device other) const { return !(*this == other); }

 private:
  static constexpr int8_t checked(int64_t index) {
    if (index < -1 || index > INT8_MAX) {
      throw std::out_of_range("the device index " + std::to_string(index) +
                              " is out of range; it must be 0 to 127, or -1 for none");
    }
    return static_cast<int8_t>(index);
  }

  DeviceType type_ = kCPU;
  int8_t index_ = -1;
};

namespace detail {
template <DeviceType... Types>
constexpr bool count_from_zero() {
  int number = 0;
  return ((static_cast<int>(Types) == number++) && ...);
}
}  // namespace detail

// src/types/ asserts the same of the Rust side.
static_assert(sizeof(DeviceType) == 1);
static_assert(alignof(DeviceType) == 1);
static_assert(sizeof(Device) == 2);
static_assert(alignof(Device) == 1);
static_assert(
    detail::count_from_zero<kCPU, kCUDA, kMKLDNN, kOPENGL, kOPENCL, kIDEEP, kHIP, kFPGA, kMAIA,
                            kXLA, kVulkan, kMetal, kXPU, kMPS, kMeta, kHPU, kVE, kLazy, kIPU, kMTIA,
                            kPrivateUse1, kCompileTimeMaxDeviceTypes>());

}  // namespace anydevice
