// A Vulkan driver that is another one in disguise. It passes every call on to the library that
// STANDIN_VULKAN names, but poses as a discrete GPU at PCI address 0000:01:00.0, and fails on
// demand. The macros below make it another card.

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#ifndef STANDIN_VENDOR
#define STANDIN_VENDOR 0x1234
#endif
// With 0, the card gives no address.
#ifndef STANDIN_BUS
#define STANDIN_BUS 1
#endif
// The first bytes of its UUID.
#ifndef STANDIN_ID
#define STANDIN_ID 1
#endif
// An integrated card has unused heaps of 32 and 64 GiB, and one of the host's. It can only be
// listed.
#ifndef STANDIN_INTEGRATED
#define STANDIN_INTEGRATED 0
#endif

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
struct Heap {
  uint64_t bytes;
  uint32_t is_local;
};
struct Memory {
  uint32_t types[65];
  uint32_t heap_count;
  Heap heaps[16];
};
constexpr Heap kIntegratedHeaps[] = {{32ULL << 30, 1}, {64ULL << 30, 1}, {16ULL << 30, 0}};
struct Submission {
  int32_t type;
  const void* next;
  uint32_t wait_count;
  const void* waits;
  const void* stages;
  uint32_t command_count;
  void* const* commands;
  uint32_t signal_count;
  const void* signals;
};
struct DescriptorWrite {
  int32_t type;
  const void* next;
  const void* set;
  uint32_t fields[4];
  const void* image;
  const void* const* buffer;
  const void* texels;
};
constexpr int32_t kPciBusInfo = 1000212000;
constexpr int32_t kIds = 1000071004;
constexpr int32_t kMemoryBudget = 1000237000;
constexpr uint32_t kKind = STANDIN_INTEGRATED != 0 ? 1 : 2;
constexpr int kOutOfDeviceMemory = -2;
constexpr int kDeviceLost = -4;

// The card is then at 0001:00:00.0.
const bool hyper_v = std::getenv("STANDIN_HYPER_V") != nullptr;  // NOLINT(concurrency-mt-unsafe)
// NOLINTNEXTLINE(concurrency-mt-unsafe)
const bool is_portability = std::getenv("STANDIN_PORTABILITY") != nullptr;
std::atomic<bool> full{false};
std::atomic<bool> lost{false};
// If not 0, what the driver says that the process may use of each heap.
std::atomic<uint64_t> budget{0};
// How many more command buffers run before one is dropped without a word, as Metal's can be.
std::atomic<int> until_drop{-1};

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
  properties[2] = STANDIN_VENDOR;
  properties[4] = kKind;
}

void get_properties2(void* card, Chained* properties) {
  real<get_properties2>(card, properties);
  properties->fields[2] = STANDIN_VENDOR;
  properties->fields[4] = kKind;
  for (Chained* link = properties->next; link != nullptr; link = link->next) {
    const uint32_t address[] = {hyper_v ? 1U : 0U, hyper_v ? 0U : uint32_t{STANDIN_BUS}, 0, 0};
    if (link->type == kPciBusInfo) std::memcpy(link->fields, address, sizeof address);
    const uint8_t id[16] = {STANDIN_ID};
    if (link->type == kIds) std::memcpy(link->fields, id, sizeof id);
  }
}

void get_memory(void* card, Memory* memory) {
  real<get_memory>(card, memory);
  if (STANDIN_INTEGRATED == 0) return;
  memory->heap_count = std::size(kIntegratedHeaps);
  std::copy(std::begin(kIntegratedHeaps), std::end(kIntegratedHeaps), memory->heaps);
}

void get_memory2(void* card, Chained* memory) {
  real<get_memory2>(card, memory);
  for (Chained* link = memory->next; link != nullptr; link = link->next) {
    const uint64_t budgets_and_uses[32] = {kIntegratedHeaps[0].bytes, kIntegratedHeaps[1].bytes};
    if (STANDIN_INTEGRATED != 0 && link->type == kMemoryBudget) {
      std::memcpy(reinterpret_cast<char*>(link) + offsetof(Chained, fields), budgets_and_uses,
                  sizeof budgets_and_uses);
    }
    if (budget != 0 && link->type == kMemoryBudget) {
      auto* figures =
          reinterpret_cast<uint64_t*>(reinterpret_cast<char*>(link) + offsetof(Chained, fields));
      std::fill_n(figures, 16, budget.load());
      std::fill_n(figures + 16, 16, 0);
    }
  }
}

int list_extensions(void* card, const char* layer, uint32_t* count, Extension* extensions) {
  std::vector<Extension> added;
  if (STANDIN_BUS != 0) added.push_back({"VK_EXT_pci_bus_info", 2});
  if (is_portability) added.push_back({"VK_KHR_portability_subset", 1});
  if (extensions != nullptr) {
    *count -= added.size();
    std::copy(added.begin(), added.end(), extensions + *count);
  }
  const int result = real<list_extensions>(card, layer, count, extensions);
  *count += added.size();
  return result;
}

int allocate_memory(void* device, const void* request, const void* allocator, void* memory) {
  return full ? kOutOfDeviceMemory : real<allocate_memory>(device, request, allocator, memory);
}

int submit(void* queue, uint32_t count, const Submission* batches, void* fence) {
  if (lost) return kDeviceLost;
  if (until_drop < 0 || count != 1) return real<submit>(queue, count, batches, fence);
  Submission batch = batches[0];
  std::vector<void*> kept;
  for (uint32_t i = 0; i < batch.command_count; ++i) {
    if (until_drop-- != 0) kept.push_back(batch.commands[i]);
  }
  batch.command_count = kept.size();
  batch.commands = kept.data();
  return real<submit>(queue, 1, &batch, fence);
}

int wait(void* device, const void* semaphores, uint64_t timeout) {
  const int result = real<wait>(device, semaphores, timeout);
  return lost ? kDeviceLost : result;
}

// What a test can count, and whether dispatches of several workgroups are left out to save time.
int dispatches_after_barriers = 0;
bool skips_work = false;
// The command buffer that had the latest dispatch, and whether it has had a barrier since.
void* dispatching = nullptr;
bool has_barrier = false;

void barrier(void* commands, uint32_t before, uint32_t after, uint32_t flags,
             uint32_t general_count, const void* general, uint32_t buffer_count,
             const void* buffers, uint32_t image_count, const void* images) {
  has_barrier = has_barrier || (commands == dispatching && general_count + buffer_count > 0);
  real<barrier>(commands, before, after, flags, general_count, general, buffer_count, buffers,
                image_count, images);
}

void dispatch(void* commands, uint32_t x, uint32_t y, uint32_t z) {
  dispatches_after_barriers += commands == dispatching && has_barrier ? 1 : 0;
  dispatching = commands;
  has_barrier = false;
  if (!skips_work || x == 1) real<dispatch>(commands, x, y, z);
}

int end_commands(void* commands) {
  if (commands == dispatching) dispatching = nullptr;
  return real<end_commands>(commands);
}

int buffers_bound_twice = 0;

void update_descriptors(void* device, uint32_t count, const DescriptorWrite* writes,
                        uint32_t copy_count, const void* copies) {
  for (uint32_t i = 0; i < count; ++i)
    for (uint32_t j = 0; j < i; ++j)
      buffers_bound_twice += *writes[i].buffer == *writes[j].buffer ? 1 : 0;
  real<update_descriptors>(device, count, writes, copy_count, copies);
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
  intercept<get_memory>(name, "vkGetPhysicalDeviceMemoryProperties", found);
  intercept<get_memory2>(name, "vkGetPhysicalDeviceMemoryProperties2", found);
  intercept<list_extensions>(name, "vkEnumerateDeviceExtensionProperties", found);
  intercept<allocate_memory>(name, "vkAllocateMemory", found);
  intercept<submit>(name, "vkQueueSubmit", found);
  intercept<barrier>(name, "vkCmdPipelineBarrier", found);
  intercept<dispatch>(name, "vkCmdDispatch", found);
  intercept<update_descriptors>(name, "vkUpdateDescriptorSets", found);
  intercept<end_commands>(name, "vkEndCommandBuffer", found);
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
void standin_vulkan_set_budget(int bytes) { budget = bytes; }
int standin_vulkan_bound_twice() { return buffers_bound_twice; }
int standin_vulkan_barriers() { return dispatches_after_barriers; }
void standin_vulkan_skip_work() { skips_work = true; }
void standin_vulkan_lose_device() { lost = true; }
void standin_vulkan_drop_commands(int after) { until_drop = after; }
bool standin_vulkan_has_dropped() { return until_drop < 0; }
}
