// Device types and devices, with the numbers and bytes of PyTorch's.
#pragma once

#include <cstdint>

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

// A type and an optional index. Rust makes them, and checks the index.
class Device {
 public:
  constexpr Device() = default;
  constexpr explicit Device(DeviceType type) : type_(type) {}

  constexpr DeviceType type() const { return type_; }
  constexpr bool has_index() const { return index_ >= 0; }
  // -1 where there is none.
  constexpr int index() const { return index_; }

  constexpr bool operator==(Device other) const {
    return type_ == other.type_ && index_ == other.index_;
  }
  constexpr bool operator!=(Device other) const { return !(*this == other); }

 private:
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
