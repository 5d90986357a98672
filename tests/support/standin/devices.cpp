// The part of a stand-in libcuda.so.1 that starts it and describes its devices.

#include "devices.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

namespace standin {
namespace {

std::atomic<pid_t> started_by{0};

bool is_stub() {
  static const bool stub = setting("STANDIN_FAULT") == "stub";
  return stub;
}

std::vector<Card> in_cuda_order() {
  std::vector<Card> all = cards();
  all.erase(std::remove_if(all.begin(), all.end(), [](const Card& c) { return c.is("lost"); }),
            all.end());
  if (setting("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    std::sort(all.begin(), all.end(), [](const Card& a, const Card& b) {
      return a.speed != b.speed ? a.speed > b.speed : a.bus < b.bus;
    });
  }
  std::vector<Card> shown;
  for (const std::string& entry : split(setting("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"), ',')) {
    const size_t before = shown.size();
    for (size_t index = 0; index < all.size(); ++index) {
      const Card& card = all[index];
      if (entry == std::to_string(index) || card.uuid().rfind(entry, 0) == 0) shown.push_back(card);
      for (const Card& instance : card.instances) {
        if (instance.uuid().rfind(entry, 0) == 0) return {instance};
      }
    }
    if (shown.size() == before) break;
    // A process gets one MIG instance at most, and then nothing else.
    if (shown.back().is("mig")) return {shown.back().instances[0]};
  }
  return shown;
}

}  // namespace

std::vector<Card>& visible() {
  static auto* cards = new std::vector<Card>;
  return *cards;
}

CUresult status() {
  if (is_stub()) return CUDA_ERROR_STUB_LIBRARY;
  return started_by == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult check_device(CUdevice device) {
  STANDIN_TRY(status());
  return static_cast<size_t>(device) < visible().size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace standin

using namespace standin;

CUresult cuDriverGetVersion(int* version) {
  *version = std::stoi(setting("STANDIN_VERSION", "13000"));
  return is_stub() ? CUDA_ERROR_STUB_LIBRARY : CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  static std::mutex starting;
  const std::lock_guard lock(starting);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  // As with the real driver, the child of a process that has started can never start.
  if (is_stub() || started_by != 0) return status();
  if (setting("STANDIN_FAULT") == "hang") pause();
  if (setting("STANDIN_FAULT") == "crash") _exit(1);
  if (setting("STANDIN_FAULT") == "mismatch") return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  visible() = in_cuda_order();
  if (visible().empty()) return CUDA_ERROR_NO_DEVICE;
  started_by = getpid();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  STANDIN_TRY(status());
  *count = static_cast<int>(visible().size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  STANDIN_TRY(check_device(device));
  std::snprintf(name, length, "%s", visible()[device].name.c_str());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  STANDIN_TRY(check_device(device));
  std::memcpy(uuid->bytes, visible()[device].id.data(), sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  STANDIN_TRY(check_device(device));
  *bytes = visible()[device].memory;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  STANDIN_TRY(check_device(device));
  const Card& card = visible()[device];
  const std::pair<CUdevice_attribute, int> known[] = {
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, card.is("unified")},
      // So few that the op table's large cases need every kernel's outer loop.
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, card.is("wide") ? 132 : 1},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, !card.is("poolless")},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 99 << 10},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, card.bus},
      {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0},
      {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card.sm / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card.sm % 10},
  };
  for (const auto& [which, answer] : known) {
    if (which != attribute) continue;
    *value = answer;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}
