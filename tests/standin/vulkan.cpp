// A Vulkan driver that is another one in disguise. It passes every call on to the library that
// STANDIN_VULKAN names, but poses as a discrete GPU at PCI address 0000:01:00.0, and fails on
// demand.

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

using Function = void (*)();
using Find = Function (*)(void* owner, const char* name);

// The parts of Vulkan's structs that are touched here.
struct Chained {
  int32_t type;
  Chained* next;
  uint32_t fields[5];
};
struct Extension {
  char name[256];
  uint32_t version;
};
constexpr int32_t kPciBusInfo = 1000212000;
constexpr uint32_t kDiscreteGpu = 2;
constexpr int kOutOfDeviceMemory = -2;
constexpr int kDeviceLost = -4;

// The card is then at 0001:00:00.0.
const bool hyper_v = std::getenv("STANDIN_HYPER_V") != nullptr;  // NOLINT(concurrency-mt-unsafe)
std::atomic<bool> full{false};
std::atomic<bool> lost{false};

template <class F>
F real_export(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  static void* const library = dlopen(std::getenv("STANDIN_VULKAN"), RTLD_NOW);
  return reinterpret_cast<F>(dlsym(library, name));
}

// The real driver's function behind one of ours.
template <auto kOurs>
decltype(kOurs) real = nullptr;

void get_properties(void* card, uint32_t* properties) {
  real<get_properties>(card, properties);
  properties[4] = kDiscreteGpu;
}

void get_properties2(void* card, Chained* properties) {
  real<get_properties2>(card, properties);
  properties->fields[4] = kDiscreteGpu;
  for (Chained* link = properties->next; link != nullptr; link = link->next) {
    const uint32_t address[] = {hyper_v ? 1U : 0U, hyper_v ? 0U : 1U, 0, 0};
    if (link->type == kPciBusInfo) std::memcpy(link->fields, address, sizeof address);
  }
}

int list_extensions(void* card, const char* layer, uint32_t* count, Extension* extensions) {
  if (extensions != nullptr) extensions[--*count] = {"VK_EXT_pci_bus_info", 2};
  const int result = real<list_extensions>(card, layer, count, extensions);
  ++*count;
  return result;
}

int allocate_memory(void* device, const void* request, const void* allocator, void* memory) {
  return full ? kOutOfDeviceMemory : real<allocate_memory>(device, request, allocator, memory);
}

int submit(void* queue, uint32_t count, const void* batches, void* fence) {
  return lost ? kDeviceLost : real<submit>(queue, count, batches, fence);
}

int wait(void* device, const void* semaphores, uint64_t timeout) {
  const int result = real<wait>(device, semaphores, timeout);
  return lost ? kDeviceLost : result;
}

Function find_for_device(void* device, const char* name);

template <auto kOurs>
void intercept(const std::string& asked, const std::string& name, Function& found) {
  if (found == nullptr || (asked != name && asked != name + "KHR")) return;
  real<kOurs> = reinterpret_cast<decltype(kOurs)>(found);
  found = reinterpret_cast<Function>(kOurs);
}

Function disguise(const std::string& name, Function found) {
  intercept<find_for_device>(name, "vkGetDeviceProcAddr", found);
  intercept<get_properties>(name, "vkGetPhysicalDeviceProperties", found);
  intercept<get_properties2>(name, "vkGetPhysicalDeviceProperties2", found);
  intercept<list_extensions>(name, "vkEnumerateDeviceExtensionProperties", found);
  intercept<allocate_memory>(name, "vkAllocateMemory", found);
  intercept<submit>(name, "vkQueueSubmit", found);
  intercept<wait>(name, "vkWaitSemaphores", found);
  return found;
}

Function find_for_device(void* device, const char* name) {
  return disguise(name, real<find_for_device>(device, name));
}

}  // namespace

extern "C" {

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  // From version 6 on, a loader may ask for functions in ways that are not passed on here.
  if (*version > 5) *version = 5;
  return real_export<int (*)(uint32_t*)>(__func__)(version);
}

Function vk_icdGetInstanceProcAddr(void* instance, const char* name) {
  if (std::strncmp(name, "vk_icd", 6) == 0) return nullptr;
  return disguise(name, real_export<Find>(__func__)(instance, name));
}

Function vk_icdGetPhysicalDeviceProcAddr(void* instance, const char* name) {
  return disguise(name, real_export<Find>(__func__)(instance, name));
}

void standin_vulkan_set_full(bool is_full) { full = is_full; }
void standin_vulkan_lose_device() { lost = true; }
}
