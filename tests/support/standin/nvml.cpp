// A stand-in libnvidia-ml.so.1. Like the real one, it counts in PCI order and ignores every mask.

#include <nvml.h>

#include "machine.h"

namespace {

using standin::Card;

std::vector<Card>& machine() {
  static std::vector<Card> cards;
  return cards;
}

Card& card_of(nvmlDevice_t device) { return *reinterpret_cast<Card*>(device); }

nvmlReturn_t pick(std::vector<Card>& cards, unsigned index, nvmlDevice_t* device) {
  if (index >= cards.size()) return NVML_ERROR_NOT_FOUND;
  if (cards[index].is("lost")) return NVML_ERROR_GPU_IS_LOST;
  *device = reinterpret_cast<nvmlDevice_t>(&cards[index]);
  return NVML_SUCCESS;
}

nvmlReturn_t give(const std::string& text, char* buffer, unsigned length) {
  std::snprintf(buffer, length, "%s", text.c_str());
  return text.size() < length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  machine() = standin::cards();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = machine().size();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return pick(machine(), index, device);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return give(card_of(device).name, name, length);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return give(card_of(device).uuid(), uuid, length);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  *pci = {};
  pci->bus = card_of(device).bus;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  *major = card_of(device).sm / 10;
  *minor = card_of(device).sm % 10;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  const Card& card = card_of(device);
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (card.is("unified")) return NVML_ERROR_NOT_SUPPORTED;
  memory->total = card.memory;
  memory->free = card.is("full") ? 0 : card.memory;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  *current = *pending = NVML_DEVICE_MIG_ENABLE;
  return card_of(device).is("mig") ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t /*device*/, unsigned* count) {
  *count = 7;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* instance) {
  return pick(card_of(device).instances, index, instance);
}
